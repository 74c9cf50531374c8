"""The HTTP that a sandbox speaks to its session. Nothing that arrives here is trusted."""

import asyncio
import contextlib
import io
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from hmac import compare_digest
from itertools import islice

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from sweepyard.orchestrator.dialects import harness_dialects
from sweepyard.orchestrator.dialects.dialect import Endpoint, HarnessDialect
from sweepyard.orchestrator.dialects.openai_chat import DIALECT as CHAT
from sweepyard.orchestrator.dialects.payload import JSON_TYPE, Json, parse
from sweepyard.worker import heap
from sweepyard.worker.proxy.access import Access
from sweepyard.worker.proxy.calls.delivery import EVENT_STREAM, Caller
from sweepyard.worker.proxy.upstreams.upstream import Request

MAX_REQUEST_BYTES = 50 * 2**20
MAX_CONNECTIONS = 64
# Parsed, a value takes some twenty times the room that it can have on the wire.
MAX_VALUES = 500_000

_MAX_HELD_BYTES = 64 * 2**20
_CONTAINER_BYTES = 64  # What a list or an object takes, once parsed.
_MAX_PIPELINED_BYTES = 2**16
_STRING_OR_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)
# Chat takes any model list for its own, so it is the last to be asked.
_DIALECTS = sorted(harness_dialects(), key=lambda dialect: dialect is CHAT)
_KEY_HEADERS = {"api-key", *(dialect.key_header for dialect in _DIALECTS)}

# aiohttp logs a traceback for each malformed request, which would let an agent flood the log.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Server:
    def __init__(
        self,
        accesses: Collection[Access],
        serve: Callable[[Request, Caller, Access], Awaitable[None]],
        on_error: Callable[[Exception, Caller], None],
    ) -> None:
        self._accesses, self._serve, self._on_error = accesses, serve, on_error
        self._http = web.Server(self._handle, handler_cancellation=True)
        self._held: dict[Caller, int] = {}

    def protocol(self) -> asyncio.Protocol:
        return _Connection(self._http)

    def close(self) -> None:
        for connection in self._http.connections:
            connection.force_close()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        caller = _HttpCaller(http)
        dialect, endpoint = _recognised(http)
        try:
            if "upgrade" in http.headers and http.method == "GET":
                raise Rejected(426, "Use HTTP.")  # Codex falls back at once on this status alone.
            if endpoint is None:
                raise Rejected(404, "Sweepyard's proxy has no such endpoint.")
            access = self._authorise(http)
            raw = await self._read(http, caller)
            body = {} if endpoint is Endpoint.MODELS else _parsed(raw)
            stream = endpoint is Endpoint.TURN and dialect.streams(http.path, http.query, body)
            request = Request(
                dialect, endpoint, body, raw, http.path, stream, http.query, http.headers
            )
            caller.connection.answering = True
            await self._serve(request, caller, access)
        except Rejected as refusal:
            message = str(refusal).encode(errors="replace").decode()
            reply = orjson.dumps(dialect.error_reply(refusal.status, message))
            again = "true" if refusal.status == 429 else "false"
            headers = {"content-type": JSON_TYPE, "x-should-retry": again}
            await caller.reply(refusal.status, headers, reply)
        except Exception as error:  # noqa: BLE001
            self._on_error(error, caller)
        finally:
            self._held.pop(caller, None)
        return caller.response or web.Response(status=503)

    def _authorise(self, http: web.BaseRequest) -> Access:
        for given in (*map(http.headers.get, _KEY_HEADERS), http.query.get("key")):
            key = (given or "").rpartition(" ")[2].encode(errors="replace")
            for access in self._accesses:
                if not access.revoked and compare_digest(key, access.token.encode()):
                    return access
        raise Rejected(401, "This key is not, or is no longer, this attempt's token.")

    async def _read(self, http: web.BaseRequest, caller: Caller) -> bytes:
        if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if (http.content_length or 0) >= heap.LARGE_BYTES:
            heap.keep_freed_memory()
        body = io.BytesIO()  # Gives its bytes with no copy.
        try:
            while chunk := await http.content.readany():
                body.write(chunk)
                if body.tell() > MAX_REQUEST_BYTES:
                    raise Rejected(413, f"A request may have {MAX_REQUEST_BYTES >> 20} MB at most.")
                self._hold(caller, len(chunk))
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError) as error:
            raise Rejected(400, f"The body cannot be read: {error}") from error
        raw = body.getvalue()
        if len(self._held) > 1:
            self._hold(caller, _CONTAINER_BYTES * (raw.count(b"{") + raw.count(b"[")))
        return raw

    def _hold(self, caller: Caller, size: int) -> None:
        self._held[caller] = self._held.get(caller, 0) + size
        if sum(self._held.values()) > _MAX_HELD_BYTES:
            raise Rejected(429, "Too many large requests at once.")


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None, logger=_SILENT, tcp_keepalive=False)  # type: ignore[arg-type]
        self._server = server
        self._pipelined = 0
        self.answering = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._server.connections) > MAX_CONNECTIONS:
            self.force_close()

    def data_received(self, data: bytes) -> None:
        # No SDK sends a request before the last one's reply, and queued ones would take memory.
        self._pipelined = self._pipelined + len(data) if self.answering else 0
        if self._pipelined > _MAX_PIPELINED_BYTES:
            self.force_close()
        super().data_received(data)


