"""The connection to Docker, and the labels by which we know our own."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.utils import kwargs_from_env
from requests import Response

from sweepyard.orchestrator.errors import BadInput

OURS = "sweepyard"
OWNER = "sweepyard.owner"

# Docker 28's. Later versions of the API drop fields that we read, and later engines still speak it.
_NEWEST_API = "1.51"
_LIMITS = {"MemoryLimit": "memory", "CpuCfsQuota": "CPU", "PidsLimit": "process"}


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    """Blocking: call it through asyncio.to_thread."""
    owner: str
    address: str
    architecture: str
    """As images name it, such as amd64."""
    is_podman: bool = False
    held: set[str] = field(default_factory=set)
    """The containers that this process still needs, running or not."""
    last_used: dict[str, float] = field(default_factory=dict)
    """When this process last used each image id and bundle volume."""

    @cached_property
    def info(self) -> dict[str, Any]:
        """Blocks the first time."""
        return self.api.info()

    @property
    def platform(self) -> str:
        return f"linux/{self.architecture}"

    @property
    def labels(self) -> dict[str, str]:
        """For what dies with this worker. Caches that outlive it carry `OURS` alone."""
        return {OURS: "1", OWNER: self.owner}

    def request(self, method: str, path: str, **options: Any) -> Response:
        """For what the client has no method. Blocks."""
        url = f"{self.api.base_url}/v{self.api.api_version}{path}"
        return self.api.request(method, url, **{"timeout": self.api.timeout, **options})

    @asynccontextmanager
    async def container(self, config: dict[str, Any]) -> AsyncIterator[str]:
        """Created to be attached to. It stops by itself if this worker dies."""
        name = config.get("Name")
        config = {**config, "Labels": self.labels, "OpenStdin": True, "StdinOnce": True}
        config["HostConfig"] = {"LogConfig": {"Type": "none"}, **config["HostConfig"]}
        async with owned(
            lambda: self.api.create_container_from_config(config, name)["Id"],  # type: ignore[no-untyped-call]
            lambda container: self.api.remove_container(container, v=True, force=True),
        ) as container:
            self.held.add(container)
            try:
                yield container
            finally:
                self.held.discard(container)


@asynccontextmanager
async def owned(create: Callable[[], str], remove: Callable[[str], object]) -> AsyncIterator[str]:
    """Removes what was created, even if the caller is cancelled while Docker is still at it."""
    creating = asyncio.ensure_future(asyncio.to_thread(create))

    async def undo() -> None:
        await asyncio.wait([creating])
        if not creating.exception():
            with suppress(NotFound):
                await asyncio.to_thread(remove, creating.result())

    try:
        yield await asyncio.shield(creating)
    finally:
        await asyncio.shield(undo())


def connect(owner: str, timeout: int = 600) -> Engine:
    """To the engine that `docker` itself would use."""
    try:
        endpoint = _endpoint()
        speaking = partial(_client, endpoint, timeout)
        with speaking(_NEWEST_API) as probe:
            about = probe.version(api_version=False)
    except (DockerException, OSError) as error:
        raise BadInput(
            f"Docker is out of reach ({error}). Start it, or set DOCKER_HOST; "
            "`docker ps` must work for this user."
        ) from error
    versions = (about["MinAPIVersion"], _NEWEST_API, about["ApiVersion"])
    _, nearest, _ = sorted(versions, key=lambda version: [*map(int, version.split("."))])
    is_podman = any("Podman" in each["Name"] for each in about.get("Components") or ())
    return Engine(
        speaking(nearest), owner, endpoint["base_url"], about["Arch"], is_podman=is_podman
    )


def describe() -> tuple[str, float]:
    """What the engine is, and by how many seconds our clock is ahead of its own."""
    engine = connect("doctor", timeout=20)
    try:
        info = engine.info
    except OSError as error:
        raise BadInput(f"Docker failed: {error}") from error
    require_limits(info)
    size = f"{info['NCPU']} CPUs, {info['MemTotal'] / 2**30:.0f} GB"
    seconds_ahead = time.time() - timestamp(info["SystemTime"])
    kind = "Podman" if engine.is_podman else "engine"
    return f"{kind} {info['ServerVersion']} at {engine.address}: {size}", seconds_ahead


def require_limits(info: Mapping[str, Any]) -> None:
    """Takes the engine's `info`."""
    if info["OSType"] != "linux":
        raise BadInput("Docker runs Windows containers. Switch it to Linux containers.")
    if lacking := [limit for key, limit in _LIMITS.items() if not info.get(key)]:
        raise BadInput(
            f"Docker cannot enforce a {' or '.join(lacking)} limit, so scores would not be "
            "comparable. Turn on those cgroup controllers. Rootless Docker needs cgroup v2, and "
            "systemd's `Delegate=cpu memory pids` for user@.service."
        )


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _endpoint() -> dict[str, Any]:
    endpoint: dict[str, Any] = {**kwargs_from_env()}
    if not os.environ.get("DOCKER_HOST"):
        endpoint = docker.ContextAPI.kwargs_from_context() | endpoint
    if "base_url" not in endpoint:
        raise BadInput("Docker's current context does not exist. See `docker context ls`.")
    if endpoint["base_url"].startswith("ssh://"):
        raise BadInput(
            f"Sweepyard cannot use Docker at {endpoint['base_url']}. Run a worker there, or "
            "forward its socket with `ssh -L` and set DOCKER_HOST to that."
        )
    return endpoint


def _client(endpoint: Mapping[str, Any], timeout: int, version: str) -> docker.APIClient:
    api = docker.APIClient(version=version, timeout=timeout, max_pool_size=64, **endpoint)
    api.trust_env = False  # or each request searches the environment for a proxy
    return api
