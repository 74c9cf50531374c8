"""One trial's use of a warm network."""

import asyncio
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from ipaddress import ip_network

from orchestrator.spec.task import Network
from worker.sandbox import firewall
from worker.sandbox.attach import SandboxLost
from worker.sandbox.gate import Connection, Gate
from worker.sandbox.holder import Holder
from worker.sandbox.init import frames
from worker.sandbox.reach import Destination, Reach
from worker.sandbox.sandbox import Sandbox
from worker.sandbox.surroundings import Surroundings

PROXY_URL = f"http://127.0.0.1:{frames.PROXY_PORT}"


class Slot:
    def __init__(self, holder: Holder, surroundings: Surroundings, opened: Sequence[str]) -> None:
        self.container = holder.container
        self.address = holder.address
        self.network = Network()
        self.model_server: Callable[[], asyncio.Protocol] = _HangUp
        """Serves PROXY_URL."""
        self.on_connection: Callable[[Connection], None] = lambda _: None
        self._holder = holder
        self._surroundings = surroundings
        self._opened = tuple(map(Destination.parse, opened))
        self._gate = Gate(lambda connection: self.on_connection(connection))
        self._peers: list[str] = []
        self._refusals = 0
        self._relay: Sandbox | None = None

    async def set_network(self, network: Network) -> None:
        reach = Reach()
        if network.mode != "none":
            bridge = [ip_network(subnet, strict=False) for subnet in self._holder.subnets]
            reach = await self._surroundings.reach(closed=bridge, opened=self._opened)
        rules = firewall.ruleset(network.mode, reach, self._holder.resolvers, self._peers)
        if rules != self._holder.rules or network != self.network:
            self._gate.allow([*map(Destination.parse, network.hosts), *self._opened], reach)
        if rules != self._holder.rules and self._relay:
            await self.refusals()  # new rules count from nothing
        await self._holder.enforce(rules)
        self.network = network

    async def admit(self, addresses: Iterable[str]) -> None:
        """Lets these other slots and this one reach each other, under any policy."""
        self._peers += addresses
        await self.set_network(self.network)

    async def name_hosts(self, addresses: Mapping[str, str]) -> None:
        lines = "".join(f"{address} {name}\n" for name, address in addresses.items())
        await self._holder.ask(f"printf %s {shlex.quote(lines)} >>/etc/hosts")

    async def refusals(self) -> int:
        """How many packets the firewall has refused. Raises SandboxLost if the slot has died."""
        if counted := re.search(r"packets (\d+)", await self._holder.ask("refusals")):
            self._refusals += int(counted[1])
        return self._refusals

    def retire(self) -> None:
        """No later trial gets this slot."""
        self._holder.retired = True

    def check(self) -> None:
        """Without its slot a sandbox runs on, cut off, and its agent would get the blame."""
        if self._holder.attachment.lost.done():
            raise SandboxLost("The container that holds the network stopped.")

    async def join(self, sandbox: Sandbox) -> None:
        """Sandboxes on one slot share its ports, so one of them relays for all."""
        if self._relay and self._relay.alive:
            await sandbox.link.call("disk_free")  # proves that init has started
        else:
            self._relay = sandbox
            await sandbox.link.call("listen")

    def route(self, address: str) -> asyncio.Protocol:
        return self.model_server() if address == frames.MODEL else self._gate.protocol(address)


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
