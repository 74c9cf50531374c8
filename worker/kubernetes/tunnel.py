"""Connections to a pod's sidecar, by port-forward. Unlike attached streams, they leave no log."""

import asyncio
import itertools
import json
from contextlib import suppress
from typing import Any

import aiohttp

from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.sandbox.output import Output, Tail, discard

_DATA = b"\0"
_PORT_BYTES = 2
_HEARTBEAT_SECONDS = 30
_SILENCE_SECONDS = 120


class SidecarFailed(SandboxLost):
    """It is still there, but could not do what it was asked."""


class Tunnel:
    """A `Stream`."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, greeting: str) -> None:
        self.on_data: Output = discard
        self.lost: asyncio.Future[SandboxLost] = asyncio.get_running_loop().create_future()
        self._socket = socket
        self._unsent = asyncio.Queue[bytes]()
        self._errors = Tail()
        self.write(f"{greeting}\n".encode())
        self._tasks: list[asyncio.Task[Any]] = [
            asyncio.create_task(job()) for job in (self._receive, self._send)
        ]
        for task in self._tasks:
            task.add_done_callback(lambda _: self.close())

    def write(self, data: bytes) -> None:
        if not self.lost.done():
            self._unsent.put_nowait(data)

    def close(self) -> None:
        if not self.lost.done():
            said = f"The container stopped, or the connection to its pod did. {self._errors}"
            self.lost.set_result(SandboxLost(said.strip()))
            for task in self._tasks:
                task.cancel()
            self._tasks.append(asyncio.create_task(self._socket.close()))

    async def _receive(self) -> None:
        """A message starts with its channel: data or errors. Each channel starts with the port."""
        begun = set[bytes]()
        async for message in self._socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                return
            channel = message.data[:1]
            data = message.data[1 if channel in begun else 1 + _PORT_BYTES :]
            begun.add(channel)
            if data:
                (self.on_data if channel == _DATA else self._errors)(data)

    async def _send(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while True:
                await self._socket.send_bytes(_DATA + await self._unsent.get())


class Requests:
    """To the methods of `sidecar.main.Sidecar`. The pod ends when this connection does."""

    def __init__(self, tunnel: Tunnel) -> None:
        self.tunnel = tunnel
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[tuple[str | None, Any]]] = {}
        self._unparsed = b""
        tunnel.on_data = self._receive
        self._heartbeat = asyncio.create_task(self._beat())
        tunnel.lost.add_done_callback(lambda _: self._heartbeat.cancel())

    async def ask(self, request: str, /, **arguments: object) -> Any:
        number, lost = next(self._numbers), self.tunnel.lost
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        self.tunnel.write(json.dumps([number, request, arguments]).encode() + b"\n")
        either: list[asyncio.Future[Any]] = [reply, lost]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            raise lost.result()
        error, result = reply.result()
        if error:
            raise SidecarFailed(f"The pod's sidecar failed in {request}: {error}")
        return result

    def _receive(self, data: bytes) -> None:
        *lines, self._unparsed = (self._unparsed + data).split(b"\n")
        for number, error, result in map(json.loads, lines):
            self._replies.pop(number).set_result((error, result))

    async def _beat(self) -> None:
        """A node that loses power closes no connection, and nor does a worker's."""
        with suppress(SandboxLost, TimeoutError):
            while True:
                await asyncio.sleep(_HEARTBEAT_SECONDS)
                await asyncio.wait_for(self.ask("alive"), _SILENCE_SECONDS)
        self.tunnel.close()
