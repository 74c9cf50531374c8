"""A worker's handling of leases, on a real ledger and archive, with a trial that ends at once."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.model import Credentials, Model
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Conditions, Limits
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.worker.service.attempts import Attempts
from sweepyard.worker.service.commit import Committer
from sweepyard.worker.service.health import Health
from sweepyard.worker.service.member import Member
from sweepyard.worker.service.spool import Spool
from tests.orchestrator.scheduler.fleets import Fleet, plan, worker

ADVERT = worker(keys={"openai": "k"})


def finished(lease):
    facts = {"started_at": datetime.now(UTC), "outcome": "completed", "reward": 1}
    return Attempt(sweep=lease.sweep, trial=lease.trial, id=lease.attempt, **facts)


class Worker:
    def __init__(self, fleet, spool):
        health, credentials = Health(lambda: asyncio.sleep(0)), Credentials(variables={})
        member = Member(ADVERT, fleet.ledger, fleet.archive, spool, health, credentials, 4)
        committer = Committer(fleet.ledger, fleet.archive, member.patiently)
        self.attempts, self.ran = Attempts(member, committer, self._run), []

    async def take(self, *leases):
        for lease in leases:
            self.attempts.accept(lease)
        await asyncio.gather(*self.attempts.tasks)

    async def _run(self, assignment, _):
        self.ran.append(assignment.attempt)
        return finished(assignment.reporter.lease)


@pytest.fixture
def fleet(redis_url, home):
    fleet = Fleet(redis_url, home / "archive")
    fleet.join(ADVERT)
    return fleet


@pytest.fixture
def spool(home):
    with closing(Spool.create(home, "archive", ADVERT.name)) as spool:
        yield spool


@pytest.fixture
def taker(fleet, spool):
    return Worker(fleet, spool)


@pytest.fixture
def lease(fleet):
    fleet.open(plan(tasks=1))
    return fleet.dispatch()[0]


async def test_a_message_that_comes_twice_runs_once(fleet, taker, lease):
    await taker.take(lease, lease)
    assert taker.ran == [lease.attempt]
    assert [each.outcome for each in fleet.archive.attempts("s", lease.trial)] == ["completed"]


async def test_a_refusal_of_a_model_that_the_plan_does_not_list_ends_the_trial(
    fleet, spool, lease, monkeypatch
):
    async def refused(self, assignment, _):
        assignment.reporter.key_refused(Model(use="openai/other", label="other"), "Bad key.")
        failed = {"outcome": Outcome.PROVIDER_ERROR, "reward": None}
        return finished(assignment.reporter.lease).model_copy(update=failed)

    monkeypatch.setattr(Worker, "_run", refused)
    await Worker(fleet, spool).take(lease)
    assert (fleet.sweep().state, fleet.sweep().unscored, fleet.dispatch()) == ("done", 1, [])


async def test_a_trial_whose_history_is_damaged_is_given_up_and_its_sweep_ends(fleet, taker, lease):
    fleet.archive.store.write(layout.record("s", lease.trial, "earlier"), b"{")
    await taker.take(lease)
    for _ in range(plan().max_attempts):
        for held in fleet.ledger.leases():
            fleet.expire(held)
        await taker.take(*fleet.dispatch())
    assert (fleet.sweep().state, fleet.sweep().unscored, taker.ran) == ("done", 1, [])


async def test_a_lost_workers_finished_attempt_survives_a_store_that_ignores_create_only(
    fleet, taker, lease, monkeypatch
):
    store = fleet.archive.store
    monkeypatch.setattr(store, "create", lambda key, data: store.write(key, data) or True)
    fleet.ledger.start(lease)
    fleet.archive.save_attempt(finished(lease))
    fleet.expire(lease)
    await taker.take(*fleet.dispatch())
    assert (fleet.sweep().scored, taker.ran) == (1, [])


async def test_a_finished_attempt_survives_a_spool_that_lacks_its_record(
    fleet, taker, lease, spool
):
    spool.begin(lease)
    fleet.archive.save_attempt(finished(lease))
    await taker.attempts.recover(spool)
    assert [each.reward for each in fleet.archive.attempts("s", lease.trial)] == [1]
    assert fleet.sweep().scored == 1


@pytest.mark.parametrize(
    "limit", [{"budget_usd": 5}, {"conditions": Conditions(limits=Limits(cost_usd=1))}]
)
async def test_under_a_dollar_limit_a_worker_runs_no_model_that_it_has_no_price_for(
    fleet, taker, limit
):
    fleet.open(plan(models=["openai/our-own-model"], tasks=1, **limit))
    await taker.take(*fleet.dispatch())
    assert (taker.ran, fleet.dispatch(), fleet.sweep().state) == ([], [], "paused")
    assert "no price for openai/our-own-model" in fleet.sweep().reason
