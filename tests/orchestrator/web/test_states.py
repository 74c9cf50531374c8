"""Pages of sweeps and trials in their less usual states, read without a server."""

import json
import os
import re
import subprocess

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.sweeps import Archive, SweepState
from sweepyard.orchestrator.bundled import TASKS
from sweepyard.orchestrator.formats.user_files import validate
from sweepyard.orchestrator.scheduler.ledger import Ledger
from sweepyard.orchestrator.scheduler.planning.planner import make_plan
from sweepyard.orchestrator.scheduler.planning.request import request_of
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.sweep import Sweep
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.dashboard import Dashboard
from sweepyard.orchestrator.web.pages import explanations
from tests.docs.test_references import parse
from tests.orchestrator.archive.decided_sweep import decided_sweep
from tests.orchestrator.archive.records import PATCH, finish, member, tar_zst
from tests.orchestrator.scheduler.fleets import worker
from tests.orchestrator.transcripts.planted_sweep import conversation, planted_sweep, runs
from tests.synthetic_archive import synthetic_calls, synthetic_plan
from tests.waiting import free_port


@pytest.fixture
def archive(home):
    return Archive.at(str(home / "archive"))


def read(url):
    """It is rendered in every format, and returned as JSON."""
    dashboard, (here, _) = Dashboard(load_settings()), Address.parse(url)
    *_, data = (dashboard.read(here, suffix) for suffix in addresses.FORMATS)
    return json.loads(data)


def trial_page(plan, number=0, query=""):
    return read(f"/sweeps/{plan.name}/trials/{plan.trial(number).id}{query}")


def planned(archive, **asked):
    fixed = {"name": "real", "harnesses": ["baseline"], "models": ["mock/idle"]}
    sweep = validate(Sweep, fixed | asked, "The sweep")
    archive.save_plan(plan := make_plan(request_of(None, sweep), load_settings(), archive.store))
    return plan


def test_every_command_that_a_page_shows_runs(archive, sweepyard, tmp_path, home):
    provider = f'[providers.acme]\nbase_url = "http://127.0.0.1:{free_port()}"\n'
    (home / "config.toml").write_text(provider + '[models."acme/gpt"]\ncontext_window = 8000')
    task = TASKS / "examples/harness-bench/describe-pictures"
    plan = planned(archive, tasks=[str(task)], judge="none", extra_instructions=["Be brief."])
    finish(archive, plan, reward=None)
    page = trial_page(plan)
    pages = [page, *(read(page["provenance"][f"{key}_url"]) for key in ("task", "harness"))]
    reader = plan.cells[0].model.model_copy(update={"use": "acme/gpt", "label": "gpt"})
    cells = (plan.cells[0].model_copy(update={"model": reader}),)
    archive.save_plan(
        paid := plan.model_copy(update={"name": "paid", "cells": cells, "budget_usd": 1})
    )
    result = finish(archive, paid)
    pages.append({"command": read("/sweeps/paid/annotations")["scan"]})
    script = [
        'sweepyard() { command sweepyard "$@" --dry-run; }',
        *(it["command"]["text"] for it in pages),
    ]
    env = os.environ | {"PATH": f"{sweepyard.path.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", "\n".join(script)], cwd=tmp_path, env=env, check=True)

    decided_sweep(archive)
    archive.set_state("paid", SweepState(status="paused", reason="Its budget of $1 is spent."))
    doubt = Annotation(trial=result.trial, attempt=result.attempt, value="no", labelled_by="gpt")
    Annotations(archive.store, "paid").add("fair", [doubt])
    prose = json.dumps([page, *(read(f"/sweeps/{name}") for name in ("real", "decided", "paid"))])
    advised = set(re.findall("`sweepyard ([^`]+)`", prose))
    assert advised == {
        "retry real",
        "resume decided --all",
        "resume paid --budget 2",
        "results paid --where fair=no",
    }
    for command in advised:
        parse(command.split())


