"""The long-lived container that owns a sandbox's network, as a pod's pause container does."""

import asyncio
import io
import math
import shlex
import shutil
import socket
import tarfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from ipaddress import ip_network
from pathlib import Path

import structlog
from docker.errors import APIError

from sweepyard.orchestrator.archive.trees import add_entries, walk
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.addresses import AddressFilter, Destination
from sweepyard.worker.backend import TOOLS, SandboxLost
from sweepyard.worker.docker import proxy_listener
from sweepyard.worker.docker.attach import Attachment, attached
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.proxy_listener import ProxyListener
from sweepyard.worker.sandbox import firewall, init
from sweepyard.worker.sandbox.host_addresses import HostAddresses
from sweepyard.worker.sandbox.init.frames import PROXY_PORT

INIT_SOURCES = walk(Path(init.__file__).parent, ignored=["__pycache__"])

_END = b"\x1e"
_COMMAND_SECONDS = 120
_STOPPED = "The container that holds the network stopped."

_log = structlog.get_logger()


class Shell:
    """In a container of the tools image. It knows the commands in images/tools/network.sh."""

    def __init__(self, stream: Attachment) -> None:
        self.stream = stream
        self.reusable = True
        self._replies = asyncio.StreamReader()
        self._turn = asyncio.Lock()
        stream.on_data = self._replies.feed_data
        stream.lost.add_done_callback(lambda _: self._replies.feed_eof())
        stream.write(b". /network.sh\n")

    async def ask(self, command: str) -> str:
        async with self._turn:
            reusable, self.reusable = self.reusable, False  # until the reply is in
            self.stream.write(f"{{ {command}\n}} 2>&1; printf '\\036%s\\n' $?\n".encode())
            try:
                async with asyncio.timeout(_COMMAND_SECONDS):
                    reply = (await self._replies.readuntil(_END))[:-1].decode(errors="replace")
                    status = int(await self._replies.readline())
            except (asyncio.IncompleteReadError, TimeoutError) as error:
                raise SandboxLost(_STOPPED) from error
            if status:
                raise SandboxLost(
                    f"The network's container cannot run `{command.split()[0]}`: {reply}"
                )
            self.reusable = reusable
            return reply


