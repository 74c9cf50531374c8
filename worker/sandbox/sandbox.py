"""A running container, as a trial uses it."""

import asyncio
import math
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from sweepyard.worker.backend import Container, SandboxSpec
from sweepyard.worker.deadline import Deadline
from sweepyard.worker.sandbox import entries
from sweepyard.worker.sandbox.entries import Entry, Parcel
from sweepyard.worker.sandbox.link import Channel, Link
from sweepyard.worker.sandbox.output import Output, discard

_LONGEST_LINE = 64 << 20
_PIECE_OVERHEAD = 1024


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    user: str | None = None
    """The image's, unless given."""
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    timeout: float | None = None
    output_limit: int | None = 1 << 20
    """Past this many bytes, only the end of the output is kept."""
    agent: bool = False
    """Marks it and all that it starts, for `kill_agent` and `agent_processes`."""
    size: tuple[int, int] | None = None
    """Rows and columns, to give it a terminal in place of pipes."""


def shell(script: str) -> list[str]:
    """Runs a task's script in bash, which Harbor's tasks expect, or in sh where there is none."""
    return ["/bin/sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; eval "$0"', script]


@dataclass(frozen=True)
class Exit:
    status: int
    """As a shell gives it: 128 and the signal's number for a killed process."""
    output_cut: bool = False
    timed_out: bool = False


class Kind(Enum):
    FILE = "f"
    EXECUTABLE = "x"
    FOLDER = "d"
    LINK = "l"
    BROKEN_LINK = "b"


class Process:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    @property
    def running(self) -> bool:
        return not self.channel.ended.done()

    def write(self, data: bytes) -> None:
        self.channel.write(data)

    def kill(self) -> None:
        """With its process group."""
        self.channel.close()

    async def wait(self) -> Exit:
        status, cut = map(int, (await self.channel.result()).split())
        return Exit(status, output_cut=cut > 0)


class Sandbox:
    """Any method raises SandboxLost once the container is gone, and may raise Refused."""

    def __init__(
        self, container: Container, spec: SandboxSpec, link: Link, requested_at: float
    ) -> None:
        self.container = container
        self.spec = spec
        self.requested_at = requested_at
        """By the monotonic clock, from before the backend was asked for it."""
        self.link = link
        self.over_disk: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done once it has passed its limit on storage, which kills all of its processes."""

    @property
    def alive(self) -> bool:
        return not self.link.stream.lost.done()

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.spec.cwd, path))

    def spawn(self, command: Command, output: Output = discard) -> Process:
        """Standard error is merged into the output, and standard input is empty."""
        return self._spawn(command, _Sink(output), interactive=False)

    def converse(
        self, command: Command, buffer: int = _LONGEST_LINE
    ) -> tuple[Process, asyncio.StreamReader]:
        """Standard input stays open. Give the command no output limit."""
        reader = asyncio.StreamReader(buffer)
        return self._spawn(command, asyncio.StreamReaderProtocol(reader), interactive=True), reader

    async def run(
        self, command: Command, output: Output = discard, deadline: Deadline | None = None
    ) -> Exit:
        process = self.spawn(command, output)
        deadline = deadline or Deadline(command.timeout or math.inf)
        if timed_out := not await deadline.wait(process.channel.ended):
            process.kill()
        return replace(await process.wait(), timed_out=timed_out)

    async def resize(self, process: Process, rows: int, columns: int) -> None:
        await self.link.call("resize", process=process.channel.number, size=(rows, columns))

    async def agent_processes(self) -> int:
        return int(await self.link.call("signal_agent", number=0))

    async def kill_agent(self) -> None:
        """Services that the task started live on."""
        while int(await self.link.call("signal_agent", number=int(signal.SIGKILL))):  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    async def put(self, files: Iterable[Entry], owner: str | None = None) -> None:
        """Merges into what is there. New files and folders are root's unless an owner is given."""
        for pieces in _batches(files):
            await self.link.call("put", pieces=pieces, user=owner)

    async def upload(self, folder: Path, target: str, owner: str | None = None) -> None:
        await self.put(entries.of_folder(folder, self.absolute(target)), owner)

    async def write(self, contents: Mapping[str, bytes], owner: str | None = None) -> None:
        await self.put(entries.of_contents(contents), owner)

    async def read(self, path: str, limit: int = 1 << 20) -> bytes | None:
        """The start of a regular file, or None if there is none."""
        reply = await self.link.call("read", path=path, limit=limit)
        return reply[1:] if reply else None

    async def reset(
        self, *, absent: Sequence[str] = (), empty: Sequence[str] = (), folders: Sequence[str] = ()
    ) -> None:
        """Leaves each path absent, an empty folder or any folder, open to all."""
        await self.link.call("reset", absent=[*absent], empty=[*empty], folders=[*folders])

    async def cut_links(self, paths: Sequence[str], into: Sequence[str]) -> bool:
        """Removes those of the links that lead through one of the folders, and says if any did."""
        return bool(paths and int(await self.link.call("cut_links", paths=paths, into=into)))

    async def home(self, user: str | None) -> str:
        return os.fsdecode(await self.link.call("home", user=user))

    async def backdate(self, earlier: "Sandbox") -> None:
        """For one made from the earlier one's files, so that the changes in them are found."""
        self.requested_at = earlier.requested_at
        await self.link.call("backdate", age=time.monotonic() - self.requested_at)

    async def mark(self) -> None:
        """Sets the state against which `changed_paths` finds changes."""
        await self.link.call("mark")

    async def changed_paths(self, note: Callable[[str, Kind], object]) -> None:
        """Reports each path that was made or changed, anywhere. There may be millions."""
        unparsed = b""

        def parse(data: bytes) -> None:
            nonlocal unparsed
            *records, unparsed = (unparsed + data).split(b"\0")
            for record in map(os.fsdecode, records):
                note(record[1:], Kind(record[0]))

        await self.link.open("changed_paths", _Sink(parse)).result()

    async def collect(self, root: str, *, max_bytes: int, max_files: int) -> Parcel:
        """All below the root."""
        return await self.ask("collect", root, root=root, max_bytes=max_bytes, max_files=max_files)

    async def collect_paths(self, paths: Iterable[str], largest: int | None = None) -> Parcel:
        """Links stay links. Folders come whole, unless a largest size of file is given."""
        return await self.ask("collect_paths", paths=sorted(paths), largest=largest)

    async def ask(self, request: str, below: str = "/", /, **arguments: object) -> Parcel:
        """The records that init sends for one of its requests."""
        parcel = Parcel(below)
        channel = self.link.open(request, _Sink(parcel.add), **arguments)
        parcel.complete = bool(await channel.result())
        return parcel

    def _spawn(self, command: Command, protocol: asyncio.Protocol, interactive: bool) -> Process:
        channel = self.link.open(
            "spawn",
            protocol,
            argv=list(command.argv),
            env={**self.spec.variables, **command.env},
            cwd=command.cwd or self.spec.cwd,
            user=command.user or self.spec.image.user,
            agent=command.agent,
            interactive=interactive,
            size=command.size,
            output_limit=command.output_limit,
        )
        return Process(channel)


class _Sink(asyncio.Protocol):
    def __init__(self, output: Output) -> None:
        self._output = output

    def data_received(self, data: bytes) -> None:
        self._output(data)


def _batches(files: Iterable[Entry]) -> Iterator[list[tuple[str, int, float, int, bytes]]]:
    batch = []
    size = 0
    for entry in files:
        offset = 0
        for chunk in _at_least_one(entry.chunks):
            batch.append((entry.path, entry.mode, entry.mtime, offset, chunk))
            offset += len(chunk)
            size += len(chunk) + _PIECE_OVERHEAD
            if size >= entries.CHUNK:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _at_least_one(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(chunks)
    yield next(rest, b"")
    yield from rest