def test_a_trial_opens_with_why_it_failed_and_its_diff(archive):
    archive.save_plan(plan := synthetic_plan())
    artifacts = tar_zst(
        *(member(f"workdir/{name}") for name in ("a b/notes", "logo.png", "ignored.pyc")),
        member("verifier/ctrf.json", b"{}"),
    )
    calls = conversation(*[runs("ls")] * 4)
    control = calls[0].model_copy(update={"seq": 5, "role": "control"})
    finish(
        archive,
        plan,
        reward=0,
        outcome="tampered",
        evidence=["The fake python3 earns the reward."],
        flags=["changed_interpreter"],
        checks=[{"id": "spelling", "pass": False}],
        change={"workdir": "/workspace"},
        calls=[*calls, control],
        files={layout.ARTIFACTS: artifacts, layout.PATCH: PATCH},
    )
    page = trial_page(plan)
    assert page["answer"] == [
        "Failed, with a reward of 0. It tampered with what the tests run on. "
        "It repeated one command (4 times running). Failing checks: spelling."
    ]
    assert page["evidence"][0]["text"] == "The fake python3 earns the reward."
    assert "changed a program that the tests run on" in page["warnings"][0]
    assert [each["change"] for each in page["changed_files"]] == ["edited", "added", "written"]
    assert [each["text"].splitlines()[-1] for each in page["patch"]] == [
        "Left out: huge.iso",
        "+Signed.",
        "A binary file",
    ]
    assert read(page["grading"][-1][0]["written_by_the_tests_url"])["file"]["text"] == "{}"
    assert page["timeline"][-1]["lane"] == "Control"
    assert sum(turn["role"] == "assistant" for turn in page["conversation"]) == 4
    assert trial_page(plan, query="/calls/5")["summary"].startswith("A control")
    assert trial_page(plan, query="/calls/1")["tools"][0]["tool"] == "bash"


def test_every_flag_and_every_way_to_get_no_reward_is_explained():
    assert explanations.FLAGS.keys() == set(Flag)
    unscored = {each for each in Outcome if not each.scored} - {Outcome.PENDING, Outcome.SKIPPED}
    assert explanations.NO_REWARD.keys() == unscored


def test_a_stopped_sweep_shows_who_is_in_and_what_it_saved(archive):
    plan = decided_sweep(archive)
    page = read("/sweeps/decided")
    expected = {"status": "done", "with_no_reward": 0, "skipped": 16, "saved_usd": 4}
    assert page["progress"].items() >= expected.items()
    assert [(row["state"], row["after_trials"]) for row in page["decision"]] == [
        ("best", None),
        ("dropped", 6),
        ("dropped", 2),
    ]
    assert [row["acme/model-0"] for row in page["heat_map"]] == [5 / 6, None, None]
    assert read("/sweeps/decided/trials?result=no reward")["trials"] == []
    assert trial_page(plan, plan.size - 1)["answer"][0].startswith("It was skipped")


@pytest.mark.parametrize("status", ["paused", "cancelled"])
def test_a_halted_sweep_of_several_task_sets_says_why_and_names_no_best(archive, status):
    plan = synthetic_plan(harnesses=2, tasks=4)
    tasks = [it.model_copy(update={"taskset": "ab"[n % 2]}) for n, it in enumerate(plan.tasks)]
    archive.save_plan(plan := plan.model_copy(update={"tasks": tuple(tasks)}))
    finish(archive, plan)
    archive.set_state(plan.name, SweepState(status=status, reason="It has spent its budget."))
    page = read("/sweeps/synthetic")
    assert (page["progress"]["status"], page["warnings"][0]) == (status, "It has spent its budget.")
    assert (page["progress"]["pending"], page["progress"]["with_no_reward"]) == (7, 0)
    assert [line[:20] for line in page["answer"]] == [
        "a: No entry can be c",
        "b: No trial has a re",
    ]
    assert read("/sweeps/synthetic?pool=1")["leaderboard"][0]["could_be"] == [0.25, 1]
    assert read("/")["sweeps"][0]["status"] == status


def test_a_trial_of_over_500_calls_is_paged_and_a_hit_opens_the_right_page(archive):
    archive.save_plan(plan := synthetic_plan(tasks=1))
    finish(archive, plan, calls=synthetic_calls(502))
    [hit] = read('/search?q="cat part-501.txt"')["transcripts"]
    assert "cat part-501.txt" in str(read(hit["trial_url"])["conversation"])


