import json
import os
from datetime import datetime, timedelta

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.task import Step, Task
from tests.orchestrator.archive.records import PATCH, finish, link, member, tar_zst
from tests.orchestrator.transcripts.recordings import RECORDINGS
from tests.synthetic_archive import synthetic_plan
from tests.task_files import store_task

PLAN = synthetic_plan("demo", tasks=4)
CALLS = RECORDINGS["gemini"]


@pytest.fixture
def archive(home):
    (archive := Archive.at(str(home / "archive"))).save_plan(PLAN)
    return archive


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_pull_gives_every_call_log_and_artifact(sweepyard, s3_archive, tmp_path):
    (archive := Archive.at(s3_archive)).save_plan(PLAN)
    artifacts = tar_zst(member("workdir/src/a.py", b"a"), member("named/logs/b", b"b"))
    failed = finish(archive, PLAN, 0, reward=None, calls=CALLS[:1])
    full = finish(
        archive, PLAN, 0, calls=CALLS, files={layout.ARTIFACTS: artifacts, "grader.log": b"ok"}
    )
    bare = finish(archive, PLAN, 1)
    sweepyard("pull", "demo", "-o", tmp_path)
    assert sorted(os.listdir(tmp_path)) == [full.trial, bare.trial]
    folder = tmp_path / full.trial
    assert json.loads((folder / "result.json").read_text()) == full.model_dump(mode="json")
    assert lines(folder / "calls.jsonl") == [call.model_dump(mode="json") for call in CALLS]
    assert len(lines(folder / "other-attempts" / failed.attempt / "calls.jsonl")) == 1
    names = ("artifacts/src/a.py", "artifacts/logs/b", "grader.log")
    assert [(folder / name).read_text() for name in names] == ["a", "b", "ok"]
    always = {"result.json", "calls.jsonl", "harness.log", "grader.log", "artifacts"}
    assert always <= set(os.listdir(tmp_path / bare.trial))
    assert not (tmp_path / bare.trial / "changes.patch").exists()


def test_a_second_pull_fetches_only_what_is_missing_or_has_changed(sweepyard, archive, tmp_path):
    kept, broken_off = finish(archive, PLAN, 0), finish(archive, PLAN, 1)
    finish(archive, PLAN, 2, reward=None, files={layout.ARTIFACTS: tar_zst(member("workdir/old"))})
    sweepyard("pull", "demo", "-o", tmp_path)
    (tmp_path / broken_off.trial).rename(tmp_path / f".{broken_off.trial}")
    retried = finish(archive, PLAN, 2)
    (tmp_path / retried.trial / "my-notes.txt").touch()
    pulled = sweepyard.json("pull", "demo", "-o", tmp_path)
    assert (pulled["written"], pulled["already_there"]) == (2, 1)
    assert sorted(os.listdir(tmp_path)) == [kept.trial, broken_off.trial, retried.trial]
    assert not os.listdir(tmp_path / retried.trial / "artifacts")
    sweepyard("pull", "demo", "-o", tmp_path, "--format", "atif")
    assert {"trajectory.json", "calls.jsonl", "my-notes.txt"} <= set(
        os.listdir(tmp_path / retried.trial)
    )


def test_sweeps_of_the_same_tasks_do_not_overwrite_each_other(sweepyard, archive, tmp_path):
    archive.save_plan(other := synthetic_plan("other"))
    trial = finish(archive, PLAN).trial
    assert finish(archive, other).trial == trial
    sweepyard("pull", "demo", "other", "-o", tmp_path)
    assert sorted(os.listdir(tmp_path)) == [f"demo__{trial}", f"other__{trial}"]
    sweepyard("pull", "demo", "-o", tmp_path)
    assert "another sweep" in sweepyard("pull", "other", "-o", tmp_path, exits=2).stderr


