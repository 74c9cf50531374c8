"""A running pod: its sidecar, and the sandboxes that it was made with or that join it later."""

import asyncio
import hashlib
import secrets
import signal
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import SandboxLost, SandboxSpec
from sweepyard.worker.kubernetes import states
from sweepyard.worker.kubernetes.api import Api, ApiError, Json
from sweepyard.worker.kubernetes.manifests import SIDECAR, Manifests, Member
from sweepyard.worker.kubernetes.pods import Pods
from sweepyard.worker.kubernetes.sidecar.main import PORT
from sweepyard.worker.kubernetes.tunnel import Requests, Tunnel

_CONNECT_TRIES = 5
_STOP_SECONDS = 10
_REPORT_SECONDS = 60


@dataclass(frozen=True)
class Cluster:
    api: Api
    pods: Pods
    manifests: Manifests


class Pod:
    sidecar: Requests
    name: str
    addresses: list[str]
    node_address: str
    resolvers: list[str]
    sources: str
    """The digest of the code in its image."""

    def __init__(self, cluster: Cluster, specs: Sequence[SandboxSpec], bundles: list[str]) -> None:
        self._cluster, self._bundles = cluster, bundles
        self._unclaimed = [Member(spec) for spec in specs]
        self._secret = secrets.token_hex(32)
        self._one_joining = asyncio.Lock()

    @asynccontextmanager
    async def running(self, image: str, *, first: bool) -> AsyncIterator[None]:
        """`image` is the sidecar's. Whoever reads the pod's spec sees only the secret's digest."""
        cluster, digest = self._cluster, hashlib.sha256(self._secret.encode()).hexdigest()
        manifest = cluster.manifests.pod(self._unclaimed, image, self._bundles, digest)

        def up(pod: Json) -> Json | None:
            states.require_startable(pod, SIDECAR)
            started = "running" in states.container_state(pod, SIDECAR)
            return pod["status"] if started and pod["status"].get("podIPs") else None

        async with cluster.pods.pod(manifest, first=first) as self.name:
            status = await cluster.pods.until(self.name, up)
            self.addresses = [each["ip"] for each in status["podIPs"]]
            self.node_address = status["hostIP"]
            await self._connect()
            with closing(self.sidecar.tunnel):
                yield

    @asynccontextmanager
    async def sandbox(self, spec: SandboxSpec) -> AsyncIterator["PodContainer"]:
        member = next((each for each in self._unclaimed if each.spec == spec), None)
        if made_with_the_pod := member is not None and not spec.snapshot_of:
            self._unclaimed.remove(member)
        async with self._started(member if made_with_the_pod else None, spec) as name:
            if spec.snapshot_of:
                await self.sidecar.ask("mirror", source=spec.snapshot_of, target=name)
            await self._seed_volumes(spec)
            link = await self._tunnel("link", name)
            self.sidecar.tunnel.lost.add_done_callback(lambda _: link.close())
            with closing(link):
                yield PodContainer(self, spec, name, link)

    @asynccontextmanager
    async def copy_of(self, container: "PodContainer") -> AsyncIterator[str]:
        """A container that only holds the files. A pod has no other way to keep them."""
        spec, name = container.spec, container.name
        if container.stream.lost.done():
            await self.sidecar.ask("free_shared_memory")
        async with AsyncExitStack() as kept:
            await self.sidecar.ask("signal", name=name, number=signal.SIGSTOP)
            try:
                copy = await kept.enter_async_context(self._started(None, spec))
                await self.sidecar.ask("mirror", source=name, target=copy)
            finally:
                await self.sidecar.ask("signal", name=name, number=signal.SIGCONT)
            yield copy

    async def pack(self, volume: str, file: IO[bytes]) -> None:
        """As a tar file of one folder, which has the volume's name."""
        with closing(await self._tunnel("pack", volume)) as tunnel:
            tunnel.on_data = file.write
            lost = await asyncio.shield(tunnel.lost)
        file.seek(max(file.tell() - 1, 0))
        if file.tell() % 512 or file.read() != b"+":
            raise lost

    async def died_of_memory(self, name: str) -> bool:
        def ended(pod: Json) -> Json | None:
            states.require_unharmed(pod)
            state = states.container_state(pod, name)
            return state if "terminated" in state else None

        with suppress(SandboxLost, TimeoutError):
            await self.sidecar.ask("alive")
            async with asyncio.timeout(_REPORT_SECONDS):
                return states.killed_for_memory(await self._cluster.pods.until(self.name, ended))
        return False

    @asynccontextmanager
    async def _started(
        self, member: Member | None, spec: SandboxSpec, folders: Sequence[str] = ()
    ) -> AsyncIterator[str]:
        """Without a member, one joins as an ephemeral container, within the pod's limits."""
        joining = member is None
        member = member or Member(spec, folders)
        try:
            await (self._join(member) if joining else self._await_init(member.name))
            yield member.name
        finally:
            with suppress(SandboxLost, TimeoutError):
                await asyncio.wait_for(self.sidecar.ask("stop", name=member.name), _STOP_SECONDS)

    async def _join(self, member: Member) -> None:
        cluster = self._cluster
        body = {"ephemeralContainers": [cluster.manifests.container(member, self._bundles)]}
        async with self._one_joining:
            await self.sidecar.ask("keep_hosts")
            try:
                await cluster.api.ask(
                    "PATCH", f"pods/{self.name}/ephemeralcontainers", {"spec": body}
                )
            except ApiError as error:
                raise SandboxLost(f"No container can join the pod: {error}") from error
            await self._await_init(member.name)
            await self.sidecar.ask("restore_hosts")

    async def _await_init(self, name: str) -> None:
        failed: Awaitable[None] = self._cluster.pods.until(
            self.name, lambda pod: states.require_startable(pod, name)
        )
        if problem := await _first(self.sidecar.ask("await_init", name=name), failed):
            raise Fault(Outcome.SETUP_ERROR, problem)

    async def _seed_volumes(self, spec: SandboxSpec) -> None:
        """A mount hides what the image has there, so a container without it is copied from."""
        volumes = {
            path: each.name
            for path, each in spec.volumes.items()
            if each.from_image and not spec.snapshot_of
        }
        if volumes and await self.sidecar.ask("any_empty", volumes=[*volumes.values()]):
            bare = SandboxSpec(spec.image, spec.limits, workdir="/")
            async with self._started(None, bare, [*volumes]) as source:
                await self.sidecar.ask("seed", source=source, volumes=volumes)

    async def _connect(self) -> None:
        """The sidecar may be running, and not yet listening."""
        for tries_left in reversed(range(_CONNECT_TRIES)):
            self.sidecar = Requests(await self._tunnel("requests", "-"))
            try:
                about = await self.sidecar.ask("describe")
                self.resolvers, self.sources = about["resolvers"], about["sources"]
                return
            except BaseException as error:
                self.sidecar.tunnel.close()
                if not (tries_left and isinstance(error, SandboxLost)):
                    raise
            await asyncio.sleep(1)

    async def _tunnel(self, purpose: str, subject: str) -> Tunnel:
        try:
            socket = await self._cluster.api.forward(self.name, PORT)
        except ApiError as error:
            raise SandboxLost(f"Cannot connect to the pod {self.name}. {error}") from error
        return Tunnel(socket, f"{self._secret} {purpose} {subject}")


@dataclass(frozen=True)
class PodContainer:
    pod: Pod
    spec: SandboxSpec
    name: str
    stream: Tunnel

    async def written_bytes(self) -> int:
        return int(await self.pod.sidecar.ask("written_bytes", name=self.name))

    async def died_of_memory(self) -> bool:
        return await self.pod.died_of_memory(self.name)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[SandboxSpec]:
        async with self.pod.copy_of(self) as copy:
            yield replace(self.spec, snapshot_of=copy)


async def _first(*jobs: Awaitable[Any]) -> Any:
    """The result of whichever ends first."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
