"""Opens networks and sandboxes on a backend."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace

from sweepyard.orchestrator.settings import SandboxSettings
from sweepyard.orchestrator.spec.task import Network, Resources
from sweepyard.worker.backend import Backend, ResourceLimits, SandboxSpec
from sweepyard.worker.sandbox.link import Link
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.sandbox import Sandbox
from sweepyard.worker.sandbox.usage import disk_limit


class Sandboxes:
    def __init__(self, backend: Backend, settings: SandboxSettings) -> None:
        self._backend, self.settings = backend, settings

    def limits(self, resources: Resources = Resources(), extra_mb: int = 0) -> ResourceLimits:  # noqa: B008
        """What a task declares, and the worker's defaults for the rest."""
        return ResourceLimits(
            cpus=min(resources.cpus or self.settings.cpus, self._backend.machine.cores),
            memory_mb=(resources.memory_mb or self.settings.memory_mb) + extra_mb,
            storage_mb=resources.storage_mb or self.settings.storage_mb,
            processes=self.settings.processes,
            gpus=resources.gpus,
            reserves_memory=bool(resources.memory_mb),
        )

    @asynccontextmanager
    async def network(
        self, policy: Network, allow_hosts: Sequence[str] = ()
    ) -> AsyncIterator[SandboxNetwork]:
        """`allow_hosts` are private hosts that the user allows."""
        async with self._backend.network() as namespace:
            network = SandboxNetwork(namespace, allow_hosts)
            await network.set_policy(policy)
            yield network

    @asynccontextmanager
    async def open(self, network: SandboxNetwork, spec: SandboxSpec) -> AsyncIterator[Sandbox]:
        """Runs init alone: the image's ENTRYPOINT is for the caller to spawn."""
        starting = self._backend.start(replace(spec, companions=network.expected), network.id)
        async with starting as container:
            # Not from before the start, during which a node may have pulled the image.
            link, started_at = Link(container.stream, network.route), time.monotonic()
            sandbox = Sandbox(container, spec, link, started_at)
            await network.join(sandbox)
            async with disk_limit(sandbox):
                yield sandbox

    def snapshot(self, sandbox: Sandbox) -> AbstractAsyncContextManager[SandboxSpec]:
        """For sandboxes with this one's files as they are now, its volumes, and no process."""
        return sandbox.container.snapshot()

    def volume(self) -> AbstractAsyncContextManager[str]:
        """An empty volume's name, for as long as the context lasts."""
        return self._backend.volume()
