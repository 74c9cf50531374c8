"""Puts an image on this engine, doing each build and each choice of digest once for the fleet."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial

from sweepyard.orchestrator.archive.build_logs import BuildLogs
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import Image
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images.store import add_tag, find, load, pull, save, variant_digest
from sweepyard.worker.images import names
from sweepyard.worker.images.pins import Pins
from sweepyard.worker.once import Exclusive

_NO_VARIANT = re.compile(r"no matching manifest|no match for platform|no image found in")


class ImageCache:
    def __init__(self, engine: Engine, store: Store, exclusive: Exclusive, share: bool) -> None:
        """With `share`, images that no registry has go to other workers through the archive."""
        self._engine, self._api = engine, engine.api
        self._pins = Pins(store, exclusive, engine.platform)
        self._store, self._exclusive, self._share = store, exclusive, share
        self._other_platform = "linux/arm64" if engine.architecture == "amd64" else "linux/amd64"
        self.builds = BuildLogs(store)

    async def built(self, tag: str, build: Callable[[], Awaitable[None]]) -> Image:
        if image := await self.local(tag):
            return image
        if not await self._load(tag):
            async with self._exclusive(f"image:{tag}"):
                if not await self.local(tag) and not await self._load(tag):
                    await build()
                    await self._save(tag)
        return await self.present(tag)

    async def pinned(self, name: str, platform: str, sweep: str) -> Image:
        """The image that the name meant when this sweep first used it."""
        pin = await self._pins.get(name, platform, sweep, partial(self._choose, name, platform))
        if "@" in pin:
            return await self.current(pin, platform)
        if image := await self._keep(pin):
            return image
        raise Fault(
            Outcome.SETUP_ERROR,
            f"This sweep began with {name} as {pin}, which is gone and in no registry. "
            "Restore it, or start a new sweep.",
        )

    async def current(self, name: str, platform: str) -> Image:
        """As `docker run` would find it, or else for the processor that can be emulated."""
        image = await self.local(name)
        if not (image and _suits(image, platform)):
            try:
                image = await self._pull(name, platform)
            except Fault as fault:
                if platform or not _NO_VARIANT.search(str(fault)):
                    raise
                return await self.current(name, self._other_platform)
        if not _suits(image, platform):
            # The containerd store keeps all platforms under one name, and builds would mix them.
            variant = await asyncio.to_thread(variant_digest, self._engine, name, platform)
            image = await self._pull(f"{names.repository(name)}@{variant}", platform)
        if not _suits(image, platform):
            raise Fault(
                Outcome.SETUP_ERROR,
                f"This engine cannot build on {name} for {platform}. Update Docker to 28.1 or "
                "later, or name that platform's own digest.",
            )
        return image

    async def local(self, reference: str) -> Image | None:
        return await asyncio.to_thread(find, self._engine, reference)

    async def present(self, reference: str) -> Image:
        if image := await self.local(reference):
            return image
        raise Fault(Outcome.INFRA_ERROR, f"The image {reference} vanished from the engine.")

    async def tag(self, image_id: str, tag: str) -> None:
        await asyncio.to_thread(add_tag, self._api, image_id, tag)

    async def _choose(self, name: str, platform: str) -> str:
        """A registry's digest, or else the image's id."""
        image = await self.current(name, platform)
        digests = (
            each for each in image.digests if names.repository(each) == names.repository(name)
        )
        pin = image.reference if "@" in image.reference else next(digests, image.id)
        if pin == image.id:
            await self._keep(pin)
            await self._save(names.kept(pin))
        return pin

    async def _keep(self, image_id: str) -> Image | None:
        """Under a tag of ours, it stays when the user's own moves on to a new build."""
        tag = names.kept(image_id)
        if image := await self.local(tag):
            return image
        if await self.local(image_id):
            await self.tag(image_id, tag)
        else:
            await self._load(tag)
        return await self.local(tag)

    async def _pull(self, reference: str, platform: str) -> Image:
        await pull(self._api, reference, platform)
        image = await self.present(reference)
        await self.tag(image.id, names.pull_tag(reference, image.id))
        return await self.present(reference)

    async def _load(self, reference: str) -> bool:
        return self._share and await asyncio.to_thread(load, self._api, self._store, reference)

    async def _save(self, reference: str) -> None:
        if self._share:
            await asyncio.to_thread(save, self._api, self._store, reference)


def _suits(image: Image, platform: str) -> bool:
    return image.platform == platform if platform else bool(image.platform)
