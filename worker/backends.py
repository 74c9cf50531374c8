"""Which backend a worker uses. No other module above the seam names one."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.settings import Settings
from sweepyard.worker.backend import Backend
from sweepyard.worker.docker.backend import open_docker
from sweepyard.worker.docker.engine import describe
from sweepyard.worker.docker.redis import redis_container
from sweepyard.worker.once import Exclusive

__all__ = ["OpenBackend", "describe_backend", "open_backend", "redis_container"]

OpenBackend = Callable[[Settings, Store, str, Exclusive], AbstractAsyncContextManager[Backend]]
"""Takes the settings, the archive, the worker's name and the fleet's locks."""


def open_backend(
    settings: Settings, store: Store, owner: str, exclusive: Exclusive
) -> AbstractAsyncContextManager[Backend]:
    if settings.sandbox.backend == "docker":
        return open_docker(settings, store, owner, exclusive)
    # Its client is slow to import.
    from sweepyard.worker.kubernetes.backend import open_kubernetes

    return open_kubernetes(settings, store, owner, exclusive)


def describe_backend(settings: Settings) -> tuple[str, float | None]:
    """What it is, and by how many seconds our clock is ahead of its own. Raises BadInput."""
    if settings.sandbox.backend == "docker":
        return describe()
    from sweepyard.worker.kubernetes.backend import describe as describe_cluster

    return describe_cluster(settings), None
