"""Warm networks. Making a network is half of what a container costs, so they are reused."""

import asyncio
import hashlib
import os
import socket
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from docker.errors import DockerException

from sweepyard.orchestrator.settings import SandboxSettings
from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.docker.attach import attached
from sweepyard.worker.docker.engine import OURS, Engine
from sweepyard.worker.docker.images.confinement import Confinement
from sweepyard.worker.docker.images.resolver import BundledImages
from sweepyard.worker.docker.network import INIT_SOURCES, NetworkContainer, Shell, open_network
from sweepyard.worker.sandbox.host_addresses import HostAddresses

_MAX_IDLE = 32


class NetworkPool:
    def __init__(self, engine: Engine, images: BundledImages, redis_url: str | None) -> None:
        self.tools_volume = ""
        """Holds init, once a network has been lent."""
        self._engine, self._images = engine, images
        self._host = HostAddresses([redis_url, os.getenv("DOCKER_HOST")], self.engine_addresses)
        self._warming: asyncio.Task[None] | None = None
        self._idle: deque[NetworkContainer] = deque()
        self._closers: dict[NetworkContainer, AsyncExitStack] = {}

    def warm_up(self) -> None:
        """Starts the first network while the first trial is still on its way."""

        async def start() -> None:
            with suppress(Fault, SandboxLost, DockerException, OSError):  # a trial will report it
                network = await self._take()
                await network.enforce("public", (), ())
                self._idle.append(network)

        self._warming = asyncio.create_task(start())

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[NetworkContainer]:
        """The pool grows as needed."""
        if self._warming and not self._warming.done():
            await asyncio.wait([self._warming])
        network = await self._take()
        try:
            yield network
        finally:
            await asyncio.shield(self._give_back(network))

    @asynccontextmanager
    async def for_build(
        self, ceilings: SandboxSettings, allow_hosts: Sequence[str]
    ) -> AsyncIterator[Confinement]:
        async with self.lend() as network:
            await network.confine_build(allow_hosts)
            yield Confinement(network.id, network.resolvers, network.free_bytes, ceilings)

    async def aclose(self) -> None:
        if self._warming:
            self._warming.cancel()
            await asyncio.wait([self._warming])
        await asyncio.gather(*map(self._discard, list(self._closers)), return_exceptions=True)

    async def _take(self) -> NetworkContainer:
        while self._idle:
            network = self._idle.pop()
            if not network.shell.stream.lost.done():
                return network
            await self._discard(network)
        api, image = self._engine.api, await self._images.get("tools")
        sources = b"".join(Path(source.path).read_bytes() for source in INIT_SOURCES)
        tools = f"sweepyard-tools-{hashlib.sha256(image.id.encode() + sources).hexdigest()[:32]}"
        await asyncio.to_thread(api.create_volume, tools, labels={OURS: "1"})
        closer, self.tools_volume = AsyncExitStack(), tools
        opening = open_network(self._engine, self._host, image.id, tools)
        network = await closer.enter_async_context(opening)
        self._closers[network] = closer
        return network

    async def _give_back(self, network: NetworkContainer) -> None:
        if len(self._idle) < _MAX_IDLE and await network.clean():
            self._idle.append(network)
        else:
            await self._discard(network)

    async def _discard(self, network: NetworkContainer) -> None:
        with suppress(DockerException, OSError):  # with the engine down, it is reaped later
            await self._closers.pop(network).aclose()

    async def engine_addresses(self) -> list[str]:
        """Where the engine's machine is not the worker's, as for a worker in a container."""
        if socket.gethostname() == self._engine.info["Name"]:
            return []
        image = await self._images.get("tools")
        on_host = {"NetworkMode": "host", "UsernsMode": "host", "CapDrop": ["ALL"]}
        config = {"Image": image.id, "Entrypoint": ["sh"], "HostConfig": on_host}
        async with attached(self._engine, config) as stream:
            return (await Shell(stream).ask("subnets")).split()
