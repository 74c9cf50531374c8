"""A container's standard streams, on the event loop."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from struct import Struct
from typing import Any, cast
from urllib.parse import urlsplit

import docker

from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.sandbox.init import frames
from sweepyard.worker.sandbox.output import Output, Tail, discard

_DOCKER_HEADER = Struct(">cxxBI")
_STDOUT = b"\1"
_STOP_SECONDS = 1


@asynccontextmanager
async def attached(engine: Engine, config: dict[str, Any]) -> AsyncIterator["Attachment"]:
    """Runs a container, and removes it afterwards."""
    async with engine.container(config) as container:
        with closing(Attachment(container)) as attachment:
            await attachment.start(engine)
            yield attachment
            await attachment.end_input()


class Attachment(asyncio.Protocol):
    def __init__(self, container: str) -> None:
        self.container = container
        self.on_data: Output = discard
        loop = asyncio.get_running_loop()
        self.lost: asyncio.Future[SandboxLost] = loop.create_future()
        self._upgraded: asyncio.Future[None] = loop.create_future()
        self._unparsed = bytearray()
        self._last_words = Tail()
        self._input_ended = False

    async def start(self, engine: Engine) -> None:
        """Attaches first, so that no output is missed."""
        await self._connect(engine)
        path = f"/v{engine.api.api_version}/containers/{self.container}/attach"
        self.write(
            f"POST {path}?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
            "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode()
        )
        await self._upgraded
        await asyncio.to_thread(engine.api.start, self.container)

    def write(self, data: bytes) -> None:
        if not (self._input_ended or self._transport.is_closing()):
            self._transport.write(data)

    async def end_input(self) -> None:
        """Lets the container stop by itself, which costs the engine less than killing it."""
        if self._transport.can_write_eof() and not self._transport.is_closing():
            self._input_ended = True
            self._transport.write_eof()
            await asyncio.wait([self.lost], timeout=_STOP_SECONDS)

    def close(self) -> None:
        if hasattr(self, "_transport"):
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        if not self._upgraded.done():
            head, ended, rest = self._unparsed.partition(b"\r\n\r\n")
            if not ended:
                return
            if head.split()[1] != b"101":
                self._last_words(bytes(rest))
                self.close()
                return
            self._unparsed = rest
            self._upgraded.set_result(None)
        for stream, _, payload in frames.unpack(self._unparsed, _DOCKER_HEADER):
            if stream == _STDOUT:
                self.on_data(payload)
            else:
                self._last_words(payload)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set_result(SandboxLost(f"The container stopped. {self._last_words}".strip()))
        if not self._upgraded.done():
            self._upgraded.set_exception(self.lost.result())

    async def _connect(self, engine: Engine) -> None:
        loop = asyncio.get_running_loop()
        if "unix://" in engine.address:
            await loop.create_unix_connection(lambda: self, urlsplit(engine.address).path)
            return
        url = urlsplit(engine.api.base_url)
        tls = _tls(engine.api) if url.scheme == "https" else None
        await loop.create_connection(lambda: self, url.hostname or "", url.port or 0, ssl=tls)


def _tls(api: docker.APIClient) -> ssl.SSLContext:
    """As the client's own requests have it."""
    tls = ssl.create_default_context(cafile=api.verify if isinstance(api.verify, str) else None)
    if not api.verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if isinstance(api.cert, tuple):
        tls.load_cert_chain(*api.cert)
    return tls
