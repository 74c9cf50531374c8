"""Finding and removing what dead workers left on a Docker engine, which live ones may share."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound

from sweepyard.worker.backend import Removable
from sweepyard.worker.docker import caches
from sweepyard.worker.docker.engine import OWNER, Engine, timestamp

_STOPPED_SECONDS = 10
_UNUSED_SECONDS = 3600


class DockerCleaner:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._api = engine, engine.api

    def owners(self, known_alive: Collection[str] = ()) -> dict[str, bool]:
        """A container that a worker is attached to stops by itself when the worker dies, and a
        live worker removes a stopped one at once. So an owner with none running and one long
        stopped is dead, as is one that has made nothing for an hour.
        """
        api = self._api
        labelled: dict[str, Any] = {"label": OWNER}
        containers, newest = defaultdict[str, list[str]](list), defaultdict[str, float](float)
        for each in api.containers(all=True, filters=labelled):
            containers[each["Labels"][OWNER]].append(each["Id"])
            newest[each["Labels"][OWNER]] = max(newest[each["Labels"][OWNER]], each["Created"])
        for each in (*(api.volumes(labelled)["Volumes"] or ()), *api.networks(filters=labelled)):
            made = timestamp(each.get("CreatedAt") or each["Created"])
            newest[each["Labels"][OWNER]] = max(newest[each["Labels"][OWNER]], made)
        return {
            owner: owner in known_alive or _may_be_alive(api, containers[owner], made)
            for owner, made in newest.items()
        }

    def belongings(self, owner: str) -> list[Removable]:
        api, remove_snapshot = self._api, partial(self._api.remove_image, noprune=True)
        mine: dict[str, Any] = {"label": f"{OWNER}={owner}"}
        containers = (each["Id"] for each in api.containers(all=True, filters=mine))
        networks = (each["Name"] for each in api.networks(filters=mine))
        volumes = (each["Name"] for each in api.volumes(mine)["Volumes"] or ())
        snapshots = (each["Id"] for each in api.images(filters=mine))
        return [
            *(_container(api, each) for each in containers),
            *(Removable("network", each, partial(api.remove_network, each)) for each in networks),
            *(Removable("volume", each, partial(api.remove_volume, each)) for each in volumes),
            *(Removable("image", each, partial(remove_snapshot, each)) for each in snapshots),
        ]

    def stopped(self) -> list[Removable]:
        api, engine = self._api, self._engine
        mine: dict[str, Any] = {"label": f"{OWNER}={engine.owner}"}
        listed = [it for it in api.containers(all=True, filters=mine) if it["State"] != "running"]
        stops = _stops(api, [each["Id"] for each in listed if each["Id"] not in engine.held])
        long_ago = time.time() - 6 * _STOPPED_SECONDS
        return [_container(api, each) for each, at in stops.items() if at < long_ago]

    def announce_use(self) -> None:
        caches.announce_use(self._engine, self._engine.last_used.copy())

    def excess(self, cap_bytes: float, spare_recent: bool = True) -> list[Removable]:
        return caches.excess(self._api, cap_bytes, caches.WARM_SECONDS if spare_recent else 0)

    def remove(self, found: Sequence[Removable]) -> list[Removable]:
        """Docker itself refuses to remove what is in use."""
        removed = []
        for each in found:
            with suppress(APIError):
                each.remove()
                removed.append(each)
        return removed


def _may_be_alive(api: APIClient, containers: list[str], newest: float) -> bool:
    stops = _stops(api, containers).values()
    quiet_seconds = time.time() - max([newest, *stops])
    return quiet_seconds < (_STOPPED_SECONDS if stops else _UNUSED_SECONDS)


def _stops(api: APIClient, containers: list[str]) -> dict[str, float]:
    """When each attached container that has run was last in use."""
    stops = {}
    for container in containers:
        try:
            details = api.inspect_container(container)
        except NotFound:
            stops[container] = time.time()
            continue
        state = details["State"]
        if details["Config"]["OpenStdin"] and state["Status"] != "created":
            stops[container] = time.time() if state["Running"] else timestamp(state["FinishedAt"])
    return stops


def _container(api: APIClient, container: str) -> Removable:
    remove = partial(api.remove_container, container, v=True, force=True)
    return Removable("container", container[:12], remove)
