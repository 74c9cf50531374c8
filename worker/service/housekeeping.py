"""Removes what dead workers left, and keeps the caches under their cap.

A worker does this as it runs, and `sweepyard gc` does it on request.
"""

import asyncio
import json
import shutil
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

import structlog

from sweepyard.orchestrator.archive.packs import forget_unused
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.settings import Settings, load_settings
from sweepyard.worker.backend import Backend, Removable
from sweepyard.worker.backends import open_backend
from sweepyard.worker.heap import trim_heap
from sweepyard.worker.service.member import Member
from sweepyard.worker.service.outages import Chore
from sweepyard.worker.service.spool import local_workers

_log = structlog.get_logger()


class Housekeeper:
    def __init__(self, member: Member, backend: Backend, settings: Settings) -> None:
        self._member, self._backend, self._settings = member, backend, settings
        self._cleaner = backend.cleaner
        self._announced = False
        self.chores = [
            Chore(self._announce_holdups, 1),
            Chore(self._reap_orphans, 10, delay=5),
            Chore(trim_heap, 10, delay=10),
            Chore(self._announce_use, 60, delay=10),
            Chore(self._trim_caches, 300, delay=75),
        ]

    async def reap(self, owner: str) -> None:
        """For a worker that is known to be dead."""
        await self._remove(lambda: self._cleaner.belongings(owner))

    async def clear_up(self) -> None:
        """A short life is spared the search: if it left anything, the next worker reaps that."""
        if self._announced:
            with suppress(OSError):
                await self.reap(self._backend.owner)

    async def _reap_orphans(self) -> None:
        self._member.offer(disk_mb=self._backend.machine.free_disk_mb())
        await self._remove(self._cleaner.stopped)
        view = await asyncio.to_thread(self._member.ledger.view)
        alive = {self._backend.owner, *view.heard_within(self._member.ledger.timing.lease)}
        for owner, lives in (await asyncio.to_thread(self._cleaner.owners, alive)).items():
            if not lives:
                await self.reap(owner)

    async def _announce_holdups(self) -> None:
        self._member.offer(builds=self._backend.builds.running(), waiting=self._backend.waiting())

    async def _announce_use(self) -> None:
        self._announced = True
        await asyncio.to_thread(self._cleaner.announce_use)

    async def _trim_caches(self) -> None:
        await self._announce_use()
        await asyncio.to_thread(forget_unused, self._settings.packs)
        await self._remove(lambda: self._cleaner.excess(self._settings.cache_gb * 2**30))

    async def _remove(self, find: Callable[[], list[Removable]]) -> None:
        for each in await asyncio.to_thread(lambda: self._cleaner.remove(find())):
            _log.info("engine.removed", kind=each.kind, name=each.name)


def collect_garbage(everything: bool, dry_run: bool) -> None:
    try:
        removed = asyncio.run(_collect(load_settings(), everything, dry_run))
    except OSError as error:
        raise BadInput(f"The clean-up failed: {error}. Run it again once that works.") from error
    listing = [{"kind": each.kind, "name": each.name, "bytes": each.bytes} for each in removed]
    print(json.dumps(listing))


async def _collect(settings: Settings, everything: bool, dry_run: bool) -> list[Removable]:
    # No image is fetched, so the archive, which may be out of reach, is not opened.
    async with open_backend(settings, open_store(str(settings.home)), "gc", nullcontext) as backend:
        cleaner, local = backend.cleaner, local_workers(settings.home)
        remove = list if dry_run else cleaner.remove
        owners = cleaner.owners() | local
        dead = [owner for owner, alive in owners.items() if not alive]
        removed = remove([each for owner in dead for each in cleaner.belongings(owner)])
        cap_bytes = 0 if everything else settings.cache_gb * 2**30
        removed += remove(cleaner.excess(cap_bytes, spare_recent=any(owners.values())))
        if everything and (downloads := settings.cache).exists() and not any(local.values()):
            size = sum(path.lstat().st_size for path in downloads.rglob("*"))
            delete = partial(shutil.rmtree, downloads)
            removed += remove([Removable("folder", str(downloads), delete, size)])
        return removed
