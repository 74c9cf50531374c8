"""How an attempt becomes a result, in an order that a crash at any point cannot spoil.

1. The attempt's files go to the archive, and then its record.
2. If it has a reward, the ledger is asked for the right to make it the result.
3. result.json is created, and is never replaced.
4. The lease is settled.

A worker looks in the archive before it runs any trial, and takes up at step 2 an attempt that
finished. So a trial is run again only when no attempt at it got past step 1.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.scheduler.ledger import Ledger, Settlement
from sweepyard.orchestrator.scheduler.status import Lease
from sweepyard.orchestrator.spec.call import Usage
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Attempt, Provenance, Result
from sweepyard.worker.call_log import recorded_calls
from sweepyard.worker.service.outages import Patience


class Committer:
    """Each step waits for as long as Redis or the archive is away."""

    def __init__(self, ledger: Ledger, archive: Archive, patiently: Patience) -> None:
        self._ledger, self._archive, self._patiently = ledger, archive, patiently
        self._unindexed = defaultdict[str, list[Result]](list)

    async def history(self, lease: Lease, lost: Iterable[Lease] = ()) -> list[Attempt]:
        """The trial's earlier attempts. Those whose workers were lost are first given a record."""
        attempts = await self._patiently(self._archive.attempts, lease.sweep, lease.trial)
        recorded = {each.id for each in attempts}
        for record in (lost_record(each) for each in lost if each.attempt not in recorded):
            key = layout.record(record.sweep, record.trial, record.id)
            await self._patiently(
                self._archive.store.create, key, record.model_dump_json().encode()
            )
            attempts.append(record)
        return attempts

    async def save(self, record: Attempt, folder: Path) -> None:
        await self._patiently(self._archive.save_attempt, record, folder)

    async def publish(self, lease: Lease, plan: Plan, record: Attempt | None) -> bool:
        """Makes a saved record the trial's result if it may. Returns whether the trial has one."""
        trial = plan.trial(lease.number)
        winner = await self._claim(lease, record) if record and record.reward is not None else None
        if winner:
            result = await self._patiently(self._archive.commit, trial, winner)
        else:
            result = await self._patiently(self._archive.result, lease.sweep, trial)
        self._unindexed[lease.sweep].append(result)
        return result.reward is not None

    async def settle(
        self, lease: Lease, settlement: Settlement, error: Outcome | None = None
    ) -> None:
        await self._patiently(self._ledger.settle, lease, settlement, error)

    async def flush_index(self) -> None:
        """The index is a cache, so what an outage keeps out of it is simply dropped."""
        while self._unindexed:
            await asyncio.to_thread(self._archive.add_to_index, *self._unindexed.popitem())

    async def _claim(self, lease: Lease, record: Attempt) -> Attempt | None:
        winner = await self._patiently(self._ledger.claim, lease, record.id)
        if winner in (None, record.id):
            return record if winner else None
        earlier = await self.history(lease)
        return next((each for each in earlier if each.id == winner), record)


def lost_record(lease: Lease, folder: Path | None = None, error: str | None = None) -> Attempt:
    """For an attempt that wrote no record. Its cost is what its calls or its last beat show."""
    usage = defaultdict[str, Usage](Usage)
    if folder is None:
        usage["agent"] = Usage(
            input_tokens=None,
            cached_input_tokens=None,
            output_tokens=None,
            cost_usd=lease.spent_usd,
        )
    else:
        with suppress(OSError, ValueError):
            for call in recorded_calls(folder / layout.CALLS):
                usage[call.role] += call.usage
    return Attempt(
        sweep=lease.sweep,
        trial=lease.trial,
        id=lease.attempt,
        started_at=datetime.fromtimestamp(lease.granted_at, UTC),
        outcome=Outcome.INFRA_ERROR,
        error=error or f"Worker {lease.worker} was lost.",
        usage=usage["agent"] + usage["scan"],
        judge_usage=usage["judge"],
        user_usage=usage["user"],
        control_usage=usage["control"],
        provenance=Provenance(worker=lease.worker),
    )
