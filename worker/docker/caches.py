"""Keeps the images and bundles that Sweepyard put on a Docker engine under a size cap.

Workers that share an engine need share nothing else, so each tells the others what it has used
lately in the labels of an empty volume.
"""

import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from docker import APIClient
from docker.errors import APIError, NotFound

from sweepyard.worker.backend import Removable
from sweepyard.worker.docker.bundles import KEY as BUNDLE
from sweepyard.worker.docker.bundles import VOLUME
from sweepyard.worker.docker.engine import OURS, OWNER, Engine, timestamp
from sweepyard.worker.images import names

WARM_SECONDS = 3600
_USED = "sweepyard.used"


def announce_use(engine: Engine, last_used: Mapping[str, float]) -> None:
    """Takes the times at which this worker last used each image id and bundle volume."""
    api, mine = engine.api, {"label": [_USED, f"{OWNER}={engine.owner}"]}
    earlier = [each["Name"] for each in api.volumes(mine)["Volumes"] or ()]
    latest = dict(sorted(last_used.items(), key=lambda use: use[1])[-1000:])
    labels = {**engine.labels, _USED: json.dumps(latest)}
    api.create_volume(f"sweepyard-used-{uuid.uuid4().hex}", labels=labels)
    for name in earlier:
        with suppress(APIError):
            api.remove_volume(name)


def excess(api: APIClient, cap_bytes: float, warm_seconds: float = WARM_SECONDS) -> list[Removable]:
    """The least recently used that must go, short of any that is in use or still warm."""
    # Of `df`, only the sizes and counts hold on Podman.
    usage, volumes = api.df(), api.volumes({"label": OURS})["Volumes"] or ()
    last_used: dict[str, float] = {}
    for volume in volumes:
        for key, when in json.loads(volume["Labels"].get(_USED, "{}")).items():
            last_used[key] = max(when, last_used.get(key, 0))
    cached = [*_images(api, usage), *_volumes(api, volumes, usage)]
    size = sum(each.item.bytes for each in cached)
    idle = [
        (max(each.arrived, last_used.get(each.key, 0)), each.item)
        for each in cached
        if not each.in_use
    ]
    chosen = []
    for used, item in sorted(idle, key=lambda entry: entry[0]):
        if (size > cap_bytes or not cap_bytes) and time.time() - used >= warm_seconds:
            chosen.append(item)
            size -= item.bytes
    return chosen


class _Cached(NamedTuple):
    item: Removable
    key: str
    """By which workers say that they used it."""
    arrived: float
    in_use: bool


def _images(api: APIClient, usage: dict[str, Any]) -> Iterator[_Cached]:
    def remove(references: list[str]) -> None:
        for reference in references:
            with suppress(NotFound):  # A digest goes with its repository's last tag.
                api.remove_image(reference)

    measured = {each["Id"].removeprefix("sha256:"): each for each in usage["Images"] or ()}
    for image in api.images():
        every = {*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())}
        tags = {each for each in every if "@" not in each}
        ours = set(names.ours(image["Id"], every))
        if not (ours & tags and (use := measured.get(image["Id"].removeprefix("sha256:")))):
            continue
        if tags <= ours:
            going = [*sorted(tags), *sorted(ours - tags)]
            size = use["Size"] - max(0, use["SharedSize"])
        else:  # It has a user's name too, so it only loses ours.
            going, size = sorted(ours & tags), 0
        details = api.inspect_image(image["Id"])  # type: ignore[no-untyped-call]
        tagged = max(timestamp(details["Metadata"]["LastTagTime"]), image["Created"])
        item = Removable("image", going[0], partial(remove, going), size)
        yield _Cached(item, image["Id"], tagged, in_use=use["Containers"] > 0)


def _volumes(
    api: APIClient, volumes: Iterable[dict[str, Any]], usage: dict[str, Any]
) -> Iterator[_Cached]:
    measured = {each["Name"]: each["UsageData"] for each in usage["Volumes"] or ()}
    for volume in volumes:
        name, labels = volume["Name"], volume["Labels"]
        if OWNER not in labels and (use := measured.get(name)):
            kind = "bundle" if BUNDLE in labels else "volume"
            item = Removable(kind, name, partial(api.remove_volume, name), max(0, use["Size"]))
            made = timestamp(volume["CreatedAt"])
            yield _Cached(item, labels.get(VOLUME, name), made, in_use=use["RefCount"] > 0)
