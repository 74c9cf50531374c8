from pathlib import Path

import pytest

from sweepyard.worker import outcome
from tests.worker.trials import open_bench

_CONTRACT = (
    *("test_misbehaviour.py", "test_trial.py", "sandbox/test_init.py", "sandbox/test_network.py"),
    *("compose/test_services.py", "graders/harness_bench/test_grader.py"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What every backend must pass."""
    files = {Path(__file__).parent / name for name in _CONTRACT}
    for item in items:
        if item.path in files:
            item.add_marker(pytest.mark.contract)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    """The outages in these tests end after so many tries, never after so many seconds."""
    monkeypatch.setattr(outcome, "_OUTAGE_PAUSE_SECONDS", 0)


@pytest.fixture
async def bench(tmp_path):
    async with open_bench(tmp_path) as bench:
        yield bench