class _HttpCaller:
    def __init__(self, http: web.BaseRequest) -> None:
        assert isinstance(http.protocol, _Connection)
        self._http = http
        self.connection = http.protocol
        self.response: web.StreamResponse | None = None

    @property
    def gone(self) -> bool:
        transport = self._http.transport
        return transport is None or transport.is_closing()

    @property
    def streaming(self) -> bool:
        return self.response is not None

    async def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.response = web.Response(status=status, headers=headers, body=body)
        with contextlib.suppress(ConnectionError):
            await self.response.prepare(self._http)
        await self.end_stream()

    async def stream(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            if self.response is None:
                headers = {"content-type": EVENT_STREAM, "cache-control": "no-cache"}
                self.response = _EventStream(headers=headers)
                await self.response.prepare(self._http)
            if not self.gone:
                await self.response.write(data)

    async def end_stream(self) -> None:
        self.connection.answering = False
        if self.response is not None and not self.gone:
            with contextlib.suppress(ConnectionError):
                await self.response.write_eof()

    def cut(self) -> None:
        self.connection.force_close()


class _EventStream(web.StreamResponse):
    _send_headers_immediately = False  # They go with the first event, in one write.


def _recognised(http: web.BaseRequest) -> tuple[HarnessDialect, Endpoint | None]:
    path, headers = http.path, http.headers
    for dialect in _DIALECTS if path.isprintable() else ():
        endpoint = dialect.recognise(path, headers)
        if endpoint and http.method == ("GET" if endpoint is Endpoint.MODELS else "POST"):
            return dialect, endpoint
    return CHAT, None


def _too_many_values(raw: bytes) -> bool:
    if len(raw) < MAX_VALUES or sum(map(raw.count, (b",", b"[", b"{"))) < MAX_VALUES:
        return False
    return next(islice(_STRING_OR_MARK.finditer(raw), MAX_VALUES, None), None) is not None


def _parsed(raw: bytes) -> Json:
    if _too_many_values(raw):
        raise Rejected(413, f"A request may hold {MAX_VALUES:,} values at most.")
    try:
        body = parse(raw)
        orjson.dumps([[[[body]]]])  # Refuses what is nested too deeply to be recorded.
    except (ValueError, orjson.JSONEncodeError) as error:
        raise Rejected(400, f"The body cannot be read as JSON: {error}") from error
    if not isinstance(body, dict):
        raise Rejected(400, "The body must be a JSON object.")
    return body
