"""The connection to the API server, for one namespace."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import stamina
import urllib3
from kubernetes import client, config

from sweepyard.orchestrator.errors import BadInput

Json = dict[str, Any]
OWNER = "sweepyard.owner"
"""The label that names the worker whose pod or claim it is."""

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REQUEST_SECONDS = 30
_WATCH_SECONDS = 240


class ApiError(OSError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """0 if the server is out of reach."""

    @property
    def passing(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class Api:
    def __init__(self, namespace: str | None) -> None:
        """With the pod's service account, or else as `kubectl` would connect."""
        self._configuration = client.Configuration(retries=0, connection_pool_maxsize=64)
        try:
            self.own_namespace = _load(self._configuration)
        except (config.ConfigException, OSError) as error:
            raise BadInput(
                f"Kubernetes is not set up here ({error}). Set KUBECONFIG, or run the worker in a "
                "pod that has its service account's token."
            ) from error
        self.namespace, self.host = namespace or self.own_namespace, self._configuration.host
        self._client = client.ApiClient(self._configuration)
        self._session: aiohttp.ClientSession | None = None

    def path(self, resource: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/{resource}"

    def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Blocks. A path that does not start with a slash is a resource in the namespace."""
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        request = self._client.param_serialize(
            method,
            path if path.startswith("/") else self.path(path),
            query_params=list(query.items()),
            header_params={"Content-Type": f"application/{kind}"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            reply = self._client.call_api(*request, _request_timeout=_REQUEST_SECONDS)
            content = reply.read()  # type: ignore[no-untyped-call]
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            raise self._out_of_reach(getattr(error, "reason", error)) from error
        if reply.status >= 300:
            raise ApiError(reply.status, _message(content))
        return dict(json.loads(content))

    async def ask(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """It waits out a busy server, and one that is restarting."""
        async for attempt in stamina.retry_context(
            on=lambda error: isinstance(error, ApiError) and error.passing,
            attempts=None,
            timeout=_REQUEST_SECONDS,
        ):
            with attempt:
                reply = await asyncio.to_thread(self.call, method, path, body, **query)
        return reply

    async def watch(self, resource: str, **query: str) -> AsyncIterator[Json]:
        """Yields events for a few minutes, beginning with one for each that exists."""
        # From the server's cache as it is. Asking for the newest can hold up the first event.
        query |= {"watch": "1", "resourceVersion": "0", "timeoutSeconds": str(_WATCH_SECONDS)}
        async with (
            self._streaming() as (session, options),
            session.get(self.host + self.path(resource), params=query, **options) as reply,
        ):
            reply.raise_for_status()
            async for line in reply.content:
                yield json.loads(line)

    async def forward(self, pod: str, port: int) -> aiohttp.ClientWebSocketResponse:
        async with self._streaming() as (session, options), asyncio.timeout(2 * _REQUEST_SECONDS):
            socket: aiohttp.ClientWebSocketResponse = await session.ws_connect(
                self.host + self.path(f"pods/{pod}/portforward?ports={port}"),
                protocols=["v4.channel.k8s.io"],
                max_msg_size=0,
                **options,
            )
        return socket

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def _streaming(self) -> AsyncIterator[tuple[aiohttp.ClientSession, Mapping[str, Any]]]:
        """The client's own streams each need a thread, so these go by its settings alone."""
        settings = self._configuration
        tokens = await asyncio.to_thread(settings.auth_settings)  # A plugin may be run for them.
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=_tls(settings)),
                timeout=aiohttp.ClientTimeout(sock_connect=_REQUEST_SECONDS),
                proxy=settings.proxy,
                read_bufsize=1 << 20,
            )
        token = tokens.get("BearerToken")
        headers = {"Authorization": token["value"]} if token else {}
        try:
            yield self._session, {"headers": headers, "server_hostname": settings.tls_server_name}
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._out_of_reach(error) from error

    def _out_of_reach(self, cause: object) -> ApiError:
        return ApiError(0, f"The API server at {self.host} is out of reach: {cause}")


def _load(configuration: client.Configuration) -> str:
    """Returns the namespace that goes with the credentials."""
    if _OWN_NAMESPACE.exists() and not os.getenv("KUBECONFIG"):
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        return _OWN_NAMESPACE.read_text().strip()
    files = os.getenv("KUBECONFIG")
    config.load_kube_config(files, None, configuration, persist_config=False)  # type: ignore[no-untyped-call]
    _, current = config.list_kube_config_contexts(files)  # type: ignore[no-untyped-call]
    return str(current["context"].get("namespace") or "default")


def _tls(settings: client.Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which many clusters' own authorities fail
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls


def _message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, KeyError, TypeError):
        return content[:500].decode(errors="replace")
