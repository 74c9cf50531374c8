"""A report over one sweep or several."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from sweepyard.orchestrator.analysis import annotated, cautions, differences
from sweepyard.orchestrator.analysis.answer import Answer, answer_for
from sweepyard.orchestrator.analysis.comparisons import Comparison, compare_entries
from sweepyard.orchestrator.analysis.leaderboard import (
    Breakdown,
    Facet,
    Standing,
    breakdowns,
    reaches,
    standings,
)
from sweepyard.orchestrator.analysis.spread import Extremes, Spread, extremes, spread
from sweepyard.orchestrator.analysis.stopping import Stopping, Tally, stopping_of
from sweepyard.orchestrator.analysis.tables import Table
from sweepyard.orchestrator.analysis.task_scores import (
    IS_AGENT,
    REWARD,
    SKIPPED,
    By,
    TaskScores,
    mean_if_known,
    with_score,
    without_copies,
)
from sweepyard.orchestrator.analysis.unscored import assumed_bounds, open_ranking
from sweepyard.orchestrator.archive.frame import annotated_frame, rows_where
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.wording import causes, dollars, interval, listed, score

POOLED = "all"


class Question(Frozen):
    by: By = By.CELL
    metric: str = REWARD
    pool: bool = False
    """Rank all task sets together."""
    merge: bool = False
    """Average over sweeps even where their conditions differ."""
    where: tuple[str, ...] = ()
    """Conditions on annotations, such as `fair!=no`. Other trials are left out."""


class Report(Frozen):
    sweeps: list[str]
    by: By
    metric: str
    answers: list[Answer]
    decision: Stopping | None
    """For one sweep that was run with `--until`."""
    warnings: list[str]
    leaderboard: list[Standing]
    comparisons: list[Comparison]
    breakdowns: list[Breakdown]
    spread: list[Spread]
    extremes: list[Extremes]
    suspect_tasks: list[cautions.SuspectTasks]
    annotations: list[annotated.Annotated]

    def __str__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def frame(self) -> pl.DataFrame:
        """The leaderboard's figures, with a row for each entry of each task set."""
        names = ("taskset", "harness", "model", "sweep", "mean")
        more = ("tasks", "scored", "unscored", "skipped", "stopped", "cost_usd", "seconds", "mock")
        rows = (
            {name: getattr(row, name) for name in names}
            | dict(zip(("ci95_low", "ci95_high"), row.ci95 or (None, None), strict=True))
            | {name: getattr(row, name) for name in more}
            for row in self.leaderboard
        )
        return pl.DataFrame(rows, infer_schema_length=None)

    def _table(self) -> Table:
        headers = ("Task set", "Entry", f"Mean {self.metric}", "95% interval", "Tasks", "Cost")
        rows = [
            (
                *(row.taskset, row.marked_label, score(row.mean), interval(row.ci95)),
                *(str(row.tasks), dollars(row.cost_usd), causes(row.unscored_by_cause)),
            )
            for row in self.leaderboard
        ]
        notes = [*self.headlines(), *(f"Warning: {each}" for each in self.warnings)]
        return Table(notes, (*headers, "No reward"), rows)

    def headlines(self) -> list[str]:
        """What a reader should know first. A sweep's own question takes the place of a ranking."""
        decided = [self.decision.summary, self.decision.savings] if self.decision else []
        if self.decision and self.decision.until == "best" and self.decision.trials_saved:
            return decided
        several = len(self.answers) > 1
        return [*decided, *(f"{it.taskset}: " * several + it.summary for it in self.answers)]

    def leader(self, taskset: str) -> Standing | None:
        """The best entry that has a score. A control leads only where no agent is still in."""
        rows = (row for row in self.leaderboard if row.taskset == taskset and row.tasks)
        return min(rows, key=lambda row: (row.stopped == "dropped", row.control), default=None)

    def pairs(self, taskset: str) -> list[Comparison]:
        return [each for each in self.comparisons if each.taskset == taskset]

    def pairs_with_leader(self, taskset: str) -> list[Comparison]:
        label = (leader := self.leader(taskset)) and leader.label
        return [each for each in self.pairs(taskset) if label in (each.a.label, each.b.label)]

    def means_by(self, facet: Facet, taskset: str) -> dict[str, dict[str, Breakdown]]:
        """By group, and then by the entry's label."""
        groups: dict[str, dict[str, Breakdown]] = {}
        for each in self.breakdowns:
            if (each.facet, each.taskset) == (facet, taskset):
                groups.setdefault(each.group, {})[each.label] = each
        return groups


def report_on(archive: Archive, sweeps: Sequence[str], question: Question | None = None) -> Report:
    plans = [archive.sweep_plan(name) for name in dict.fromkeys(sweeps)]
    decisions = {plan.name: archive.decision(plan.name) for plan in plans}
    return build_report(annotated_frame(archive, *plans), plans, question, decisions)


