"""The connection to Docker, and the labels by which we know our own."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.utils import kwargs_from_env

from orchestrator.errors import BadInput

OURS = "sweepyard"
OWNER = "sweepyard.owner"


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    """Blocking: call it through asyncio.to_thread."""
    owner: str
    address: str

    @property
    def labels(self) -> dict[str, str]:
        """For what dies with this worker. Caches that outlive it carry `OURS` alone."""
        return {OURS: "1", OWNER: self.owner}

    @asynccontextmanager
    async def container(self, config: dict[str, Any]) -> AsyncIterator[str]:
        """Created to be attached to. It stops by itself if this worker dies."""
        config = {**config, "Labels": self.labels, "OpenStdin": True, "StdinOnce": True}
        config["HostConfig"] = {"LogConfig": {"Type": "none"}, **config["HostConfig"]}
        async with owned(
            lambda: self.api.create_container_from_config(config)["Id"],  # type: ignore[no-untyped-call]
            lambda container: self.api.remove_container(container, v=True, force=True),
        ) as container:
            yield container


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


def connect(owner: str) -> Engine:
    try:
        address = os.environ.get("DOCKER_HOST") or docker.ContextAPI.get_current_context().Host
        options: dict[str, Any] = {**kwargs_from_env(), "base_url": address}
        api = docker.APIClient(version="auto", timeout=600, max_pool_size=64, **options)
    except DockerException as error:
        raise BadInput(
            f"Docker is out of reach ({error}). Start it, or set DOCKER_HOST; "
            "`docker ps` must work for this user."
        ) from error
    api.trust_env = False  # or each request searches the environment for a proxy
    return Engine(api, owner, str(address))
