"""Puts an image on this engine, doing each build and each choice of digest once for the fleet."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress

import docker

from orchestrator.archive import layout
from orchestrator.archive.store import Store
from orchestrator.spec.outcome import Fault, Outcome
from worker.images import names, registry, shelf
from worker.images.image import Image, find

Exclusive = Callable[[str], AbstractAsyncContextManager[object]]

PULLED = "sweepyard-pulled"
"""A second name for each image that we fetched, which makes it ours to evict."""


class Stock:
    def __init__(
        self, api: docker.APIClient, store: Store, exclusive: Exclusive, share: bool
    ) -> None:
        self._api, self._store, self._exclusive, self._share = api, store, exclusive, share

    async def built(self, tag: str, build: Callable[[], Awaitable[None]]) -> Image:
        if image := await self.local(tag):
            return image
        if not await self._load(tag):
            async with self._exclusive(f"image:{tag}"):
                if not await self.local(tag) and not await self._load(tag):
                    await build()
                    await self._save(tag)
        return await self._present(tag)

    async def pinned(self, name: str, platform: str, sweep: str) -> Image:
        """The image that the name meant when this sweep first used it."""
        identity = hashlib.sha256(f"{names.canonical(name)} {platform}".encode()).hexdigest()
        key = layout.image_pin(sweep, identity[:32])
        pin = await self._read(key)
        if pin is None:
            async with self._exclusive(key):
                pin = await self._read(key) or await self._pin(key, name, platform)
        if not await self.local(pin, platform):
            if not pin.startswith("sha256:"):
                await self._pull(pin, platform)
            elif await self._load(pin):
                await self._adopt(pin)
            else:
                raise Fault(
                    Outcome.SETUP_ERROR,
                    f"This sweep began with {name} as {pin}, which is gone and in no registry. "
                    "Restore it, or start a new sweep.",
                )
        return await self._present(pin)

    async def current(self, name: str, platform: str) -> Image:
        """As `docker run` would find it, under a reference that cannot change its meaning."""
        image = await self.local(name, platform) or await self._pull(name, platform)
        digests = (
            each for each in image.digests if names.repository(each) == names.repository(name)
        )
        return await self._present(name if "@" in name else next(digests, image.id))

    async def local(self, reference: str, platform: str = "") -> Image | None:
        image = await asyncio.to_thread(find, self._api, reference)
        return image if image and (not platform or platform.startswith(image.platform)) else None

    async def _pin(self, key: str, name: str, platform: str) -> str:
        image = await self.current(name, platform)
        if image.reference == image.id:
            await self._save(image.id)  # No registry has it.
        await asyncio.to_thread(self._store.create, key, image.reference.encode())
        return await self._read(key) or image.reference

    async def _read(self, key: str) -> str | None:
        with suppress(FileNotFoundError):
            return (await asyncio.to_thread(self._store.read, key)).decode()
        return None

    async def _pull(self, reference: str, platform: str) -> Image:
        await registry.pull(self._api, reference, platform)
        return await self._adopt(reference)

    async def _adopt(self, reference: str) -> Image:
        image = await self._present(reference)
        await asyncio.to_thread(self._api.tag, image.id, PULLED, image.id[-32:])
        return image

    async def _load(self, reference: str) -> bool:
        return self._share and await asyncio.to_thread(
            shelf.load, self._api, self._store, reference
        )

    async def _save(self, reference: str) -> None:
        if self._share:
            await asyncio.to_thread(shelf.save, self._api, self._store, reference)

    async def _present(self, reference: str) -> Image:
        if image := await self.local(reference):
            return image
        raise Fault(Outcome.INFRA_ERROR, f"The image {reference} vanished from the engine.")