def build_report(
    trials: pl.DataFrame,
    plans: Sequence[Plan],
    question: Question | None = None,
    decisions: Mapping[str, Decision | None] | None = None,
) -> Report:
    """`trials` holds the frames of the plans' sweeps. `decisions` are by sweep."""
    question, decisions = question or Question(), decisions or {}
    every = with_score(_with_drops(without_copies(trials), decisions), question.metric)
    if (fresh := rows_where(every, question.where)).is_empty():
        raise BadInput(f"No trial has {' and '.join(question.where)}.")
    warnings, rankings = _rank(fresh, plans, question)
    warnings[:0] = annotated.reliance(every, fresh, question.where, question.metric)
    leaderboards = {name: standings(scores, name) for name, scores in rankings.items()}
    pairs = {name: compare_entries(scores, name) for name, scores in rankings.items()}
    for name, rows in leaderboards.items():
        scores = rankings[name]
        doubts = (
            (open_ranking(reaches(rows)), *assumed_bounds(scores.scale)) if scores.bounds else ()
        )
        warnings += (f"{name}: " * (len(rankings) > 1) + doubt for doubt in doubts if doubt)
    warnings += [
        *differences.copies_left_out(len(trials) - len(every)),
        *cautions.missing_rewards(fresh),
        *cautions.doubtful_scores(fresh),
        *annotated.doubts(fresh),
        *cautions.models_run_differently(fresh),
    ]
    decision = None if plans[1:] else decisions.get(plans[0].name)
    return Report(
        sweeps=[plan.name for plan in plans],
        by=question.by,
        metric=question.metric,
        answers=[answer_for(name, rows, pairs[name]) for name, rows in leaderboards.items()],
        decision=decision and stopping_of(plans[0], decision, _tallies(trials)),
        warnings=warnings,
        leaderboard=[row for rows in leaderboards.values() for row in rows],
        suspect_tasks=list(cautions.suspect_tasks(fresh)),
        annotations=list(annotated.summaries(fresh)),
        comparisons=[pair for listed_pairs in pairs.values() for pair in listed_pairs],
        breakdowns=[x for name, each in rankings.items() for x in breakdowns(each, name)],
        spread=[x for name, each in rankings.items() if (x := spread(each, name))],
        extremes=[extremes(each, name) for name, each in rankings.items()],
    )


def _with_drops(trials: pl.DataFrame, decisions: Mapping[str, Decision | None]) -> pl.DataFrame:
    """Adds `was_dropped`, for the entries that were dropped before they were whole."""
    entry = ["sweep", "harness", "model"]
    rows = [
        (sweep, each.harness, each.model, True)
        for sweep, decision in decisions.items()
        for each in (decision.dropped if decision else ())
    ]
    if not rows:
        return trials.with_columns(was_dropped=False)
    schema = {**dict.fromkeys(entry, pl.String), "was_dropped": pl.Boolean}
    drops = pl.DataFrame(rows, schema, orient="row")
    trials = trials.join(drops, entry, how="left", nulls_equal=True, maintain_order="left")
    return trials.with_columns(pl.col("was_dropped").is_not_null() & SKIPPED.any().over(entry))


def _tallies(trials: pl.DataFrame) -> list[Tally]:
    cost = pl.when(pl.col("reused_from").is_null()).then("spent_usd").otherwise("cost_usd")
    entries = trials.group_by("harness", "model", maintain_order=True).agg(
        run=(~SKIPPED & (pl.col("outcome") != Outcome.PENDING.value)).sum(),
        skipped=SKIPPED.sum(),
        cost=mean_if_known(cost, pl.col(REWARD).is_not_null()),
    )
    return [Tally(*row) for row in entries.rows()]


def _rank(
    trials: pl.DataFrame, plans: Sequence[Plan], question: Question
) -> tuple[list[str], dict[str, TaskScores]]:
    """What the reader must be warned of, and the scores of each task set."""
    warnings = [
        *differences.differing_conditions(trials),
        *differences.differing_setups(plans),
        *differences.shared_work(plans),
    ]
    apart = len(plans) > 1 and bool(warnings) and not question.merge
    if apart:
        warnings.append("So each sweep is ranked apart, and differences may be due to the above.")
    warnings += differences.mocks_in(trials)

    trials = trials.with_columns(kept_apart=pl.when(apart).then("sweep"))
    names = [POOLED] if question.pool else trials["taskset"].unique().sort()
    rankings = {
        name: TaskScores.of(trials if question.pool else trials.filter(taskset=name), question.by)
        for name in names
    }
    caveats = defaultdict(list)
    for name, scores in rankings.items():
        for caveat in _caveats(scores):
            caveats[caveat].append(name)
    warnings += (f"In {listed(where)}, {caveat}" for caveat, where in caveats.items())
    return warnings, rankings


def _caveats(scores: TaskScores) -> Iterator[str]:
    if scores.scale.high > 1:
        yield (
            f"scores go up to {scores.scale.high:g}, but pass@k and what counts as solved take "
            "any score of 1 or more for full marks."
        )
    if scores.trials["was_dropped"].any():
        yield (
            "entries were dropped early. Such a mean is over fewer tasks and was picked for being "
            "low, so it cannot be ranked against the others."
        )
    known = np.isfinite(np.delete(scores.means, list(scores.dropped), axis=0))
    counts, scored_by_any = known.sum(axis=1), known.any(axis=0).sum()
    if (counts[counts > 0] < scored_by_any).any():
        yield (
            "some entries lack a score for some tasks, so the means are over different tasks. "
            "Comparisons use only the tasks that both sides have."
        )
    if (by := scores.by) is not By.CELL:
        cells = scores.by_cell.filter(IS_AGENT).group_by("row", "column")
        partners = cells.agg(partners=pl.col(by.partner).sort())
        if partners.n_unique(["column", "partners"]) > partners["column"].n_unique():
            yield (
                f"not every {by} has a score with every {by.partner} on each task, "
                "so the means may favour some. Comparisons match like with like where they can."
            )
