"""What the acting scheduler does between the ledger and the archive."""

import structlog

from orchestrator.archive.sweeps import Archive, SweepState
from orchestrator.errors import BadInput
from orchestrator.scheduler.ledger import Ledger
from orchestrator.scheduler.tally import QUEUE, tally

_log = structlog.get_logger()


def restore(ledger: Ledger, archive: Archive) -> None:
    """Opens each unfinished sweep that Redis has forgotten. Workers add their running attempts."""
    for key in archive.store.keys(QUEUE):
        name = key.removeprefix(QUEUE)
        with ledger.editing(name):
            if ledger.view(name).sweeps or not archive.store.exists(key):
                continue
            try:
                ledger.open(tally(archive, archive.plan(name)), restoring=True)
            except BadInput as error:
                _log.error("sweep.unreadable", sweep=name, error=str(error))
            else:
                _log.info("sweep.restored", sweep=name)
    ledger.mark_restored()


def retire(ledger: Ledger, archive: Archive, name: str) -> None:
    """Archives how a sweep ended and seals its index, unless it has just been resumed."""
    with ledger.editing(name):
        sweep = ledger.view(name).sweeps.get(name)
        if not sweep or not sweep.ended:
            return
        if plan := archive.find_plan(name):
            stopped = sweep.state in ("paused", "cancelled")
            state = SweepState(status=sweep.state if stopped else "active", reason=sweep.reason)
            if archive.state(name) != state:
                archive.set_state(name, state)
            archive.seal(plan)
            archive.store.delete(QUEUE + name)
        ledger.retire(name)
    _log.info("sweep.ended", sweep=name, state=sweep.state, reason=sweep.reason)
