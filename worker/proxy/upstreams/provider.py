"""A real provider, over HTTP."""

import asyncio
import re
import socket
import sys
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache

import aiohttp
import orjson
from yarl import URL

from sweepyard.orchestrator.dialects import provider_dialect
from sweepyard.orchestrator.dialects.bedrock.wire import OPAQUE_ARN, Bedrock
from sweepyard.orchestrator.dialects.dialect import Dialect, Endpoint
from sweepyard.orchestrator.dialects.openai_chat import DIALECT as CHAT
from sweepyard.orchestrator.dialects.openai_responses import DIALECT as RESPONSES
from sweepyard.orchestrator.dialects.payload import JSON_TYPE, present
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.model import Credentials, Model
from sweepyard.orchestrator.spec.providers import (
    GOOGLE_KEY_FILE,
    is_vertex,
    provider_key,
    resolve_provider,
    signs_with_aws,
    spoken_apis,
)
from sweepyard.worker.proxy.faults.failures import Cause, Failure
from sweepyard.worker.proxy.upstreams import vertex
from sweepyard.worker.proxy.upstreams.aws_signer import AwsSigner
from sweepyard.worker.proxy.upstreams.upstream import Answer, Outgoing, Request, whole_answer

# A model may think in silence for minutes.
TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=600)
_KEEPALIVE_SECONDS = 60
if sys.platform == "darwin":
    _IDLE_OPTION = socket.TCP_KEEPALIVE
else:
    _IDLE_OPTION = socket.TCP_KEEPIDLE
_BROKEN = (aiohttp.ClientError, TimeoutError)
_NO_SUCH_ENDPOINT = (404, 405, 501)
_USE_RESPONSES = re.compile(rb"(use|only supported in) /?v1/responses")
_NOT_CLAUDE = re.compile(rb"(?i)prompt caching|cache_?point|extraneous key|exceeds the model limit")
_UNKNOWN_BETAS = re.compile(rb"Unexpected value\(s\) (.*) for the `anthropic-beta` header")


