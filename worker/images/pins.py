"""What an image's name means in a sweep, settled once for all workers."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.store import Store
from sweepyard.worker.images import names
from sweepyard.worker.images.platforms import processor
from sweepyard.worker.once import Exclusive


@dataclass(frozen=True)
class Pins:
    store: Store
    exclusive: Exclusive
    machine: str
    """The worker's own platform."""

    async def get(
        self, name: str, platform: str, sweep: str, choose: Callable[[], Awaitable[str]]
    ) -> str:
        """The first worker to ask chooses: a registry's digest, or else the image's id."""
        identity = f"{names.canonical(name)} {platform} {processor(self.machine)}"
        key = layout.image_pin(sweep, hashlib.sha256(identity.encode()).hexdigest()[:32])
        if pin := await self._read(key):
            return pin
        async with self.exclusive(key):
            if pin := await self._read(key):
                return pin
            pin = await choose()
            await asyncio.to_thread(self.store.create, key, pin.encode())
            return await self._read(key) or pin

    async def _read(self, key: str) -> str | None:
        with suppress(FileNotFoundError):
            return (await asyncio.to_thread(self.store.read, key)).decode()
        return None
