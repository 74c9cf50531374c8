"""The connection to Docker, and the labels by which we know our own."""

from dataclasses import dataclass

import docker
from docker.errors import DockerException

from orchestrator.errors import BadInput

OURS = "sweepyard"
OWNER = "sweepyard.owner"


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    """Blocking: call it through asyncio.to_thread."""
    owner: str

    @property
    def labels(self) -> dict[str, str]:
        """For what dies with this worker. Caches that outlive it carry `OURS` alone."""
        return {OURS: "1", OWNER: self.owner}


def connect(owner: str) -> Engine:
    try:
        api = docker.from_env(version="auto", timeout=600, max_pool_size=64).api
    except DockerException as error:
        raise BadInput(
            f"Docker is out of reach ({error}). Start it, or set DOCKER_HOST; "
            "`docker ps` must work for this user."
        ) from error
    return Engine(api, owner)