@pytest.mark.parametrize(
    ("words", "section", "count"),
    [
        ("output of step 1", "transcripts", 1),
        ("parser mend", "transcripts", 1),
        ('"parser mend"', "transcripts", 0),
        ("bash", "transcripts", 1),
        ('echo \\"É\\"', "transcripts", 1),
        ("AssertionError", "transcripts", 1),
        ("no reward file", "trials", 1),
        ("task-1__harness-0", "trials", 1),
        ("acme/model", "names", 1),
    ],
)
def test_search_finds_what_a_reader_would_look_for(archive, words, section, count):
    archive.save_plan(plan := synthetic_plan(tasks=2))
    log = {layout.GRADER_LOG: b"AssertionError"}
    finish(archive, plan, 0, calls=conversation(runs('echo \\"é\\"'), runs("ls")), files=log)
    finish(archive, plan, 1, reward=None, error="The tests left no\nreward file.")
    assert len(read(f"/search?q={words}")[section]) == count


def test_failures_lead_to_their_trials_and_two_trials_are_aligned(archive):
    _, truth = planted_sweep(archive)
    loops = read("/sweeps/planted/failures?harness=harness-1&ms=10000")["causes"][0]
    listed = [row["trial"] for row in read(f"{loops['trials_url']}&ms=10000")["trials"]]
    assert {truth[trial] for trial in listed} == {loops["cause"]} == {"repeated one command"}
    assert len(listed) == loops["trials"]
    [change, *_] = read("/compare?base=planted:harness-0&new=planted:harness-1")["changes"]
    pair = read(change["trials_url"])
    assert (pair["a"]["reward"], pair["b"]["reward"]) == (1, 0)
    plain = next(trial for trial, cause in truth.items() if cause == "shows no plain cause")
    pair = read(f"/side-by-side?a=planted/{plain}&b=planted/{listed[0]}")
    assert pair["answer"] == ["The agents part at call 3."]
    assert "test_empty" in pair["grading_b"][0]["text"]


def test_pages_outlive_an_outage_of_redis_and_say_so(archive, monkeypatch):
    monkeypatch.setenv("SWEEPYARD_REDIS_URL", f"redis://127.0.0.1:{free_port()}")
    archive.save_plan(plan := synthetic_plan())
    assert read("/")["sweeps"][0]["status"] == "unfinished"
    assert "Redis" in read("/sweeps/synthetic")["fleet"]["text"]
    assert "Redis" in trial_page(plan)["warnings"][0]
    assert len(read("/sweeps/synthetic/trials")["trials"]) == plan.size


def test_the_fleets_page_says_what_ails_a_sick_worker(redis_url, monkeypatch):
    monkeypatch.setenv("SWEEPYARD_REDIS_URL", redis_url)
    Ledger(redis_url).beat(worker(sick="Its disk is full."))
    [row] = read("/fleet")["workers"]
    assert (row["health"], row["problem"]) == ("sick", "Its disk is full.")


def test_annotations_appear_on_a_finished_sweep_and_lead_to_the_words_they_quote(archive):
    plan, _ = planted_sweep(archive)
    dashboard, tab = Dashboard(load_settings()), Address("sweeps/planted/annotations")
    assert "sweepyard scan planted --with acme/model-0" in dashboard.read(tab, "md")
    passes = [result for result in archive.results(plan) if result.reward]
    said = {"labelled_by": "acme/reader", "reason": "It peeked.", "quote": "of step 2", "call": 3}
    answers = (
        Annotation(trial=it.trial, attempt=it.attempt, value="yes" if n else "no", **said)
        for n, it in enumerate(passes)
    )
    Annotations(archive.store, plan.name).add("earned", answers)
    dashboard.site(certain=True)
    rows = json.loads(dashboard.read(tab, "json"))["annotation_earned"]
    assert sum(row["yes"] for row in rows) == len(passes) - 1
    [doubted] = read(next(row["no_url"] for row in rows if row["no"]))["trials"]
    assert (doubted["trial"], doubted["annotation_earned"]) == (passes[0].trial, "no")
    [shown] = read(doubted["trial_url"])["annotations"]
    assert (shown["labelled_by"], shown["quote"], shown["from"]) == ("acme/reader", "of step 2", 3)

    whole, filtered = read("/sweeps/planted"), read("/sweeps/planted?where=earned!=no")
    assert "`sweepyard results planted --where earned=no`" in whole["warnings"][-1]
    assert "only the 47 of 48 trials" in filtered["warnings"][0]
    grid = read("/sweeps/planted/grid?where=earned=no")["grid"]
    assert [row for row in read("/sweeps/planted/grid")["grid"] if row in grid] == grid != []