@pytest.mark.parametrize(
    ("flags", "tasks"),
    [
        ("--min-reward 0 --exclude-flagged", "02"),
        ("--outcome timeout --outcome INFRA_ERROR", "23"),
        ("-i task-[12] -m model-0 -a harness-* --min-reward 0.5", "1"),
    ],
)
def test_filters_pick_trials(sweepyard, archive, tmp_path, flags, tasks):
    finish(archive, PLAN, 0)
    finish(archive, PLAN, 1, flags=["looked_for_tests"])
    finish(archive, PLAN, 2, reward=0.0, outcome="timeout")
    finish(archive, PLAN, 3, reward=None)
    sweepyard("pull", "demo", "-o", tmp_path, *flags.split())
    assert sorted(os.listdir(tmp_path)) == [PLAN.trial(int(number)).id for number in tasks]


def test_training_data_leaves_out_failed_attempts_and_mock_models(sweepyard, archive, tmp_path):
    mock = PLAN.cells[0].model_copy(update={"model": Model(use="mock/solver", label="disguised")})
    archive.save_plan(mocked := PLAN.model_copy(update={"name": "mocked", "cells": (mock,)}))
    finish(archive, mocked, calls=CALLS)
    for number, reward in ((0, None), (0, 1.0), (1, None)):
        finish(archive, PLAN, number, reward=reward, calls=CALLS)
    assert "is empty" in sweepyard("pull", "mocked", "-o", tmp_path, "--format", "openai").stderr
    sweepyard("pull", "demo", "mocked", "-o", tmp_path, "--format", "openai")
    assert sorted(os.listdir(tmp_path)) == ["train.index.jsonl", "train.jsonl"]
    [about] = lines(tmp_path / "train.index.jsonl")
    assert (about["line"], about["trial"], about["reward"]) == (1, PLAN.trial(0).id, 1)
    assert [list(line) for line in lines(tmp_path / "train.jsonl")] == [["messages", "tools"]]


def test_a_harbor_job_gives_no_reward_to_a_trial_that_has_none(sweepyard, archive, tmp_path):
    trials = [finish(archive, PLAN, 0, calls=CALLS), finish(archive, PLAN, 1, reward=None)]
    sweepyard("pull", "demo", "-o", tmp_path, "--format", "harbor")
    job, scored, failed = (
        json.loads((tmp_path / "demo" / folder / "result.json").read_text())
        for folder in (".", *(each.trial for each in trials))
    )
    assert scored["verifier_result"] == {"rewards": {"reward": 1}}
    assert failed["verifier_result"] is None
    stats = job["stats"]["evals"]["harness-0__model-0__made-up"]
    assert (stats["n_trials"], stats["exception_stats"]) == (1, {"infra_error": [trials[1].trial]})


def test_hostile_artifacts_and_logs_do_no_harm(sweepyard, archive, tmp_path):
    (victim := tmp_path / "victim").mkdir()
    artifacts = tar_zst(
        link("workdir/out", victim),
        member("workdir/out/planted"),
        member("workdir/../../../victim/planted"),
        member("workdir/.git/config"),
        member("workdir/huge", size=2**40),
    )
    result = finish(archive, PLAN, files={layout.ARTIFACTS: artifacts, "harness.log": b""})
    log = layout.attempt("demo", result.trial, result.attempt) + "harness.log"
    os.truncate(f"{archive.store.address}/{log}", 2**40)
    warned = sweepyard("pull", "demo", "-o", tmp_path / "out", "--max-mb", "1").stderr
    folder = tmp_path / "out" / result.trial
    assert not os.listdir(victim)
    assert sorted(os.listdir(folder / "artifacts")) == ["_.git", "out"]
    assert not (folder / "artifacts/out").is_symlink()
    assert (folder / "harness.log").stat().st_size == 2**20
    assert len(lines(folder / "artifacts-left-out.jsonl")) == 2
    assert "harness.log is cut" in warned
    assert "artifacts are incomplete" in warned
    assert sweepyard.json("show", "demo", result.trial)["harness_log"]


