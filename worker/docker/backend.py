"""Puts the Docker backend together from its parts."""

import asyncio
import os
import shutil
import uuid
from collections.abc import AsyncIterator
from contextlib import (
    AbstractAsyncContextManager,
    aclosing,
    asynccontextmanager,
)
from functools import partial
from pathlib import Path

from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.plan import slug
from sweepyard.orchestrator.units import MB
from sweepyard.worker.backend import (
    Backend,
    BundleCache,
    Cleaner,
    Container,
    Machine,
    NetworkNamespace,
    SandboxSpec,
)
from sweepyard.worker.docker.attach import attached
from sweepyard.worker.docker.bundles import BundleVolumes
from sweepyard.worker.docker.cleaner import DockerCleaner
from sweepyard.worker.docker.container import DockerContainer, container_config
from sweepyard.worker.docker.emulation import require_emulator
from sweepyard.worker.docker.engine import Engine, connect, owned, require_limits
from sweepyard.worker.docker.gpus import Gpus, installed_gpus
from sweepyard.worker.docker.images.cache import ImageCache
from sweepyard.worker.docker.images.resolver import BundledImages, EngineImages
from sweepyard.worker.docker.network_pool import NetworkPool
from sweepyard.worker.images.platforms import uname_architecture
from sweepyard.worker.images.resolver import TaskImages
from sweepyard.worker.once import Exclusive, Once
from sweepyard.worker.sandbox.indexes import trusted_certificates

_LEAST_FREE_MB = 256
_PROBE_SECONDS = 20
_EMULATOR_TRUSTED_SECONDS = 600


@asynccontextmanager
async def open_docker(
    settings: Settings, store: Store, owner: str, exclusive: Exclusive
) -> AsyncIterator[Backend]:
    engine = await asyncio.to_thread(connect, owner)
    backend = DockerBackend(engine, settings, store, exclusive)
    async with aclosing(backend.networks):
        yield backend


class DockerBackend:
    def __init__(
        self, engine: Engine, settings: Settings, store: Store, exclusive: Exclusive
    ) -> None:
        self.engine, self.owner, self._home = engine, engine.owner, settings.home
        info, root = engine.info, Path(engine.info["DockerRootDir"])
        self.machine = Machine(
            cores=info["NCPU"],
            memory_mb=info["MemTotal"] // MB,
            arch=uname_architecture(engine.platform),
            gpus=installed_gpus(),
            disk=root if os.path.isdir(root) else settings.home,
        )
        self._gpus = Gpus(len(self.machine.gpus))
        self._emulators = Once(keep_seconds=_EMULATOR_TRUSTED_SECONDS)
        cache = ImageCache(engine, store, exclusive, share=settings.redis_url is not None)
        self.builds = cache.builds
        self.bundled = BundledImages(engine, cache)
        self.networks = NetworkPool(engine, self.bundled, settings.redis_url)
        confine = partial(self.networks.for_build, settings.sandbox)
        certificates = trusted_certificates()
        images = TaskImages(EngineImages(engine, cache, self.bundled, confine, certificates))
        self.image, self.base_image = images.get, images.base
        self.bundles: BundleCache = BundleVolumes(engine, self.bundled)
        self.cleaner: Cleaner = DockerCleaner(engine)

    def prepare(self) -> None:
        require_limits(self.engine.info)
        self.networks.warm_up()

    async def problem(self) -> str | None:
        for folder in (self.machine.disk, self._home):
            if (free := shutil.disk_usage(folder).free // MB) < _LEAST_FREE_MB:
                return f"The disk that holds {folder} has only {free} MB free."
        try:
            # On a new connection: an engine that is shutting down still answers on old ones.
            probe = await asyncio.wait_for(asyncio.to_thread(connect, "probe"), _PROBE_SECONDS)
        except TimeoutError:
            return f"Docker has not answered for {_PROBE_SECONDS} s."
        except BadInput as error:
            return str(error)
        probe.api.close()
        return None

    def waiting(self) -> tuple[str, ...]:
        return ()

    def volume(self) -> AbstractAsyncContextManager[str]:
        api, name = self.engine.api, f"sweepyard-scratch-{uuid.uuid4().hex}"
        return owned(
            lambda: api.create_volume(name, labels=self.engine.labels)["Name"], api.remove_volume
        )

    def network(self) -> AbstractAsyncContextManager[NetworkNamespace]:
        return self.networks.lend()

    @asynccontextmanager
    async def start(self, spec: SandboxSpec, network: str) -> AsyncIterator[Container]:
        if (image := spec.image).emulated:
            await self._emulators.get(image.id, partial(require_emulator, self.engine, image))
        with self._gpus.lend(spec.limits.gpus) as gpus:
            config = container_config(spec, network, self.networks.tools_volume, gpus)
            if spec.name:
                config["Name"] = f"sweepyard-{slug(spec.name, 200)}-{uuid.uuid4().hex[:8]}"
            async with attached(self.engine, config) as stream:
                yield DockerContainer(self.engine, spec, stream)
