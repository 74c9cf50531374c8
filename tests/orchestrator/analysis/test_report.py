import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweepyard.orchestrator.analysis.leaderboard import usual_k
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.plan import Origin
from sweepyard.orchestrator.spec.result import Provenance
from tests.orchestrator.analysis.sweeps import arm, plan, report_on
from tests.synthetic_archive import synthetic_plan


def test_each_task_weighs_the_same_however_many_repeats_were_scored():
    [row] = report_on(arm([[1, 1, 1], [0, None, None]])).leaderboard
    assert (row.mean, row.tasks, row.scored, row.unscored) == (0.5, 2, 4, 2)
    assert row.unscored_by_cause == {"provider_error": 2}


def test_a_trial_with_no_reward_is_not_a_zero():
    [row] = report_on(arm([1, None])).leaderboard
    assert (row.mean, row.mean_unscored_as_zero) == (1, 0.5)


def test_an_entry_with_no_reward_at_all_is_listed_last():
    report = report_on(arm([None, None], "a"), arm([0, 0], "b"))
    assert [(row.harness, row.mean) for row in report.leaderboard] == [("b", 0), ("a", None)]
    assert report.comparisons == []


def test_a_sweep_that_has_not_started_still_has_a_report():
    [row] = report_on(arm([None], outcome="pending")).leaderboard
    assert (row.ci95, row.unscored_by_cause) == (None, {"pending": 1})


def test_repeats_that_agree_do_not_narrow_the_interval():
    once, often = (report_on(arm([[1] * k, [0] * k] * 5)).leaderboard[0] for k in (1, 9))
    assert once.ci95 == often.ci95


def test_pass_at_k_counts_only_full_marks():
    [row] = report_on(arm([[1, 0, 0.9], [1, 1, 1], [0, 0, None]])).leaderboard
    assert row.pass_at_k == pytest.approx({1: 4 / 9, 2: 5 / 9, 3: 1})
    assert row.pass_all_k == pytest.approx({1: 4 / 9, 2: 1 / 3, 3: 1 / 2})
    assert row.disagreement == pytest.approx(1 / 3)


def test_an_unknown_cost_is_neither_zero_nor_left_out_of_the_mean():
    [row] = report_on(arm([1], cost=2.0), arm([1], cost=None)).leaderboard
    assert (row.cost_usd, row.cost_per_trial_usd) == (None, None)
    [row] = report_on(arm([1], cost=2.0), arm([None], cost=None)).leaderboard
    assert (row.cost_usd, row.cost_per_trial_usd) == (None, 2)


def test_tables_show_the_k_that_most_tasks_have():
    rows = report_on(arm([[1] * 4] * 9 + [[1] * 10], "a"), arm([[1] * 6] * 10, "b")).leaderboard
    assert usual_k(rows) == 4
    assert [row.pass_at_k[4] for row in rows] == [1, 1]


def test_flags_are_counted_by_name():
    [row] = report_on(arm([1, 1], flags=["a", "b"]), arm([1], flags=["b"]), arm([1])).leaderboard
    assert (row.flagged, row.flags) == (3, {"a": 2, "b": 3})


def test_the_frontier_leaves_out_what_costs_more_for_no_more():
    report = report_on(
        arm([1, 0], "cheap", cost=1.0),
        arm([0, 1], "as-cheap", cost=1 + 1e-15),
        arm([1, 0], "wasteful", cost=2.0),
        arm([1, 1], "best", cost=3.0),
        arm([1, 1], "unpriced", cost=None),
        arm([1, 1], "oracle", model=None, cost=0.0),
    )
    frontier = {row.harness for row in report.leaderboard if row.frontier}
    assert frontier == {"cheap", "as-cheap", "best"}


def test_task_sets_are_ranked_apart_unless_pooled():
    arms = arm([1], taskset="a"), arm([0, 0, 0], taskset="b")
    assert {row.taskset: row.mean for row in report_on(*arms).leaderboard} == {"a": 1, "b": 0}
    assert [(row.mean, row.tasks) for row in report_on(*arms, pool=True).leaderboard] == [(0.25, 4)]


def test_by_harness_weighs_models_equally_and_warns_of_unlike_ones():
    arms = arm([[1, 1, 1]], "a", "x"), arm([0], "a", "y"), arm([1], "b", "x")
    report = report_on(*arms, by="harness")
    assert {row.label: row.mean for row in report.leaderboard} == {"a": 0.5, "b": 1}
    assert "not every harness has a score with every model" in report.warnings[0]


def test_a_harness_does_not_win_because_its_weak_models_provider_was_down():
    strong, weak = [1] * 40, [0] * 40
    arms = [arm(strong, "a", "x"), arm([0] + [None] * 39, "a", "y")]
    report = report_on(*arms, arm(strong, "b", "x"), arm(weak, "b", "y"), by="harness")
    assert [(pair.difference, pair.better) for pair in report.comparisons] == [(0, None)]
    assert "not every harness has a score with every model" in report.warnings[0]


