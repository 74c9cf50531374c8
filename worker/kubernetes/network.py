"""A network as a pod, which lasts from the start of its first sandbox to the end of its last."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from ipaddress import ip_network

from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.addresses import AddressFilter, Destination, Range
from sweepyard.worker.backend import SandboxSpec
from sweepyard.worker.kubernetes.pod import Pod
from sweepyard.worker.kubernetes.tunnel import SidecarFailed
from sweepyard.worker.sandbox import firewall
from sweepyard.worker.sandbox.host_addresses import HostAddresses

OpenPod = Callable[[Sequence[SandboxSpec]], AbstractAsyncContextManager[Pod]]


class NoFirewall(OSError):
    """The pod's kernel or runtime does not take the rules."""


class PodNetwork:
    def __init__(
        self,
        open_pod: OpenPod,
        host: HostAddresses,
        closed: Sequence[Range],
        require: Callable[[NetworkMode], None],
    ) -> None:
        """`require` raises for a mode that this cluster cannot enforce."""
        self.id = secrets.token_hex(8)
        self.pod: Pod | None = None
        self._open_pod, self._host, self._closed, self._require = open_pod, host, closed, require
        self._policy: tuple[NetworkMode, AddressFilter, tuple[str, ...]]
        self._policy = "none", AddressFilter(), ()
        self._rules = ""
        self._refusals = self._sandboxes = 0
        self._life, self._turn = AsyncExitStack(), asyncio.Lock()

    @property
    def address(self) -> str:
        assert self.pod
        return self.pod.addresses[0]

    @asynccontextmanager
    async def holding(self, spec: SandboxSpec) -> AsyncIterator[Pod]:
        """The rules are in place before the worker can ask anything of an init."""
        self._sandboxes += 1
        try:
            async with self._turn:
                if not self.pod:
                    specs = [*([] if spec in spec.companions else [spec]), *spec.companions]
                    self.pod = await self._life.enter_async_context(self._open_pod(specs))
                await self._load()
            yield self.pod
        finally:
            self._sandboxes -= 1
            if not self._sandboxes:
                self.pod, self._rules = None, ""
                await self._life.pop_all().aclose()

    async def enforce(
        self, mode: NetworkMode, allow_hosts: Sequence[str], peers: Sequence[str]
    ) -> AddressFilter:
        self._require(mode)
        allowed = AddressFilter()
        if mode != "none":
            opened = tuple(map(Destination.parse, allow_hosts))
            allowed = await self._host.filter(self._closed, opened)
        self._policy = mode, allowed, tuple(peers)
        async with self._turn:
            await self._load()
        return allowed

    async def add_hosts(self, addresses: Mapping[str, str]) -> None:
        assert self.pod
        lines = "".join(f"{address} {name}\n" for name, address in addresses.items())
        await self.pod.sidecar.ask("add_hosts", lines=lines)

    async def refusals(self) -> int:
        if self.pod and self._rules:
            counter = await self.pod.sidecar.ask("nft", script=firewall.TAKE_COUNT)
            self._refusals += firewall.count_in(counter)
        return self._refusals

    def check(self) -> None:
        if self.pod and (lost := self.pod.sidecar.tunnel.lost).done():
            raise lost.result()

    async def serve_proxy(self, protocol: Callable[[], asyncio.Protocol]) -> bool:
        return False

    async def _load(self) -> None:
        if not (pod := self.pod):
            return
        mode, allowed, peers = self._policy
        own = (ip_network(each) for each in (pod.node_address, *pod.addresses))
        public = (each for each in own if allowed.allows(each[0], 0))
        allowed = AddressFilter((*allowed.closed, *public), allowed.opened)
        rules = firewall.ruleset(mode, allowed, tuple(pod.resolvers), peers)
        if rules != self._rules:
            await self.refusals()  # new rules count from nothing
            try:
                await pod.sidecar.ask("nft", script=rules)
            except SidecarFailed as error:
                raise NoFirewall(f"a pod's firewall does not take its rules. {error}") from error
            self._rules = rules
