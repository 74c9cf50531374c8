"""Keeps the images and bundles that Sweepyard put on a Docker engine under a size cap.

Workers that share an engine need share nothing else, so each tells the others what it has used
lately in the labels of an empty volume.
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from docker import APIClient
from docker.errors import NotFound

from worker.bundles.volumes import KEY as BUNDLE
from worker.images.stock import PULLED
from worker.sandbox.engine import OURS, OWNER, Engine
from worker.service.orphans import Thing, remove_all, timestamp

WARM_SECONDS = 3600
_MARKS = f"{BUNDLE}.volume"
_USED = "sweepyard.used"
_REPOSITORIES = ("sweepyard-image", "sweepyard-base", "sweepyard-tools", "sweepyard-redis", PULLED)


def announce_use(engine: Engine, last_used: Mapping[str, float]) -> None:
    """Takes the times at which this worker last used each image id and bundle volume."""
    api, mine = engine.api, {"label": [_USED, f"{OWNER}={engine.owner}"]}
    earlier = [each["Name"] for each in api.volumes(mine)["Volumes"] or ()]
    latest = dict(sorted(last_used.items(), key=lambda use: use[1])[-1000:])
    labels = {**engine.labels, _USED: json.dumps(latest)}
    api.create_volume(f"sweepyard-used-{uuid.uuid4().hex}", labels=labels)
    remove_all(Thing("volume", name, partial(api.remove_volume, name)) for name in earlier)


def excess(api: APIClient, cap_bytes: float, warm_seconds: float = WARM_SECONDS) -> list[Thing]:
    """The least recently used that must go, short of any that is in use or still warm."""
    usage = api.df()
    last_used: dict[str, float] = {}
    for volume in usage["Volumes"] or ():
        for key, when in json.loads((volume["Labels"] or {}).get(_USED, "{}")).items():
            last_used[key] = max(when, last_used.get(key, 0))
    entries = [*_images(api, usage), *_volumes(api, usage)]
    size = sum(thing.bytes for thing, *_ in entries)
    idle = [
        (max(made, last_used.get(key, 0)), thing) for thing, key, made, busy in entries if not busy
    ]
    chosen = []
    for used, thing in sorted(idle, key=lambda entry: entry[0]):
        if (size > cap_bytes or not cap_bytes) and time.time() - used >= warm_seconds:
            chosen.append(thing)
            size -= thing.bytes
    return chosen


_Entry = tuple[Thing, str, float, bool]
"""With its key in `last_used`, when it came to this engine, and whether a container uses it."""


def _images(api: APIClient, usage: dict[str, Any]) -> Iterator[_Entry]:
    def remove(tags: list[str]) -> None:
        for tag in tags:
            with suppress(NotFound):  # A digest goes with its repository's last tag.
                api.remove_image(tag)

    for image in usage["Images"] or ():
        tags = image["RepoTags"] or []
        ours = [tag for tag in tags if tag.rpartition(":")[0] in _REPOSITORIES]
        if not ours:
            continue
        # An image that we pulled came with its registry's name. Any further name is a user's.
        pulled = any(tag.startswith(f"{PULLED}:") for tag in ours)
        sources = {digest.partition("@")[0] for digest in image["RepoDigests"] or () if pulled}
        ours += (tag for tag in tags if tag.rpartition(":")[0] in sources)
        if pulled and len(ours) == len(tags):
            ours += image["RepoDigests"] or ()
        size = image["Size"] - max(0, image["SharedSize"])
        details = api.inspect_image(image["Id"])  # type: ignore[no-untyped-call]
        tagged = timestamp(details["Metadata"]["LastTagTime"])
        thing = Thing("image", ours[0], partial(remove, ours), size)
        yield thing, image["Id"], tagged, image["Containers"] > 0


def _volumes(api: APIClient, usage: dict[str, Any]) -> Iterator[_Entry]:
    for volume in usage["Volumes"] or ():
        name, labels, use = volume["Name"], volume["Labels"] or {}, volume["UsageData"]
        if OURS in labels and OWNER not in labels:
            kind = "bundle" if BUNDLE in labels else "volume"
            thing = Thing(kind, name, partial(api.remove_volume, name), max(0, use["Size"]))
            yield (
                thing,
                labels.get(_MARKS, name),
                timestamp(volume["CreatedAt"]),
                use["RefCount"] > 0,
            )
