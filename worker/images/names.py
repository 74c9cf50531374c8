"""Image references, which Docker lets people spell in several ways."""

import re
from collections.abc import Mapping

from docker.utils import parse_repository_tag

_HUB = re.compile(r"^((index\.|registry-1\.)?docker\.io/)?(library/(?=[^/]*$))?")
_REFERENCE = re.compile(r"\w[\w.-]*(:\d+)?(/\w[\w.-]*)*(:\w[\w.-]*)?(@\w+:[0-9a-f]+)?", re.ASCII)


def is_reference(name: str) -> bool:
    return len(name) < 1000 and bool(_REFERENCE.fullmatch(name))


def repository(reference: str) -> str:
    return _HUB.sub("", parse_repository_tag(reference.partition("@")[0])[0])


def canonical(reference: str) -> str:
    short = _HUB.sub("", reference)
    return short if parse_repository_tag(short)[1] else f"{short}:latest"


def map_entry(name: str, image_map: Mapping[str, str]) -> dict[str, str]:
    """The entry that replaces this image, if any. One for a tag also covers tag@digest."""
    for spelling in (canonical(name), canonical(name.partition("@")[0])):
        for original, replacement in image_map.items():
            if canonical(original) == spelling:
                return {original: replacement}
    return {}
