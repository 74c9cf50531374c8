"""Where a sweep stands according to the archive, which is all that the ledger is built from."""

from collections import Counter
from typing import NamedTuple

from orchestrator.archive import layout
from orchestrator.archive.sweeps import Archive
from orchestrator.scheduler.status import NO_MODEL, SweepStatus
from orchestrator.spec.outcome import Outcome
from orchestrator.spec.plan import Plan
from orchestrator.spec.result import Result

QUEUE = "queue/"
"""In the archive: an empty file for each sweep that a fleet has yet to finish."""


class Tally(NamedTuple):
    status: SweepStatus
    scored: bytes
    """A bitmap, by trial number, in Redis's bit order."""
    unscored: bytes


def tally(archive: Archive, plan: Plan, *, retry: bool = False) -> Tally:
    """With `retry`, every trial that has no reward is open."""
    started = archive.started(plan)
    queued = Counter[str]()
    for cell in plan.cells:
        queued[cell.model_label or NO_MODEL] += len(plan.tasks) * plan.repeats
    scored, unscored = bytearray(plan.size // 8 + 1), bytearray(plan.size // 8 + 1)
    for trial in plan.trials() if started else ():
        result = started.get(trial.id)
        if result and (result.reward is not None or not (retry or _is_open(archive, result))):
            bitmap = unscored if result.reward is None else scored
            bitmap[trial.number // 8] |= 0x80 >> trial.number % 8
            queued[result.model or NO_MODEL] -= 1
    state = archive.state(plan.name)
    status = SweepStatus(
        name=plan.name,
        state="done" if not queued.total() else state.status.replace("active", "running"),
        reason=state.reason if queued.total() else None,
        total=plan.size,
        scored=int.from_bytes(scored).bit_count(),
        unscored=int.from_bytes(unscored).bit_count(),
        queued_by_model=queued,
        errors=Counter(each.outcome for each in started.values() if each.reward is None),
        spent_usd=max(
            sum(each.spent_usd or 0 for each in started.values()), _metered(archive, plan.name)
        ),
        budget_usd=plan.budget_usd,
        priority=plan.priority,
        max_concurrent=plan.max_concurrent,
        max_attempts=plan.max_attempts,
        revision=plan.revision,
    )
    return Tally(status, bytes(scored), bytes(unscored))


def meter_key(sweep: str) -> str:
    """Holds the ledger's own count of dollars, which has what results of unknown cost hide."""
    return f"{layout.sweep(sweep)}spent"


def is_set(bitmap: bytes, number: int) -> bool:
    return number // 8 < len(bitmap) and bool(bitmap[number // 8] & 0x80 >> number % 8)


def _metered(archive: Archive, sweep: str) -> float:
    try:
        return float(archive.store.read(meter_key(sweep)))
    except FileNotFoundError:
        return 0


def _is_open(archive: Archive, result: Result) -> bool:
    if result.outcome in (Outcome.PENDING, Outcome.CANCELLED):
        return True
    if not result.outcome.tried_again(transient=True):
        return False
    attempts = archive.attempts(result.sweep, result.trial)
    return any(each.tried_again for each in attempts if each.id == result.attempt)