def test_a_trial_that_a_cap_cut_short_is_fetched_again(sweepyard, archive, tmp_path):
    files = {layout.ARTIFACTS: tar_zst(member("workdir/a"), member("workdir/b"))}
    folder = tmp_path / finish(archive, PLAN, files=files).trial
    sweepyard("pull", "demo", "-o", tmp_path, "--max-files", "1")
    assert "more than 1 files" in (folder / "incomplete.txt").read_text()
    sweepyard("pull", "demo", "-o", tmp_path)
    assert sorted(os.listdir(folder / "artifacts")) == ["a", "b"]
    assert not (folder / "incomplete.txt").exists()


def test_one_damaged_trial_does_not_stop_the_others(sweepyard, archive, tmp_path):
    damaged = finish(archive, PLAN, 0, files={layout.CALLS: b"not zstd"})
    whole = finish(archive, PLAN, 1, calls=CALLS)
    assert damaged.trial in sweepyard("pull", "demo", "-o", tmp_path, exits=1).stderr
    assert os.listdir(tmp_path) == [whole.trial]


def test_a_forged_result_cannot_choose_where_it_is_written(sweepyard, archive, tmp_path):
    result = finish(archive, PLAN)
    forged = result.model_copy(update={"sweep": "../escaped"})
    archive.store.write(layout.result("demo", result.trial), forged.model_dump_json().encode())
    sweepyard("pull", "demo", "-o", tmp_path / "out", "--format", "harbor", exits=2)
    assert not (tmp_path / "escaped").exists()


def test_what_the_tests_wrote_is_pulled_apart_from_the_agents_work(sweepyard, archive, tmp_path):
    artifacts = tar_zst(
        member("workdir/verifier/report.xml", b"the agent's"),
        member("verifier/report.xml", b"the tests'"),
        member("verifier/reward.txt/in-the-way"),
        link("verifier/out", tmp_path),
    )
    trial = finish(archive, PLAN, files={layout.ARTIFACTS: artifacts}).trial
    for kind, folder in (("raw", tmp_path / trial), ("harbor", tmp_path / "demo" / trial)):
        sweepyard("pull", "demo", "-o", tmp_path, "--format", kind)
        assert os.listdir(folder / "artifacts") == ["verifier"]
        assert (folder / "artifacts/verifier/report.xml").read_text() == "the agent's"
        assert (folder / "verifier/report.xml").read_text() == "the tests'"
        assert lines(folder / "artifacts-left-out.jsonl")[0]["path"] == "verifier/out"
    assert (folder / "verifier/reward.txt").read_text() == "1.0\n"


def test_a_harbor_job_has_each_steps_files_and_no_time_in_the_queue(sweepyard, archive, tmp_path):
    task = Task(name="t", format="harbor", steps=[Step(name="build", prompts=["Go."])])
    (empty := tmp_path / "task").mkdir()
    result = finish(
        archive,
        PLAN,
        files={layout.ARTIFACTS: tar_zst(member("verifier/build/ctrf.json", b"{}"))},
        provenance={"task_digest": store_task(archive.store, task, empty)},
        seconds={"queue": 96, "setup": 0.5, "agent": 1, "grade": 0.5, "total": 98},
    )
    sweepyard("pull", "demo", "-o", tmp_path, "--format", "harbor")
    folder = tmp_path / "demo" / result.trial
    assert (folder / "steps/build/verifier/ctrf.json").read_text() == "{}"
    for place in (folder, folder.parent):
        finished = json.loads((place / "result.json").read_text())["finished_at"]
        assert datetime.fromisoformat(finished) == result.started_at + timedelta(seconds=2)


def test_the_patch_is_pulled_as_it_is_and_shown_without_binary_data(sweepyard, archive, tmp_path):
    trial = finish(archive, PLAN, files={layout.PATCH: PATCH}).trial
    sweepyard("pull", "demo", "-o", tmp_path)
    assert (tmp_path / trial / "changes.patch").read_bytes() == PATCH
    shown = sweepyard("show", "demo", trial).stdout
    assert "  +Signed.\n" in shown
    assert "IcmZ" not in shown
