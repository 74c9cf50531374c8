import pytest

from sweepyard.orchestrator.cli.views.status import sweep_lines
from sweepyard.orchestrator.scheduler.status import (
    FleetStatus,
    RunningTrial,
    SweepStatus,
    WorkerStatus,
)


def shown(phase="agent", age_seconds=1, errors=(), **worker):
    names = {"sweep": "s", "trial": "t", "attempt": "a", "model": "m", "worker": "w"}
    status = FleetStatus(
        sweeps=[SweepStatus(name="s", state="running", total=1, running=1, errors=dict(errors))],
        workers=[WorkerStatus(name="w", slots=1, busy=1, health="ok", **worker)],
        running=[RunningTrial(phase=phase, age_seconds=age_seconds, spent_usd=0, **names)],
    )
    return "\n".join(sweep_lines(status, rows=5))


@pytest.mark.parametrize(
    ("phase", "age", "explained"), [("setup", 60, True), ("setup", 1, False), ("agent", 60, False)]
)
def test_a_long_setup_is_explained(phase, age, explained):
    assert ("Still setting up" in shown(phase, age)) == explained


def test_a_build_shows_its_step_its_last_line_and_the_way_to_its_log():
    builds = [{"name": "mine-1", "subject": "mine", "step": "pip install", "last_line": "\x1b[2J"}]
    lines = ["Building mine: pip install", r"  \x1b[2J", "  Its whole log: sweepyard builds mine-1"]
    assert shown("setup", 60, builds=builds).splitlines()[1:4] == lines
    assert "Building" not in shown("agent", builds=builds)


def test_what_pods_wait_for_is_shown_in_place_of_a_guess():
    lines = shown("setup", 60, waiting=["2 pods waiting for the quota small"]).splitlines()
    assert lines[1:3] == ["w: 2 pods waiting for the quota small", ""]


def test_a_lost_worker_that_came_back_is_no_failure():
    assert "Failed" not in shown(errors={"infra_error": 0})
    assert "Failed attempts: 2 infra_error" in shown(errors={"infra_error": 2})
