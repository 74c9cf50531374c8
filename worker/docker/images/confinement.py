"""What a build may reach and use, as Docker's builder and Podman's are each told it.

Both take the same request. But Podman ignores Docker's network modes, and would build on the
host's network, and it lets a step run on after the build is called off.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from docker import APIClient
from docker.errors import NotFound

from sweepyard.orchestrator.settings import SandboxSettings
from sweepyard.orchestrator.units import MB
from sweepyard.worker.docker.attach import attached
from sweepyard.worker.docker.engine import Engine

_LEAST_MEMORY = 8192 * MB
_SANDBOXES_WORTH = 4  # Compilers and package managers need more than what they install does.
_REAP_AND_WAIT = "from signal import *; signal(SIGCHLD, SIG_IGN); open(0).read()"


@dataclass(frozen=True)
class Confinement:
    """For a task's build. Sweepyard's own have only the limit on memory."""

    network: str
    """The container whose network the steps join."""
    resolvers: Sequence[str]
    free_bytes: Callable[[], Awaitable[int]]
    """Of the engine's disk."""
    ceilings: SandboxSettings

    @property
    def processes(self) -> int:
        return _SANDBOXES_WORTH * self.ceilings.processes

    @property
    def storage_mb(self) -> int:
        return _SANDBOXES_WORTH * self.ceilings.storage_mb


@asynccontextmanager
async def build_options(
    engine: Engine, confinement: Confinement | None
) -> AsyncIterator[dict[str, str]]:
    """Good for as long as the context lasts."""
    memory = str(max(_LEAST_MEMORY, engine.info["MemTotal"] // 2))
    options = {"memory": memory, "memswap": memory}
    if confinement is None:
        yield options
    elif engine.is_podman:
        async with _for_podman(engine, confinement) as more:
            yield options | more
    else:
        yield options | _for_docker(confinement)


def _for_docker(confinement: Confinement) -> dict[str, str]:
    largest = confinement.storage_mb * MB
    return {
        "networkmode": f"container:{confinement.network}",
        "ulimits": json.dumps([{"Name": "fsize", "Soft": largest, "Hard": largest}]),
    }


@asynccontextmanager
async def _for_podman(engine: Engine, confinement: Confinement) -> AsyncIterator[dict[str, str]]:
    """The steps join the PID namespace of a container that only waits, and so end with it."""
    network = await asyncio.to_thread(engine.api.inspect_container, confinement.network)
    config = {
        "Image": network["Image"],
        "Entrypoint": ["python3", "-c", _REAP_AND_WAIT],
        "HostConfig": {"NetworkMode": "none", "CapDrop": ["ALL"], "ReadonlyRootfs": True},
    }
    async with attached(engine, config) as stream:
        waiting = await asyncio.to_thread(engine.api.inspect_container, stream.container)
        namespaces = {
            "network": f"/proc/{network['State']['Pid']}/ns/net",
            "pid": f"/proc/{waiting['State']['Pid']}/ns/pid",
        }
        limits = {"fsize": confinement.storage_mb * MB, "nproc": confinement.processes}
        yield {
            "nsoptions": json.dumps([{"Name": k, "Path": path} for k, path in namespaces.items()]),
            "dnsservers": json.dumps(confinement.resolvers),
            "ulimits": json.dumps([f"{name}={most}:{most}" for name, most in limits.items()]),
        }


def limit_processes(engine: Engine, container: str, most: int) -> None:
    """Docker's builder takes no such limit, but names each step's container before it starts."""
    engine.request("POST", f"/containers/{container}/update", json={"PidsLimit": most})


def written_bytes(api: APIClient, layers: Sequence[str], containers: Sequence[str]) -> int:
    """By the steps that made those images, and those that run in the containers. Blocks."""
    running = api.containers(size=True, filters={"id": [*containers]}) if containers else []
    total = sum(int(each.get("SizeRw", 0)) for each in running)
    for image in layers:
        with suppress(NotFound):
            total += api.history(image)[0]["Size"]  # type: ignore[no-untyped-call]
    return total