class NetworkContainer:
    def __init__(
        self,
        engine: Engine,
        host: HostAddresses,
        shell: Shell,
        inbox: socket.socket | None,
        subnets: list[str],
        resolvers: list[str],
    ) -> None:
        self.id, self.address = shell.stream.container, subnets[0].partition("/")[0]
        self.shell = shell
        self._engine, self._host, self._inbox, self.resolvers = engine, host, inbox, resolvers
        self._bridge = [ip_network(subnet, strict=False) for subnet in subnets]
        self._listener: ProxyListener | None = None
        self._rules = ""
        self._refusals = 0

    async def enforce(
        self, mode: NetworkMode, allow_hosts: Sequence[str], peers: Sequence[str]
    ) -> AddressFilter:
        allowed = AddressFilter()
        if mode != "none":
            opened = tuple(map(Destination.parse, allow_hosts))
            allowed = await self._host.filter(self._bridge, opened)
        rules = firewall.ruleset(mode, allowed, tuple(self.resolvers), tuple(peers))
        if rules != self._rules:
            if peers:
                await self._require_open_bridge()
            if self._rules:
                await self.refusals()  # new rules count from nothing
            await self._load(rules)
        return allowed

    async def confine_build(self, allow_hosts: Sequence[str]) -> None:
        """A build's steps keep NET_RAW, so they get more rules, and the network is not reused."""
        allowed = await self.enforce("public", allow_hosts, ())
        try:
            await self._load(self._rules + firewall.frame_rules(allowed, self.resolvers))
        except SandboxLost as error:
            self.check()
            _log.warning("build.packet_sockets_unconfined", reason=str(error))  # before Linux 5.16
        self.shell.reusable = False

    async def free_bytes(self) -> int:
        """Of the engine's disk."""
        return math.prod(map(int, (await self.shell.ask("stat -f -c '%a %S' /")).split()))

    async def add_hosts(self, addresses: Mapping[str, str]) -> None:
        lines = "".join(f"{address} {name}\n" for name, address in addresses.items())
        await self.shell.ask(f"printf %s {shlex.quote(lines)} >>/etc/hosts")

    async def refusals(self) -> int:
        self._refusals += firewall.count_in(await self.shell.ask("refusals"))
        return self._refusals

    def check(self) -> None:
        if self.shell.stream.lost.done():
            raise SandboxLost(_STOPPED)

    async def serve_proxy(self, protocol: Callable[[], asyncio.Protocol]) -> bool:
        inbox, self._inbox = self._inbox, None
        command = f"send_listener {proxy_listener.MOUNT} {PROXY_PORT}"
        if inbox and "sent" in await self.shell.ask(command):
            with suppress(BlockingIOError, ValueError):  # a virtual machine passes bytes at most
                self._listener = ProxyListener(inbox)
        if self._listener:
            self._listener.serve(protocol)
        return self._listener is not None

    async def clean(self) -> bool:
        """Whether it could be made as new."""
        self._refusals = 0
        if self._listener:
            self._listener.stop_serving()
        if self.shell.reusable:
            with suppress(SandboxLost):
                await self.shell.ask("clean")
        return self.shell.reusable

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    async def _load(self, rules: str) -> None:
        await self.shell.ask(f"nft -f - <<'RULES'\n{rules}RULES")
        self._rules = rules

    async def _require_open_bridge(self) -> None:
        """Otherwise each service would be healthy, and the agent blamed for reaching none."""
        bridge = await asyncio.to_thread(self._engine.api.inspect_network, "bridge")
        if bridge["Options"].get("com.docker.network.bridge.enable_icc") == "false":
            raise Fault(
                Outcome.SETUP_ERROR,
                "The task's services cannot reach each other on this Docker engine. "
                'Remove `"icc": false` from its daemon.json.',
            )


@asynccontextmanager
async def open_network(
    engine: Engine, host: HostAddresses, image: str, tools: str
) -> AsyncIterator[NetworkContainer]:
    mounts = [{"Type": "volume", "Source": tools, "Target": TOOLS}]
    config = {
        "Image": image,
        "Entrypoint": ["sh"],
        "Hostname": "sandbox",
        "HostConfig": {
            "NetworkMode": "bridge",
            "CapDrop": ["ALL"],
            "CapAdd": ["NET_ADMIN"],
            "Mounts": mounts,
            "Sysctls": {"net.ipv4.tcp_max_tw_buckets": "0"},
        },
    }
    async with AsyncExitStack() as stack:
        inbox: socket.socket | None
        inbox = stack.enter_context(proxy_listener.open_inbox())
        path = inbox.getsockname()
        try:
            mounts.append({"Type": "bind", "Source": path, "Target": proxy_listener.MOUNT})
            shell = Shell(await stack.enter_async_context(attached(engine, config)))
        except APIError:  # the engine does not see the worker's files
            mounts.pop()
            inbox, shell = None, Shell(await stack.enter_async_context(attached(engine, config)))
        if "ready" not in (await shell.ask(f"ls {TOOLS}")).split():
            await asyncio.to_thread(
                engine.api.put_archive, shell.stream.container, "/tmp", _init_tar()
            )
            await shell.ask("install_init")
        subnets, resolvers = [(await shell.ask(each)).split() for each in ("subnets", "resolvers")]
        shutil.rmtree(Path(path).parent)  # the mount keeps the socket
        with closing(NetworkContainer(engine, host, shell, inbox, subnets, resolvers)) as network:
            yield network


def _init_tar() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        add_entries(tar, INIT_SOURCES, "init/")
    return packed.getvalue()
