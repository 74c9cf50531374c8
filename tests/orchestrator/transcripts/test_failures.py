import pytest

from sweepyard.orchestrator.archive.annotations import Annotations, annotation_of
from sweepyard.orchestrator.archive.files import Listing
from sweepyard.orchestrator.archive.frame import sweep_frame
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.transcripts import failures
from sweepyard.orchestrator.transcripts.causes import causes_of, failing_checks
from sweepyard.orchestrator.transcripts.conversation import threads_of
from tests.orchestrator.archive.records import attempt_at
from tests.orchestrator.transcripts.planted_sweep import CAUSES, planted_sweep
from tests.orchestrator.transcripts.recordings import RECORDINGS
from tests.synthetic_archive import synthetic_plan


@pytest.fixture
def archive(home):
    return Archive.at(str(home / "archive"))


def test_the_grouping_recovers_planted_causes(sweepyard, archive):
    _, truth = planted_sweep(archive)
    [found] = sweepyard.json("report", "planted", "--failures")["failures"]
    groups = [group for group in found["groups"] if group["cause"] in CAUSES]
    named = [(trial, group["cause"]) for group in groups for trial in group["trials"]]
    assert sorted(named) == sorted(truth.items())
    assert set(truth.values()) == set(CAUSES)
    assert all(group["share"] == pytest.approx(len(group["trials"]) / 24) for group in groups)
    assert found["contrasts"][0].startswith("harness-1 + acme/model-0 repeated one command")
    printed = sweepyard("report", "planted", "--failures").stdout
    assert printed.count("failed tests/test_parser.py::test_empty in task-0 ") == 2


def test_where_picks_the_failures_too_though_one_sweep_has_no_annotation(sweepyard, archive):
    plan, truth = planted_sweep(archive)
    planted_sweep(archive, "other")
    first, *_ = (each for each in plan.trials() if each.id in truth)
    noted = annotation_of(archive.result(plan.name, first), "yes")
    Annotations(archive.store, plan.name).add("odd", [noted])

    found = sweepyard.json("report", "planted", "other", "--failures", "--where", "odd=yes")

    assert [each["failed"] for each in found["failures"]] == [1, 0]
    assert {it for group in found["failures"][0]["groups"] for it in group["trials"]} == {first.id}


def test_reading_goes_on_where_it_stopped_and_a_sample_stands_for_the_whole(archive, monkeypatch):
    plan, truth = planted_sweep(archive)
    monkeypatch.setattr(failures, "MOST_READ", 10)
    monkeypatch.setattr(archive.store, "parallelism", 10)
    reader, trials = failures.FailureReader(archive.store), sweep_frame(archive, plan)
    first, second = (reader.failures(plan.name, trials, seconds=0, checks=False) for _ in "12")
    assert (first.read, first.unread, second.read, second.unread) == (10, 10, 20, 0)
    assert sum(group.share for group in second.groups) == pytest.approx(len(truth) / 24)


@pytest.mark.parametrize("dialect", RECORDINGS)
def test_ordinary_work_has_no_cause_in_any_dialect(dialect):
    attempt = attempt_at(synthetic_plan(), reward=0)
    assert causes_of(attempt, threads_of(RECORDINGS[dialect]), Listing([], [])) == []


def test_an_agent_whose_changes_were_lost_is_not_said_to_have_made_none():
    attempt = attempt_at(synthetic_plan(), change={"workdir": "/"}, flags=["sandbox_died"])
    assert causes_of(attempt, [], Listing([], [])) == []


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("FAILED t.py::test_a[1] - assert 0\r\n1 failed", "t.py::test_a[1]"),
        ("FAIL: test_a (tests.Case.test_a)", "test_a"),
        ("    --- FAIL: TestA/empty (0.00s)", "TestA/empty"),
        ("test parse::empty ... FAILED", "parse::empty"),
    ],
)
def test_the_failing_test_is_read_from_the_usual_runners(log, name):
    assert failing_checks(attempt_at(synthetic_plan()), f"ERROR: pip is old\n{log}") == [name]