def open_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_kept_alive),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class ProviderUpstream:
    timeout = TIMEOUT

    def __init__(self, client: aiohttp.ClientSession, model: Model, credentials: Credentials):
        provider = resolve_provider(model.provider, credentials)
        self._client = client
        self._model = model.name
        self._on_vertex = is_vertex(provider)
        self._base = URL(
            vertex.location_url(provider.base_url) if self._on_vertex else provider.base_url
        )
        self._proxy = _http_proxy(self._base)
        self._key, self._key_header = provider_key(provider, credentials), provider.key_header
        signs = signs_with_aws(provider, credentials)
        self._signer = AwsSigner(credentials.variables) if signs else None
        self.secrets = self._signer.secrets if self._signer else [self._key]
        key_file = credentials.variables.get(GOOGLE_KEY_FILE, "").strip()
        self._login = vertex.shared_login(key_file) if self._on_vertex and not self._key else None
        spoken = [provider_dialect(api) for api in spoken_apis(model, credentials)]
        self._own, self._spoken = spoken[0], set(spoken)
        self._guessing = provider.api == "bedrock" and bool(OPAQUE_ARN.match(model.known_as))
        self._refused_betas: set[str] = set()
        if "@" in self._base.raw_authority and "authorization" in self._headers(self._own):
            raise BadInput(f"Take the password out of {model.provider}'s URL, or do without a key.")
        self._proven: set[tuple[Dialect, bool]] = set()
        """Each dialect that has been answered in, and whether tools were offered."""

    def dialect(self, request: Request) -> Dialect:
        return request.dialect if request.dialect in self._spoken else self._own

    @asynccontextmanager
    async def send(self, outgoing: Outgoing) -> AsyncIterator[Answer]:
        renewed: str | None = None
        while True:
            url, headers, body = await self._addressed(outgoing, renewed)
            async with await self._post(url, headers, body) as response:
                answer = Answer(response.status, response.headers, self._chunks(response))
                if answer.status < 300:
                    self._proven.add((outgoing.dialect, outgoing.request.offers_tools))
                    yield answer
                    return
                error = await answer.read()
            if self._login:
                if answer.status == 401 and not renewed:  # A token can be revoked before its end.
                    renewed = headers["authorization"]
                    continue
                error = Scrubber([headers["authorization"].removeprefix("Bearer ")]).scrub(error)
            if not self._learns_betas(headers, error):
                self._reconsider_dialect(outgoing, answer.status, error)
                yield whole_answer(answer.status, answer.headers, error)
                return

    async def _addressed(
        self, outgoing: Outgoing, refused_token: str | None
    ) -> tuple[URL, dict[str, str], bytes]:
        request, dialect, body = outgoing.request, outgoing.dialect, outgoing.raw
        headers = self._headers(dialect)
        if self._on_vertex:
            path, fields = vertex.addressed(outgoing, self._model)
            url, body = _joined(self._base, path), orjson.dumps(fields)
        else:
            url = _joined(self._base, dialect.path(request.endpoint, self._model, request.stream))
        if not outgoing.translated:
            headers |= _picked(request.headers, ("user-agent", *request.dialect.passed_headers))
            if not self._on_vertex:
                url = url.extend_query(_picked(request.query, request.dialect.passed_query))
        if self._refused_betas:
            betas = [beta for beta in _betas(headers) if beta not in self._refused_betas]
            headers = present({**headers, "anthropic-beta": ",".join(betas) or None})
        if self._signer:
            headers = await asyncio.to_thread(self._signer.sign, str(url), headers, body)
        if self._login:
            headers |= await asyncio.to_thread(self._login.headers, refused_token)
        return url, headers, body

    async def _post(self, url: URL, headers: dict[str, str], raw: bytes) -> aiohttp.ClientResponse:
        body = aiohttp.BytesPayload(raw)
        try:
            return await self._client.post(
                url,
                data=body,
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
                timeout=self.timeout,
            )
        except _BROKEN as error:
            raise self._failure(error) from error

    def _headers(self, dialect: Dialect) -> dict[str, str]:
        if self._on_vertex and self._key and not self._key_header:
            return {"content-type": JSON_TYPE, "authorization": f"Bearer {self._key}"}
        return {"content-type": JSON_TYPE, **dialect.headers(self._key, self._key_header)}

    def _learns_betas(self, sent: dict[str, str], error: bytes) -> bool:
        """The clouds that resell Claude refuse a request for a beta that they lack."""
        named = _UNKNOWN_BETAS.search(error)
        refused = {beta for beta in _betas(sent) if named and f"`{beta}`".encode() in named[1]}
        self._refused_betas |= refused
        return bool(refused)

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        try:
            while chunk := await response.content.readany():
                yield chunk
        except _BROKEN as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> Failure:
        """The harness is told this, so it holds no URL: a proxy's has its password."""
        host = self._base.host
        match error:
            case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
                fix = "Set SSL_CERT_FILE to your network's CA bundle."
                return Failure(Cause.REFUSAL, 502, f"Cannot trust {host}: {cause} {fix}")
            case aiohttp.ClientHttpProxyError(status=403 | 407 as status):
                return Failure(Cause.REFUSAL, 502, f"HTTPS_PROXY answers {status} for {host}.")
            case aiohttp.ClientResponseError():
                reason = f"{error.status} {error.message}"
            case aiohttp.ClientOSError() | aiohttp.ClientPayloadError():
                reason = str(error)
            case _:
                reason = type(error).__name__
        return Failure(Cause.OUTAGE, 502, f"No whole reply from {host}: {reason}")

    def _reconsider_dialect(self, outgoing: Outgoing, status: int, body: bytes) -> None:
        """OpenAI's newer models take tools only in Responses, and its imitators may lack that."""
        dialect, request = outgoing.dialect, outgoing.request
        if request.endpoint is not Endpoint.TURN or (dialect, request.offers_tools) in self._proven:
            return
        if self._guessing and status < 500 and _NOT_CLAUDE.search(body):
            self._own, self._guessing = Bedrock(guesses_claude=False), False
        elif dialect is CHAT and _USE_RESPONSES.search(body):
            self._own, self._spoken = RESPONSES, {RESPONSES}
        elif status in _NO_SUCH_ENDPOINT and dialect not in dict(self._proven):
            self._spoken.discard(dialect)


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A NAT gateway forgets a connection that is silent for some minutes."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, _IDLE_OPTION, _KEEPALIVE_SECONDS)
    return connection


@lru_cache(maxsize=256)
def _joined(base: URL, path: str) -> URL:
    """Keeps the base's query, where Azure has its api-version, and never doubles a version."""
    path, _, query = path.partition("?")
    prefix = base.raw_path.rstrip("/")
    if path.startswith("/v1"):
        prefix = prefix.removesuffix("/" + path.split("/")[1])
    return base.with_path(prefix + path, encoded=True, keep_query=True).extend_query(query)


def _betas(headers: Mapping[str, str]) -> list[str]:
    return [beta.strip() for beta in headers.get("anthropic-beta", "").split(",") if beta.strip()]


def _picked(values: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: values[name] for name in names if name in values and values[name].isprintable()}


def _http_proxy(base: URL) -> str | None:
    """Read once: aiohttp's `trust_env` would read it again in a thread for every call."""
    address = urllib.request.getproxies().get(base.scheme)
    if not address or urllib.request.proxy_bypass(f"{base.host}:{base.port}"):
        return None
    return address if "://" in address else f"http://{address}"
