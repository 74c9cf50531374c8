"""The long-lived container that owns a slot's network, as a pod's pause container does."""

import asyncio
import io
import tarfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from worker.sandbox import init
from worker.sandbox.attach import Attachment, SandboxLost
from worker.sandbox.blueprint import TOOLS
from worker.sandbox.engine import Engine

INIT_SOURCES = sorted(Path(init.__file__).parent.glob("*.py"))

_END = b"\x1e"
_COMMAND_SECONDS = 120


class Holder:
    """A shell in that container, which knows the commands in images/tools/slot.sh."""

    def __init__(self, container: str) -> None:
        self.container = container
        self.address = ""
        self.subnets: list[str] = []
        self.resolvers: list[str] = []
        self.rules = ""
        self.retired = False
        self._replies = asyncio.StreamReader()
        self._turn = asyncio.Lock()
        self.attachment = Attachment(self._replies.feed_data)
        self.attachment.lost.add_done_callback(lambda _: self._replies.feed_eof())

    async def ask(self, command: str) -> str:
        async with self._turn:
            retired, self.retired = self.retired, True  # until the reply is in
            self.attachment.write(f"{{ {command}\n}} 2>&1; printf '\\036%s\\n' $?\n".encode())
            try:
                async with asyncio.timeout(_COMMAND_SECONDS):
                    reply = (await self._replies.readuntil(_END))[:-1].decode(errors="replace")
                    status = int(await self._replies.readline())
            except (asyncio.IncompleteReadError, TimeoutError) as error:
                raise SandboxLost("The container that holds the network stopped.") from error
            if status:
                raise SandboxLost(f"The slot cannot run `{command.split()[0]}`: {reply}")
            self.retired = retired
            return reply

    async def enforce(self, rules: str) -> None:
        if rules != self.rules:
            await self.ask(f"nft -f - <<'RULES'\n{rules}RULES")
            self.rules = rules


@asynccontextmanager
async def open_holder(engine: Engine, image: str, tools: str) -> AsyncIterator[Holder]:
    config = {
        "Image": image,
        "Entrypoint": ["sh"],
        "Hostname": "sandbox",
        "HostConfig": {
            "NetworkMode": "bridge",
            "CapDrop": ["ALL"],
            "CapAdd": ["NET_ADMIN"],
            "Mounts": [{"Type": "volume", "Source": tools, "Target": TOOLS}],
            "Sysctls": {"net.ipv4.tcp_max_tw_buckets": "0"},
        },
    }
    async with engine.container(config) as container:
        holder = Holder(container)
        with closing(holder.attachment):
            await holder.attachment.start(engine, container)
            if "ready" not in (await holder.ask(f". /slot.sh && ls {TOOLS}")).split():
                await asyncio.to_thread(engine.api.put_archive, container, "/tmp", _init_tar())
                await holder.ask("install_init")
            holder.subnets = (await holder.ask("subnets")).split()
            holder.address = holder.subnets[0].partition("/")[0]
            holder.resolvers = (await holder.ask("resolvers")).split()
            yield holder


def _init_tar() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for source in INIT_SOURCES:
            member = tarfile.TarInfo(f"init/{source.name}")
            content = source.read_bytes()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()
