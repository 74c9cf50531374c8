"""What the acting scheduler does between the ledger and the archive."""

import structlog

from orchestrator.archive import layout
from orchestrator.archive.sweeps import Archive, SweepState
from orchestrator.errors import BadInput
from orchestrator.scheduler.ledger import Ledger
from orchestrator.scheduler.tally import tally

_log = structlog.get_logger()


def restore(ledger: Ledger, archive: Archive) -> None:
    """Opens each unfinished sweep that Redis has forgotten, or remembers as it no longer is.

    Workers add their running attempts by themselves.
    """
    for key in archive.store.keys(layout.QUEUE):
        name = key.removeprefix(layout.QUEUE)
        with ledger.editing(name):
            try:
                if archive.store.exists(key) and not _agrees(ledger, archive, name):
                    ledger.open(tally(archive, archive.plan(name)), restoring=True)
                    _log.info("sweep.restored", sweep=name)
            except BadInput as error:
                _log.error("sweep.unreadable", sweep=name, error=str(error))
    ledger.mark_restored()


def _agrees(ledger: Ledger, archive: Archive, name: str) -> bool:
    if not (sweep := ledger.view(name).sweeps.get(name)):
        return False
    stopped = sweep.state in ("paused", "cancelled")
    same_state = stopped == (archive.state(name).status != "active")
    return same_state and sweep.revision == archive.plan(name).revision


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
            if sweep.spent_usd:
                archive.store.write(layout.spent(name), str(sweep.spent_usd).encode())
            archive.seal(plan)
            archive.store.delete(layout.QUEUE + name)
        ledger.retire(name)
    _log.info("sweep.ended", sweep=name, state=sweep.state, reason=sweep.reason)
