"""Gets each bundle once: from the backend's cache, else from the archive, else by building it."""

import asyncio
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.store import ArchiveUnavailable, Store
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.harness import Harness, Recipe
from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.worker.backend import BUNDLE_MOUNT, Backend, CachedBundle, Volume
from sweepyard.worker.bundles.build import Builder
from sweepyard.worker.bundles.inputs import CODE_MOUNT, BuildInputs
from sweepyard.worker.bundles.layers import Layers, split_build
from sweepyard.worker.bundles.sources import fetch_packed
from sweepyard.worker.images.platforms import uname_architecture
from sweepyard.worker.once import Exclusive, Once
from sweepyard.worker.sandbox.sandboxes import Sandboxes

# Long enough for the trials queued behind a broken recipe to fail without a build each.
_FAILURE_STANDS_SECONDS = 30

log = structlog.get_logger()


@dataclass(frozen=True)
class Bundle:
    volume: str
    digest: str
    version: str | None
    code_volume: str | None = None
    """The harness's own code, where that was built apart from its dependencies."""

    @property
    def mounts(self) -> dict[str, Volume]:
        volumes = {BUNDLE_MOUNT: self.volume, CODE_MOUNT: self.code_volume}
        return {path: Volume(name, read_only=True) for path, name in volumes.items() if name}


class Bundles:
    def __init__(
        self,
        backend: Backend,
        sandboxes: Sandboxes,
        store: Store,
        settings: Settings,
        exclusive: Exclusive,
    ) -> None:
        self._backend, self._cache, self._store = backend, backend.bundles, store
        self._home, self._exclusive = settings.home, exclusive
        self._builder = Builder(sandboxes, store, settings)
        self._once = Once(keep_fault_seconds=_FAILURE_STANDS_SECONDS)
        self._settings = settings
        self._layers: dict[str, Layers | None] = {}
        self._uploads: set[asyncio.Task[None]] = set()

    async def get(self, recipe: Recipe, platform: str = "") -> Bundle:
        """For images of that platform, by default the backend's own. Raises Fault."""
        whole = BuildInputs.of(recipe, uname_architecture(platform or self._backend.machine.arch))
        return await self._once.get(("bundle", whole.key), partial(self._bundle, recipe, whole))

    async def folders_of(self, harness: Harness) -> dict[str, Path]:
        """The sweep's skills and its MCP servers' files, by their paths under the home."""
        return {path: await self._folder(digest) for path, digest in harness.folders.items()}

    async def _folder(self, digest: str) -> Path:
        return await asyncio.to_thread(fetch_packed, self._store, digest, self._settings)

    async def close(self) -> None:
        """Finishes sharing what was built."""
        await asyncio.gather(*self._uploads, return_exceptions=True)

    async def _bundle(self, recipe: Recipe, whole: BuildInputs) -> Bundle:
        key, version = whole.key, recipe.source.pin
        if key not in self._layers:
            self._layers[key] = await self._split(recipe, whole)
        if layers := self._layers[key]:
            try:
                obtain = partial(self._obtain, layers.dependencies, recipe.name)
                under = await self._once.get(layers.dependencies.key, obtain)
                only_code = whole.only_code(layers.commands, under.digest)
                code = await self._obtain(only_code, recipe.name, under.volume)
                return Bundle(under.volume, code.digest, version, code.volume)
            except Fault as fault:
                if fault.outcome.tried_again(transient=fault.transient):
                    raise
                # The split may be to blame, so the recipe as it was written decides.
                log.info("bundle.split_failed", harness=recipe.name, key=key)
                self._layers[key] = None
        cached = await self._obtain(whole, recipe.name)
        return Bundle(cached.volume, cached.digest, version)

    async def _split(self, recipe: Recipe, whole: BuildInputs) -> Layers | None:
        """None too if the whole has been built, so that a sweep keeps the bundle it began with."""
        digest, key = recipe.source.folder_digest, whole.key
        if not digest or recipe.runtime == "shell" or await self._cache.find(key):
            return None
        if await asyncio.to_thread(self._store.exists, layout.bundle(key)):
            return None
        folder = await self._folder(digest)
        return await asyncio.to_thread(split_build, recipe, folder, whole.architecture)

    async def _obtain(
        self, inputs: BuildInputs, name: str, under: str | None = None
    ) -> CachedBundle:
        key = inputs.key
        if cached := await self._cache.find(key):
            return cached
        image = await self._backend.base_image(inputs.architecture)
        async with AsyncExitStack() as lock:
            await lock.enter_async_context(self._exclusive(f"bundle:{key}"))
            # Another worker may have made it while this one waited for the lock.
            if cached := await self._cache.find(key) or await self._restore(key):
                return cached
            started = time.monotonic()
            log.info("bundle.building", harness=name, key=key)
            async with self._backend.builds.open(name, key) as output:
                build = partial(self._builder.build, inputs, image, output, under)
                built = await self._cache.add(key, build)
            seconds = round(time.monotonic() - started)
            log.info("bundle.built", harness=name, key=key, seconds=seconds)
            # An archive inside the home serves this machine alone, which has the volume.
            if not Path(self._store.address).is_relative_to(self._home):
                upload = asyncio.create_task(self._share(key, built.volume, lock.pop_all()))
                self._uploads.add(upload)
                upload.add_done_callback(self._uploads.discard)
            return built

    async def _restore(self, key: str) -> CachedBundle | None:
        try:
            with await asyncio.to_thread(self._store.open, layout.bundle(key)) as packed:
                restored = await self._cache.add(key, partial(self._cache.unpack, file=packed))
        except FileNotFoundError:
            return None
        except ValueError as error:
            log.warning("bundle.damaged", key=key, error=str(error))
            return None
        log.info("bundle.restored", key=key)
        return restored

    async def _share(self, key: str, volume: str, lock: AsyncExitStack) -> None:
        """Trials here start meanwhile. The lock keeps other workers waiting, and from building."""
        async with lock:
            try:
                with tempfile.NamedTemporaryFile(dir=self._home) as packed:
                    await self._cache.pack(volume, packed)
                    packed.flush()
                    path = Path(packed.name)
                    await asyncio.to_thread(self._store.upload, layout.bundle(key), path)
            except (ArchiveUnavailable, OSError) as error:
                log.warning("bundle.not_shared", key=key, error=str(error))
