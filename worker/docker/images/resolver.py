"""The images on this engine: Sweepyard's own, and those of tasks."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial

import structlog

from sweepyard.worker.backend import Image
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images import builder, volumes
from sweepyard.worker.docker.images.cache import ImageCache
from sweepyard.worker.docker.images.confinement import Confinement
from sweepyard.worker.docker.images.trust import CertificateLayer
from sweepyard.worker.images import names
from sweepyard.worker.images.lowering import Parents
from sweepyard.worker.images.platforms import processor
from sweepyard.worker.images.resolver import KEPT_SECONDS, ImageBuild, bundled_build, bundled_tag
from sweepyard.worker.once import Once
from sweepyard.worker.sandbox.indexes import Certificates

Confine = Callable[[Sequence[str]], AbstractAsyncContextManager[Confinement]]
"""Lends a task's build its network, given the private hosts that the user allows."""

_LOCAL_DEBIAN = "sweepyard-debian:bookworm"

_log = structlog.get_logger()


class BundledImages:
    """Sweepyard's own, each from images/NAME. They are built on the engine's default network."""

    def __init__(self, engine: Engine, cache: ImageCache) -> None:
        self._engine, self._cache = engine, cache
        self._once = Once(keep_seconds=KEPT_SECONDS, keep_fault_seconds=KEPT_SECONDS)

    async def get(self, name: str, platform: str = "") -> Image:
        key = name, platform or self._engine.platform
        return _used(self._engine, await self._once.get(key, partial(self._obtain, *key)))

    async def _obtain(self, name: str, platform: str) -> Image:
        native = platform == self._engine.platform
        stand_in = _LOCAL_DEBIAN if native else f"{_LOCAL_DEBIAN}-{processor(platform)}"
        args = {"DEBIAN": stand_in} if await self._cache.local(stand_in) else {}

        async def build() -> None:
            parents = Parents(lambda debian, _: self._debian(debian, platform))
            planned = await bundled_build(name, platform, args, parents)
            await _build(self._engine, self._cache, planned)

        image = await self._cache.built(bundled_tag(name, platform, args), build)
        if native:  # So that a task's author can `docker run sweepyard-base`.
            await self._cache.tag(image.id, f"sweepyard-{name}:latest")
        return image

    async def _debian(self, name: str, platform: str) -> Image:
        """A pull for another platform moves the name, which tasks and the user also build on."""
        earlier, image = await self._cache.local(name), await self._cache.current(name, platform)
        if earlier and earlier.id != image.id:
            await self._cache.tag(earlier.id, name)
            image = replace(image, reference=image.id)
        return replace(image, emulated=platform != self._engine.platform)


class EngineImages:
    """The `ImageStore` of the Docker backend."""

    def __init__(
        self,
        engine: Engine,
        cache: ImageCache,
        bundled: BundledImages,
        confine: Confine,
        certificates: Certificates,
    ) -> None:
        self.platform = engine.platform
        self._engine, self._cache, self._bundled, self._confine = engine, cache, bundled, confine
        self._certificates = CertificateLayer(engine, certificates)
        self._once = Once()

    async def base(self, platform: str) -> Image:
        return await self._bundled.get("base", platform)

    async def pinned(self, name: str, platform: str, sweep: str) -> Image:
        return _used(self._engine, await self._cache.pinned(name, platform, sweep))

    async def built(self, build: ImageBuild) -> Image:
        async def confined() -> None:
            async with self._confine(build.allow_hosts) as confinement:
                await _build(self._engine, self._cache, build, confinement)

        return _used(self._engine, await self._cache.built(build.tag, confined))

    async def trusting(self, image: Image) -> Image:
        return _used(self._engine, await self._certificates.added_to(image))

    async def without_volumes(self, image: Image) -> Image:
        tag = names.derived(image, "no volumes")

        async def copy() -> Image:
            if not await self._cache.local(tag):
                await asyncio.to_thread(volumes.copy_without, self._engine, image.id, tag)
            return await self._cache.present(tag)

        return _used(self._engine, await self._once.get(tag, copy))


def _used(engine: Engine, image: Image) -> Image:
    engine.last_used[image.id] = time.time()
    return image


async def _build(
    engine: Engine, cache: ImageCache, build: ImageBuild, confinement: Confinement | None = None
) -> None:
    async with cache.builds.open(build.subject, build.tag.partition(":")[2], build.secrets) as log:
        _log.info("image.building", image=build.tag)
        await builder.build(engine, build, confinement, log)
        _log.info("image.built", image=build.tag)
