"""Where a sweep stands according to the archive, which is all that the ledger is built from."""

from collections import Counter
from typing import NamedTuple

from orchestrator.archive import layout
from orchestrator.archive.index import Row
from orchestrator.archive.sweeps import Archive
from orchestrator.scheduler.status import NO_MODEL, SweepStatus
from orchestrator.spec.outcome import Outcome
from orchestrator.spec.plan import Plan
from orchestrator.spec.result import Result


class Tally(NamedTuple):
    status: SweepStatus
    scored: bytes
    """A bitmap, by trial number, in Redis's bit order."""
    unscored: bytes


def tally(archive: Archive, plan: Plan, *, retry: bool = False) -> Tally:
    """With `retry`, every trial that has no reward is open."""
    rows = archive.rows(plan)
    queued = Counter[str]()
    for cell in plan.cells:
        queued[cell.model_label or NO_MODEL] += len(plan.tasks) * plan.repeats
    scored, unscored = bytearray(plan.size // 8 + 1), bytearray(plan.size // 8 + 1)
    for trial in plan.trials() if rows else ():
        row = rows.get(trial.id)
        if row and (row.scored or not (retry or _is_open(archive, row))):
            bitmap = scored if row.scored else unscored
            bitmap[trial.number // 8] |= 0x80 >> trial.number % 8
            queued[trial.cell.model_label or NO_MODEL] -= 1
    recorded_usd = sum(row.spent_usd or 0 for row in rows.values())
    state = archive.state(plan.name)
    status = SweepStatus(
        name=plan.name,
        state="done" if not queued.total() else state.status.replace("active", "running"),
        reason=state.reason if queued.total() else None,
        total=plan.size,
        scored=int.from_bytes(scored).bit_count(),
        unscored=int.from_bytes(unscored).bit_count(),
        queued_by_model=queued,
        errors=Counter(row.outcome for row in rows.values() if not row.scored),
        spent_usd=max(recorded_usd, _metered(archive, plan.name)),
        budget_usd=plan.budget_usd,
        priority=plan.priority,
        max_concurrent=plan.max_concurrent,
        max_attempts=plan.max_attempts,
        revision=plan.revision,
    )
    return Tally(status, bytes(scored), bytes(unscored))


def is_set(bitmap: bytes, number: int) -> bool:
    return number // 8 < len(bitmap) and bool(bitmap[number // 8] & 0x80 >> number % 8)


def _metered(archive: Archive, sweep: str) -> float:
    try:
        return float(archive.store.read(layout.spent(sweep)))
    except FileNotFoundError:
        return 0


def _is_open(archive: Archive, row: Row) -> bool:
    result = Result.model_validate_json(row.json)
    if result.outcome in (Outcome.PENDING, Outcome.CANCELLED):
        return True
    if not result.outcome.tried_again(transient=True):
        return False
    attempts = archive.attempts(result.sweep, result.trial)
    return any(each.tried_again for each in attempts if each.id == result.attempt)
