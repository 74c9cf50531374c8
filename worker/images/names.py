"""Image references, which Docker lets people spell in several ways."""

import hashlib
import re
from collections.abc import Collection, Mapping

from sweepyard.worker.backend import Image

BASE = "sweepyard-base"
"""In a task, this name means the image that is built from images/base."""
KEPT = "sweepyard-image"
"""The repository of tasks' images that no registry has."""

_PULLED = "sweepyard-pulled"
_OUR_REPOSITORIES = (KEPT, _PULLED, BASE, "sweepyard-tools", "sweepyard-redis")
_HUB = re.compile(r"^((index\.|registry-1\.)?docker\.io/)?(library/(?=[^/]*$))?")
_TAG = re.compile(r":[^:/]+$")
_REFERENCE = re.compile(r"\w[\w.-]*(:\d+)?(/\w[\w.-]*)*(:\w[\w.-]*)?(@\w+:[0-9a-f]+)?", re.ASCII)


def is_reference(name: str) -> bool:
    return len(name) < 1000 and bool(_REFERENCE.fullmatch(name))


def repository(reference: str) -> str:
    return _HUB.sub("", _TAG.sub("", reference.partition("@")[0]))


def canonical(reference: str) -> str:
    short = _HUB.sub("", reference)
    return short if _TAG.search(short) else f"{short}:latest"


def kept(image_id: str) -> str:
    """Engines' image stores give one image different ids, but a tag travels with it."""
    return f"{KEPT}:{image_id.removeprefix('sha256:')}"


def derived(image: Image, change: str) -> str:
    """The same on each worker that makes that change, so that they can share builds on it."""
    identity = f"{image.reference} {image.platform} {change}"
    return f"{KEPT}:{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def pull_tag(reference: str, image_id: str) -> str:
    """A tag which says that we pulled the image from that reference's repository."""
    digest = hashlib.sha256(f"{repository(reference)} {image_id}".encode())
    return f"{_PULLED}:{digest.hexdigest()[:32]}"


def ours(image_id: str, references: Collection[str]) -> list[str]:
    """The image's names that we gave it, or that came with our pull. The rest are a user's."""
    spelt = set(map(canonical, references))
    return [
        each
        for each in references
        # Podman puts an image that was loaded from a file under localhost/.
        if repository(each).removeprefix("localhost/") in _OUR_REPOSITORIES
        or pull_tag(each, image_id) in spelt
    ]


def map_entry(name: str, image_map: Mapping[str, str]) -> dict[str, str]:
    """The entry that replaces this image, if any. One for a tag also covers tag@digest."""
    for spelling in (canonical(name), canonical(name.partition("@")[0])):
        for original, replacement in image_map.items():
            if canonical(original) == spelling:
                return {original: replacement}
    return {}