def test_harnesses_with_no_model_in_common_are_compared_as_they_ran():
    report = report_on(arm([1] * 40, "a", "x"), arm([0] * 40, "b", "y"), by="harness")
    assert [(pair.difference, pair.better) for pair in report.comparisons] == [(1, "a")]
    assert report.warnings


def test_means_are_broken_down_by_category():
    category = pl.when(pl.col("task") == "t0").then(pl.lit("web"))
    report = report_on(arm([1, 0, 0.5]).with_columns(category=category))
    means = {(each.facet, each.group): each.mean for each in report.breakdowns}
    assert means == {("category", "web"): 1, ("category", "none"): 0.25}


def test_any_reward_key_can_be_the_score_and_a_broken_grader_gets_0_on_it():
    report = report_on(
        arm([1], rewards={"^style$": 0.5}),
        arm([0], outcome="broke_grader", rewards={}),
        arm([1]),
        metric="^style$",
    )
    [row] = report.leaderboard
    assert (row.mean, row.unscored_by_cause) == (0.25, {"metric_missing": 1})


def test_an_unknown_metric_is_refused_with_a_suggestion():
    with pytest.raises(BadInput, match="Did you mean 'style'"):
        report_on(arm([1], rewards={"style": 1}), metric="stile")


def test_scores_beyond_0_and_1_keep_their_scale():
    [row] = report_on(arm([-20, 40, 100, 60])).leaderboard
    assert -20 < row.ci95[0] < row.mean == 45 < row.ci95[1] < 100


def test_scores_beyond_0_and_1_are_not_told_in_points_and_raise_a_warning():
    report = report_on(arm([60, 100] * 20, "a"), arm([20, 60] * 20, "b"))
    assert report.comparisons[0].summary == "a + acme/m is better by 40"
    assert report.warnings[0].startswith("In set, scores go up to 100")


def test_comparisons_use_only_the_tasks_that_both_have():
    report = report_on(arm([1] * 30 + [1], "a"), arm([0] * 30 + [None], "b"))
    [pair] = report.comparisons
    assert (pair.difference, pair.tasks, pair.better) == (1, 30, "a")
    assert pair.summary == "a + acme/m is better by 100 points"
    assert pair.model_dump()["a"] == {"harness": "a", "model": "acme/m"}
    assert "means are over different tasks" in report.warnings[0]


def test_a_small_difference_says_how_many_more_tasks_it_needs():
    [pair] = report_on(arm([1, 1, 0, 1, 0] * 4, "a"), arm([1, 0, 1, 0, 0] * 4, "b")).comparisons
    assert pair.summary == "no clear difference; about 92 more tasks would detect 20 points"


@given(st.lists(st.sampled_from([0, 0, 0.001, 0.1, 0.11, 0.5]), min_size=1, max_size=12))
def test_no_power_is_claimed_that_the_interval_belies(gains):
    [pair] = report_on(arm(gains, "a"), arm([0] * len(gains), "b")).comparisons
    assert pair.better or "more task" in pair.summary


def test_many_tasks_that_agree_would_have_shown_a_difference():
    [pair] = report_on(arm([1, 0] * 200, "a"), arm([1, 0] * 200, "b")).comparisons
    assert pair.summary == "no clear difference; these tasks would have detected 3 points"


def test_a_difference_that_stands_alone_may_not_stand_among_many():
    pair = arm([1] * 26 + [0] * 14, "a"), arm([1] * 21 + [0] * 19, "b")
    others = (arm([0] * 40, f"other-{number}") for number in range(3))
    assert report_on(*pair).comparisons[0].better == "a"
    among_many = report_on(*pair, *others).comparisons
    assert [each.better for each in among_many if each.b.harness == "b"] == [None]


def test_many_entries_are_each_compared_with_the_leader_alone():
    report = report_on(*(arm([number / 30, 0.5], f"h{number}") for number in range(30)))
    assert [each.a.harness for each in report.comparisons] == ["h29"] * 29


@pytest.mark.parametrize("agents", [3, 30])
@pytest.mark.parametrize("by", ["cell", "harness"])
def test_the_leader_is_the_best_agent_and_not_the_oracle(agents, by):
    arms = (arm([number / 30, 0.5], f"h{number}") for number in range(agents))
    report = report_on(arm([1, 1], "oracle", None), *arms, by=by)
    pairs = [{pair.a.harness, pair.b.harness} for pair in report.pairs_with_leader("set")]
    assert len(pairs) == agents
    assert set.intersection(*pairs) == {f"h{agents - 1}"}


