"""A lease for as long as this worker holds it: what its trial reports, and what it is told."""

import asyncio
from contextlib import suppress

from redis import RedisError

from orchestrator.scheduler.ledger import Ledger, Verdict
from orchestrator.scheduler.status import Lease
from orchestrator.spec.model import Model
from orchestrator.spec.outcome import Fault, Outcome
from orchestrator.spec.result import Attempt
from worker.assignment import Phase


class Tenure:
    """The trial's Reporter."""

    def __init__(self, lease: Lease, ledger: Ledger) -> None:
        self.lease = lease.model_copy(update={"phase": "setup"})
        self.interrupted = asyncio.Future[Fault]()
        self.record = asyncio.Future[Attempt]()
        self.budgeted = False
        self.suspect = False
        self.frozen = False
        """Whether the worker stood still for some seconds of this attempt."""
        self.cut_off = False
        """Set while Redis is out of reach, when the trial goes by what it was last told."""
        self.limited_models = set[str]()
        self.refusal: tuple[Model, str] | None = None
        self._ledger = ledger
        self._verdict: Verdict = "held"
        self._reports = set[asyncio.Task[None]]()

    @property
    def error(self) -> Outcome | None:
        """What went wrong with the attempt, if it ran and anything did."""
        outcome = self.record.result().outcome if self.record.done() else Outcome.CANCELLED
        return None if outcome.scored or outcome is Outcome.CANCELLED else outcome

    def interrupt(self, outcome: Outcome, reason: str) -> None:
        if not self.interrupted.done():
            self.interrupted.set_result(Fault(outcome, reason))

    def hear(self, verdict: Verdict) -> None:
        self.cut_off = False
        if verdict != "unknown":
            self._verdict = verdict
        if verdict == "cancelled":
            self.interrupt(Outcome.CANCELLED, "The sweep was cancelled.")
        elif verdict == "lost":
            self.interrupt(Outcome.INFRA_ERROR, "Its worker was cut off until its lease was lost.")

    def entered(self, phase: Phase) -> None:
        self.lease = self.lease.model_copy(update={"phase": phase})

    async def may_spend(self) -> bool:
        if self.budgeted:
            await self._report()
        return self._verdict != "over_budget"

    def spent(self, usd: float) -> None:
        self.lease = self.lease.model_copy(update={"spent_usd": self.lease.spent_usd + usd})
        if self.budgeted:
            report = asyncio.create_task(self._report())
            self._reports.add(report)
            report.add_done_callback(self._reports.discard)

    def rate_limited(self, model: Model) -> None:
        self.limited_models.add(model.use)

    def key_refused(self, model: Model, reason: str) -> None:
        self.refusal = model, reason

    async def commit(self, attempt: Attempt) -> None:
        """Returns at once, so that the sandbox is removed while the attempt is archived."""
        changes: dict[str, object] = {}
        if self.refusal and attempt.reward is None:
            # It is worth another attempt once the user has put the key right.
            changes = {"outcome": Outcome.PROVIDER_ERROR, "transient": True}
        elif self.frozen and attempt.outcome.scored and attempt.outcome is not Outcome.COMPLETED:
            error = f"Its worker was frozen, which may be why it ended as {attempt.outcome}."
            changes = {
                "outcome": Outcome.INFRA_ERROR,
                "error": error,
                "reward": None,
                "rewards": {},
            }
        self.entered("archive")
        self.record.set_result(attempt.model_copy(update=changes))

    async def _report(self) -> None:
        if not self.cut_off:
            with suppress(RedisError):
                self.hear(await asyncio.to_thread(self._ledger.hold, self.lease))
