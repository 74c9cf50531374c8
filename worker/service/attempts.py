"""What a worker does with each lease, from its delivery until it is settled."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

import structlog

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.ledger import Settlement, Start
from sweepyard.orchestrator.scheduler.needs import refusal_key
from sweepyard.orchestrator.scheduler.revisions import UnknownPlan, plan_at
from sweepyard.orchestrator.scheduler.status import Lease
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.prices import find_tariff
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.worker.assignment import Assignment, RunTrial
from sweepyard.worker.service.commit import Committer, lost_record
from sweepyard.worker.service.held_lease import HeldLease, Refusal
from sweepyard.worker.service.member import Member
from sweepyard.worker.service.memory import MemoryPool
from sweepyard.worker.service.spool import Spool

_STAGGER_SECONDS = 1
_LOSSES_OF_A_SUSPECT = 2
_NO_PRICE = (
    "A worker knows no price for {model}, so a limit in dollars cannot be held. "
    'Add [prices."{model}"] to the config file of every worker.'
)
_log = structlog.get_logger()


class Attempts:
    def __init__(self, member: Member, committer: Committer, run: RunTrial) -> None:
        self._member, self._committer, self._run_trial = member, committer, run
        self._starts = asyncio.Semaphore(member.starts_per_second)
        self._memory = MemoryPool(member.advert.memory_mb)
        self.tasks = set[asyncio.Task[None]]()

    def accept(self, lease: Lease) -> None:
        self._spawn(lease, self._attend(lease))

    async def recover(self, spool: Spool) -> None:
        found = spool.contents()
        await asyncio.gather(*(self._spawn(each[0], self._recover(spool, *each)) for each in found))

    def _spawn(self, lease: Lease, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def logged() -> None:
            structlog.contextvars.bind_contextvars(
                sweep=lease.sweep, trial=lease.trial, attempt=lease.attempt
            )
            try:
                await work
            except Exception:  # noqa: BLE001
                _log.exception("attempt.abandoned")  # Its lease expires, and that is recorded.

        task = asyncio.create_task(logged())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def _attend(self, lease: Lease) -> None:
        start = await self._member.patiently(self._member.ledger.start, lease)
        # A Redis that comes back from a snapshot may deliver a message again.
        if not start or lease.attempt in self._member.held:
            return
        with self._holding(lease) as held:
            try:
                settlement = await self._take_up(held, start)
            except Exception:  # noqa: BLE001
                _log.exception("attempt.abandoned")
                settlement = "lost" if start.attempts_left > 0 else "unscored"
            await self._committer.settle(held.lease, settlement, held.error)

    async def _take_up(self, held: HeldLease, start: Start) -> Settlement:
        if start.cancelled or self._member.draining:
            return "returned"
        # Trials that keep losing their workers run apart, so that only the guilty one is given up.
        if len(start.lost) >= _LOSSES_OF_A_SUSPECT:
            if any(each.suspect for each in self._member.held.values()):
                return "deferred"
            held.suspect = True
        if not (found := await self._look_in_archive(held, start)):
            return "returned"
        plan, history = found
        finished = next((each for each in history if each.reward is not None), None)
        if finished or start.attempts_left <= 0:
            if await self._committer.publish(held.lease, plan, finished):
                return "scored"
            return "returned" if finished else "unscored"
        held.budgeted = start.budgeted
        if unpriced := await self._unpriced_model(held, plan):
            await self._refuse(held.lease, Refusal(unpriced, _NO_PRICE.format(model=unpriced.use)))
            return "returned"
        settlement = await self._run(held, plan, start.queue_seconds)
        return "unscored" if settlement == "failed" and start.attempts_left == 1 else settlement

    async def _look_in_archive(
        self, held: HeldLease, start: Start
    ) -> tuple[Plan, list[Attempt]] | None:
        """None if the trial is to be handed back instead."""

        async def look() -> tuple[Plan, list[Attempt]]:
            plan = await self._plan(held.lease)
            return plan, await self._committer.history(held.lease, start.lost.values())

        looking = asyncio.create_task(look())
        either: list[asyncio.Future[Any]] = [looking, held.interrupted]
        member, problem = self._member, None
        while not (problem or any(each.done() for each in either)):
            patience = member.ledger.timing.silence
            await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            problem = member.patiently.problem  # Another worker may reach the archive.
        try:
            if not looking.cancel():
                return looking.result()
        except UnknownPlan as error:
            problem = str(error)
        if problem:
            member.health.rest(problem)
            await member.report_sickness()
        return None

    async def _unpriced_model(self, held: HeldLease, plan: Plan) -> Model | None:
        """One whose calls would count as free against a limit. A worker has its own prices."""
        if held.budgeted or plan.conditions.limits.cost_usd:
            credentials = self._member.credentials_for(plan.name)
            for model in plan.called_models(plan.trial(held.lease.number).cell):
                if not await asyncio.to_thread(find_tariff, model, credentials):
                    return model
        return None

    async def _refuse(self, lease: Lease, refusal: Refusal) -> None:
        member = self._member
        key = refusal_key(refusal.model, member.advert.access, tools_only=refusal.tools_only)
        await member.patiently(member.ledger.refuse, lease.sweep, key, refusal.reason)

    async def _run(self, held: HeldLease, plan: Plan, queue_seconds: float) -> Settlement:
        member, lease = self._member, held.lease
        assignment = Assignment(
            plan=plan,
            trial=plan.trial(lease.number),
            attempt=lease.attempt,
            queue_seconds=queue_seconds,
            folder=member.spool.folder(lease),
            credentials=member.credentials_for(lease.sweep),
            reporter=held,
            interrupted=held.interrupted,
            shells=held.shells,
        )
        async with self._memory.for_trial(held.reserved_mb):
            cleanup = AsyncExitStack()
            record = held.record = await self._run_to_a_record(assignment, held.lease, cleanup)
            held.entered("archive")
            removal = asyncio.create_task(
                _close(cleanup)
            )  # The containers go while it is archived.
            try:
                member.spool.finish(record)
                if held.refusal and held.refusal.model in plan.called_models(assignment.trial.cell):
                    await self._refuse(lease, held.refusal)
                else:
                    # The scheduler heeds only the plan's models, and would send it back for ever.
                    held.refusal = None
                settlement = await self._archive(member.spool, held, plan, record)
            finally:
                await removal
        await member.observe(record, assignment.trial.task.image_key)
        return settlement

    async def _run_to_a_record(
        self, assignment: Assignment, lease: Lease, cleanup: AsyncExitStack
    ) -> Attempt:
        try:
            async with self._starts:  # Many harnesses starting at once would slow each other.
                self._member.spool.begin(lease)
                trial = asyncio.ensure_future(self._run_trial(assignment, cleanup))
                await asyncio.wait([trial], timeout=_STAGGER_SECONDS)
            return await trial
        except Exception as error:  # noqa: BLE001
            _log.exception("attempt.failed")
            return lost_record(lease, assignment.folder, f"{type(error).__name__}: {error}")

    async def _recover(self, spool: Spool, lease: Lease, left: Attempt | None) -> None:
        with self._holding(lease) as held:
            held.entered("archive")
            if not left:  # The disk may have been full, or the spool half removed.
                history = await self._committer.history(lease)
                own = (each for each in history if each.id == lease.attempt)
                left = next((each for each in own if each.reward is not None), None)
            record = left or await asyncio.to_thread(lost_record, lease, spool.folder(lease))
            try:
                plan = await self._plan(lease)
            except (UnknownPlan, BadInput):
                # The sweep has grown since. Its next look in the archive will find this attempt.
                await self._committer.save(record, spool.folder(lease))
                spool.discard(lease)
                return
            settlement = await self._archive(spool, held, plan, record)
            await self._committer.settle(
                lease, "lost" if settlement == "failed" and not left else settlement
            )

    async def _archive(
        self, spool: Spool, held: HeldLease, plan: Plan, record: Attempt
    ) -> Settlement:
        await self._committer.save(record, spool.folder(held.lease))
        has_result = await self._committer.publish(held.lease, plan, record)
        spool.discard(held.lease)
        _log.info("attempt.archived", outcome=record.outcome, reward=record.reward)
        if has_result:
            return "scored"
        # A reward that came too late to be claimed is found by the trial's next owner.
        if record.reward is not None or record.outcome is Outcome.CANCELLED or held.refusal:
            return "returned"
        return "failed" if record.tried_again else "unscored"

    async def _plan(self, lease: Lease) -> Plan:
        member = self._member
        return await member.patiently(plan_at, member.archive, lease.sweep, lease.revision)

    @contextmanager
    def _holding(self, lease: Lease) -> Iterator[HeldLease]:
        held = self._member.held[lease.attempt] = HeldLease(
            lease, self._member.ledger, self._memory
        )
        try:
            yield held
        finally:
            del self._member.held[lease.attempt]


async def _close(cleanup: AsyncExitStack) -> None:
    try:
        await cleanup.aclose()
    except Exception:  # noqa: BLE001
        _log.exception("attempt.cleanup_failed")  # What is left is reaped later.
