import asyncio
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from orchestrator.scheduler.ledger import Ledger, Timing
from orchestrator.scheduler.status import Lease
from orchestrator.spec.result import Attempt
from tests.waiting import free_port
from worker.service.health import Health
from worker.service.locks import exclusive
from worker.service.member import Member
from worker.service.tenure import Tenure

LEASE = Lease(
    attempt="a",
    sweep="s",
    revision="",
    number=0,
    trial="t",
    model="m",
    worker="w",
    load={},
    granted_at=0,
)


def record(outcome, trial="t", **fields):
    facts = {"id": "a", "started_at": datetime.now(UTC), "outcome": outcome}
    return Attempt(sweep="s", trial=trial, **facts, **fields)


@pytest.fixture
def absent_ledger():
    return Ledger(f"redis://127.0.0.1:{free_port()}", Timing(beat=0))


@pytest.mark.parametrize(
    ("seconds", "outcome", "kept"), [(0, "timeout", 0), (6, "timeout", None), (6, "completed", 0)]
)
async def test_a_timeout_on_a_frozen_worker_is_no_score(
    absent_ledger, monkeypatch, seconds, outcome, kept
):
    tenure = await frozen_for(seconds, absent_ledger, monkeypatch)
    assert not tenure.interrupted.done()
    await tenure.commit(record(outcome, reward=0))
    assert tenure.record.result().reward == kept


async def test_a_freeze_longer_than_a_lease_ends_the_attempt(absent_ledger, monkeypatch):
    tenure = await frozen_for(16, absent_ledger, monkeypatch)
    assert tenure.interrupted.result().outcome == "infra_error"


async def frozen_for(seconds, ledger, monkeypatch):
    tenure = Tenure(LEASE, ledger)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", iter([0, seconds]).__next__)
        await Member.notice_freeze(SimpleNamespace(ledger=ledger, tenures={"a": tenure}))
    return tenure


async def test_cut_off_from_redis_a_trial_goes_by_what_it_was_last_told(absent_ledger):
    tenure = Tenure(LEASE, absent_ledger)
    tenure.budgeted = True
    assert await tenure.may_spend()
    tenure.hear("over_budget")
    tenure.hear("unknown")
    assert not await tenure.may_spend()
    async with exclusive(absent_ledger, "build"):
        assert not tenure.interrupted.done()


async def test_a_lock_has_one_holder_in_the_fleet(redis_url):
    holders, most = set(), 0

    async def build(worker):
        nonlocal most
        async with exclusive(Ledger(redis_url), "image"):
            holders.add(worker)
            await asyncio.to_thread(Ledger(redis_url).view)
            most = max(most, len(holders))
            holders.remove(worker)

    await asyncio.gather(*map(build, range(3)))
    assert most == 1


async def test_a_worker_rests_when_many_trials_fail_but_not_when_one_does_many_times():
    health = Health(lambda: asyncio.sleep(0))
    for _ in range(10):
        await health.observe(record("infra_error", error="No network."))
    assert health.problem is None
    for trial in "abcde":
        await health.observe(record("infra_error", trial, error="No network."))
    assert health.problem == "Its last 6 trials failed: No network."
