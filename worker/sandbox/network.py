"""A trial's network: its policy, its way to the proxy, and its way out under an allowlist."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence

from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.addresses import Destination
from sweepyard.worker.backend import NetworkNamespace, SandboxSpec
from sweepyard.worker.sandbox.egress import Connection, EgressProxy
from sweepyard.worker.sandbox.init import frames
from sweepyard.worker.sandbox.sandbox import Sandbox

PROXY_URL = f"http://127.0.0.1:{frames.PROXY_PORT}"


class SandboxNetwork:
    def __init__(self, namespace: NetworkNamespace, allow_hosts: Sequence[str]) -> None:
        self.id = namespace.id
        self.expected: list[SandboxSpec] = []
        self.allow_hosts = allow_hosts
        self.policy = Network()
        self.on_connection: Callable[[Connection], None] = lambda _: None
        self._namespace = namespace
        self._egress = EgressProxy(lambda connection: self.on_connection(connection))
        self._peers: list[str] = []
        self._relay: Sandbox | None = None
        self._relayed_proxy: Callable[[], asyncio.Protocol] | None = None

    @property
    def address(self) -> str:
        """Known once a sandbox has been opened on it."""
        return self._namespace.address

    def expect(self, spec: SandboxSpec) -> None:
        """Tells of a lasting sandbox before the first one opens, since a pod cannot grow."""
        self.expected.append(spec)

    async def set_policy(self, policy: Network) -> None:
        allowed = await self._namespace.enforce(policy.mode, self.allow_hosts, self._peers)
        hosts = (*policy.hosts, *self.allow_hosts) if policy.mode == "allowlist" else ()
        self._egress.allow([*map(Destination.parse, hosts)], allowed)
        self.policy = policy

    async def add_peers(self, addresses: Iterable[str], names: Mapping[str, str]) -> None:
        """Lets these other networks and this one reach each other, under any policy."""
        self._peers += addresses
        await self.set_policy(self.policy)
        await self._namespace.add_hosts(names)

    async def refusals(self) -> int:
        """How many packets the firewall has refused. Raises SandboxLost if the network died."""
        return await self._namespace.refusals()

    def check(self) -> None:
        """Without its network a sandbox runs on, cut off, and its agent would get the blame."""
        self._namespace.check()

    async def join(self, sandbox: Sandbox) -> None:
        """Sandboxes on one network share its ports, so one of them relays for all."""
        if not (self._relay and self._relay.alive):
            self._relay, self._relayed_proxy = sandbox, None
            await sandbox.link.call("open_egress")

    async def serve_proxy(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        """At PROXY_URL, for as long as the network lasts."""
        served = await self._namespace.serve_proxy(protocol)
        if not served and self._relay and not self._relayed_proxy:
            self._relayed_proxy = protocol
            await self._relay.link.call("open_proxy")

    def route(self, address: str) -> asyncio.Protocol:
        if address == frames.MODEL and self._relayed_proxy:
            return self._relayed_proxy()
        return self._egress.protocol(address)