def test_the_spread_is_put_down_to_its_source():
    effects = {"a": 0, "b": 0.4}, {"x": 0, "y": 0.2}
    arms = [
        arm([of_harness + of_model + of_task for of_task in (0, 0.2)], harness, model)
        for harness, of_harness in effects[0].items()
        for model, of_model in effects[1].items()
    ]
    [spread] = report_on(*arms, arm([1, 1], "only-x", "x"), arm([1, 1], "oracle", None)).spread
    shares = {source: share for source, share in spread.shares.items() if share > 1e-9}
    assert shares == pytest.approx({"harness": 4 / 6, "model": 1 / 6, "task": 1 / 6})


def test_controls_do_not_count_in_who_solved_a_task():
    arms = arm([1, 0, 1], "a"), arm([1, 0.5, 0], "b"), arm([1, 1, 1], "oracle", None)
    [found] = report_on(*arms).extremes
    assert (found.solved_by_everybody, found.solved_by_nobody) == (["t0"], ["t1"])


def test_like_sweeps_are_pooled():
    report = report_on(arm([1, 1], sweep="mon"), arm([0, 1], sweep="tue"))
    assert ([row.mean for row in report.leaderboard], report.warnings) == ([0.75], [])


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"task_digest": "new"}, "content"),
        ({"emulated": True}, "emulation"),
        ({"image_digest": "new"}, "image"),
        ({"limits": {"timeout": 9}}, "limits"),
        ({"judge": "acme/judge"}, "judge"),
        ({"network": "none"}, "network"),
    ],
)
def test_sweeps_under_other_conditions_are_never_pooled_silently(change, word):
    arms = arm([1], sweep="mon"), arm([0], sweep="tue", provenance=Provenance(**change))
    apart, merged = report_on(*arms), report_on(*arms, merge=True)
    assert {row.sweep: row.mean for row in apart.leaderboard} == {"mon": 1, "tue": 0}
    assert [row.mean for row in merged.leaderboard] == [0.5]
    assert word in apart.warnings[0]
    assert word in merged.warnings[0]


def test_a_harnesss_own_memory_allowance_is_no_difference_in_limits():
    light, heavy = (Provenance(limits={"cpus": 1, "harness_memory_mb": mb}) for mb in (50, 900))
    assert (
        report_on(arm([1], "a", provenance=light), arm([1], "b", provenance=heavy)).warnings == []
    )


def test_trials_that_crashed_are_scored_and_counted():
    [row] = report_on(arm([1]), arm([[0, 0]], outcome="crashed")).leaderboard
    assert (row.scored, row.cut_short) == (3, {"crashed": 2})


def test_one_label_for_two_configurations_is_not_pooled():
    [cell] = synthetic_plan().cells
    keener = cell.model_copy(update={"model": cell.model.model_copy(update={"effort": "high"})})
    plans = [plan("mon", [cell]), plan("tue", [keener])]
    report = report_on(arm([1], sweep="mon"), arm([0], sweep="tue"), plans=plans)
    assert len(report.leaderboard) == 2
    assert report.warnings[0] == "Model acme/model-0 is not the same in every sweep."


def test_a_replay_is_not_pooled_with_its_original():
    plans = [plan("mon"), plan("tue", origin=Origin(kind="replay", sweep="mon"))]
    assert (
        len(report_on(arm([1], sweep="mon"), arm([1], sweep="tue"), plans=plans).leaderboard) == 2
    )


def test_two_regrades_of_one_sweep_are_not_pooled():
    plans = [plan(name, origin=Origin(kind="regrade", sweep="mon")) for name in ("a", "b")]
    assert len(report_on(arm([1], sweep="a"), arm([1], sweep="b"), plans=plans).leaderboard) == 2


def test_a_mock_model_is_marked_whatever_its_label():
    report = report_on(arm([1], model="gpt-5", mock=True))
    assert report.leaderboard[0].mock
    assert report.warnings[0].startswith("Mock models are in these results.")


def test_a_mock_judge_is_marked_too():
    [warning] = report_on(arm([1], provenance=Provenance(judge="mock/judge"))).warnings
    assert warning.startswith("A mock judge is in these results.")


def test_trials_with_no_reward_that_could_change_the_ranking_take_the_answers_place():
    report = report_on(arm([1, 1, None, None], "a"), arm([1, 1, 1, 0], "b"), arm([0] * 4, "c"))
    assert [(row.mean_range, row.possible_ranks) for row in report.leaderboard] == [
        ((0.5, 1), (1, 2)),
        (None, (1, 2)),
        (None, None),
    ]
    assert report.answers[0].best == []
    assert report.headlines()[0].startswith("No entry can be called the best")
    assert any("a + acme/m could be anywhere from 0.500 to 1.000" in x for x in report.warnings)
    assert report.warnings[-1].endswith("2 provider_error. Run `sweepyard retry s`.")


