"""Finding and removing what dead workers left in the namespace."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from sweepyard.worker.backend import Removable
from sweepyard.worker.kubernetes import states
from sweepyard.worker.kubernetes.api import OWNER, Api, ApiError, Json
from sweepyard.worker.kubernetes.manifests import SIDECAR, label_of

_KINDS = {"pods": "pod", "persistentvolumeclaims": "volume"}
_ENDED_SECONDS = 10
_UNUSED_SECONDS = 2 * 3600


class NamespaceCleaner:
    """The nodes and the registry keep their own images within bounds, so it has no caches."""

    def __init__(self, api: Api, owner: str, held: Collection[str]) -> None:
        self._api, self._owner, self._held = api, owner, held

    def owners(self, known_alive: Collection[str] = ()) -> dict[str, bool]:
        alive, owned = {label_of(each) for each in known_alive}, defaultdict[str, list[Json]](list)
        for each in self._found(OWNER).values():
            owned[each["metadata"]["labels"][OWNER]].append(each)
        now = time.time()
        return {owner: owner in alive or may_be_alive(each, now) for owner, each in owned.items()}

    def belongings(self, owner: str) -> list[Removable]:
        return [*map(self._removable, self._found(f"{OWNER}={label_of(owner)}"))]

    def stopped(self) -> list[Removable]:
        mine = self._found(f"{OWNER}={label_of(self._owner)}")
        return [self._removable(path) for path in mine if path not in self._held]

    def announce_use(self) -> None:
        pass

    def excess(self, cap_bytes: float, spare_recent: bool = True) -> list[Removable]:
        return []

    def remove(self, found: Sequence[Removable]) -> list[Removable]:
        removed = []
        for each in found:
            with suppress(ApiError):
                each.remove()
                removed.append(each)
        return removed

    def _found(self, selector: str) -> dict[str, Json]:
        """By path, and short of what is being deleted."""
        return {
            f"{resource}/{each['metadata']['name']}": each
            for resource in _KINDS
            for each in self._api.call("GET", resource, labelSelector=selector)["items"]
            if not each["metadata"].get("deletionTimestamp")
        }

    def _removable(self, path: str) -> Removable:
        resource, _, name = path.partition("/")
        return Removable(_KINDS[resource], name, partial(self._api.call, "DELETE", path))


def may_be_alive(owned: Sequence[Json], now: float) -> bool:
    """A sidecar ends by itself when its worker does, and a live worker then deletes the pod.

    So an owner with none running and one long ended is dead, as is one that has long made nothing.
    """
    sidecars = [states.container_state(each, SIDECAR) for each in owned]
    if any("running" in state for state in sidecars):
        return True
    ends = [state["terminated"].get("finishedAt") for state in sidecars if "terminated" in state]
    times = (*filter(None, ends), *(each["metadata"]["creationTimestamp"] for each in owned))
    latest = max(datetime.fromisoformat(each).timestamp() for each in times)
    return now - latest < (_ENDED_SECONDS if ends else _UNUSED_SECONDS)