def test_trials_with_no_reward_that_could_not_are_only_counted():
    report = report_on(
        arm([1] * 39 + [None], "a"), arm([0] * 40, "b"), arm([1] * 40, "oracle", None)
    )
    assert [each.harness for each in report.answers[0].best] == ["a"]
    assert not any("could change" in line for line in (*report.warnings, *report.headlines()))


def test_the_range_of_rewards_beyond_0_and_1_is_on_their_own_scale():
    report = report_on(arm([90, None], "a"), arm([-10, 100], "b"))
    assert report.leaderboard[0].mean_range == (40, 95)
    assert any("could be anywhere from 40.000 to 95.000" in line for line in report.warnings)
    assert any("taken to lie from -10 to 100" in line for line in report.warnings)


def test_a_comparison_has_no_winner_that_trials_with_no_reward_could_unseat():
    [pair] = report_on(arm([[1, None]] * 40, "a"), arm([[1, 0]] * 40, "b")).comparisons
    assert (pair.better, pair.difference, pair.difference_range) == (None, 0.5, (0, 0.5))
    assert pair.summary.endswith("anything from +0.000 to +0.500")


_REWARDS = st.lists(st.sampled_from([0, 0.5, 1, None]), min_size=3, max_size=3)


@given(st.lists(_REWARDS, min_size=2, max_size=3), st.randoms(use_true_random=False))
def test_however_missing_rewards_turn_out_means_and_ranks_stay_in_their_ranges(entries, chance):
    def rows(fill):
        arms = (arm([fill(x) for x in each], f"h{n}") for n, each in enumerate(entries))
        return {row.label: row for row in report_on(*arms).leaderboard}

    before, after = rows(lambda x: x), rows(lambda x: chance.choice([0, 1]) if x is None else x)
    for label, row in before.items():
        low, high = row.mean_range or (row.mean, row.mean)
        assert low - 1e-9 <= after[label].mean <= high + 1e-9
        rank, was = (
            1 + sum((x.mean or 0) > (table[label].mean or 0) + 1e-9 for x in table.values())
            for table in (after, before)
        )
        best, worst = row.possible_ranks or (was, was)
        assert best <= rank <= worst


def test_the_answer_names_the_best_those_close_to_it_and_the_cheapest():
    report = report_on(
        arm([1] * 30 + [0] * 10, "best", cost=3.0),
        arm([1] * 29 + [0] * 11, "close", cost=1.0),
        arm([0] * 40, "poor", cost=0.1),
    )
    assert report.headlines() == [
        "best + acme/m has the highest mean, 0.750. Not clearly worse: close + acme/m. "
        "The cheapest of these is close + acme/m, at $1.00 a trial."
    ]


def test_tampering_gets_0_on_every_metric():
    arms = arm([1], rewards={"style": 1}), arm([0], outcome="tampered", rewards={"style": 1})
    [row] = report_on(*arms, metric="style").leaderboard
    assert (row.mean, row.cut_short) == (0.5, {"tampered": 1})


def test_tasks_that_may_be_broken_are_listed():
    arms = arm([0, 0], "a", flags=["reference_fails"]), arm([0], "b", flags=["unproven_grader"])
    [found] = report_on(*arms, arm([1] * 3, "c")).suspect_tasks
    assert (found.reference_fails, found.unproven_grader) == (["t0", "t1"], ["t0"])


def test_harnesses_that_ran_one_model_differently_raise_warnings():
    cached = {"calls": 1, "input_tokens": 100, "cached_input_tokens": 80}
    report = report_on(
        arm([1, 1], "a", effort="high", usage=cached),
        arm([1, 0], "b", dropped=["reasoning_effort"]),
        arm([[None, None]], "b", flags=["gateway_refused"], usage={}),
        arm([0, 0], "a", "other", effort="low"),
    )
    figures = [
        (row.effort, row.cache_hit_rate, row.dropped_settings, row.gateway_refusals)
        for row in report.leaderboard[:2]
    ]
    assert figures == [("high", 0.8, {}, 0), (None, 0, {"reasoning_effort": 2}, 2)]
    assert [line.partition("acme/m with different ")[2] for line in report.warnings[-3:]] == [
        "reasoning effort: high in a; none in b.",
        "dropped settings: none in a; reasoning_effort in b.",
        "cache hit rates, which moves cost: 0% in b and 80% in a.",
    ]


def test_a_reused_trial_is_counted_once():
    original, copy = arm([1], sweep="mon"), arm([1], sweep="tue", reused_from="mon")
    fresh = arm([[0, 0]], sweep="tue")[1:]
    [row] = report_on(copy, fresh, original).leaderboard
    assert (row.mean, row.scored, row.reused) == (0.5, 2, 0)
    [row] = report_on(copy, fresh, arm([1], sweep="wed", reused_from="mon")).leaderboard
    assert (row.mean, row.scored, row.reused) == (0.5, 2, 1)
