"""Where each page is. A path holds only characters that are safe in a URL and as a file name."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from sweepyard.orchestrator.errors import did_you_mean

FORMATS = ("html", "md", "json")

_ORIGIN = re.compile(r"^https?://[^/]*")
_UNSAFE = re.compile(r"[^A-Za-z0-9._@-]+")
_LONGEST_VARIANT = 140
"""With a sweep's name before it, that is about the 255 bytes that a file's name may have."""

Query = tuple[tuple[str, str], ...]


class NotFound(Exception):
    """No page has this address."""


class Address(NamedTuple):
    path: str
    """With no leading slash and no suffix."""
    query: Query = ()
    live_only: bool = False
    """Left out of a static site, which cannot hold every filter and pairing."""
    context: Query = ()
    """The filters and choices that a browser takes along, so that the way back keeps them."""
    fragment: str = ""

    @classmethod
    def parse(cls, url: str) -> tuple[Self, str]:
        """The address, and the format that its suffix asks for."""
        whole, _, query = _ORIGIN.sub("", url).lstrip("/").partition("?")
        path, _, suffix = whole.rpartition(".")
        if suffix not in FORMATS:
            path, suffix = whole, "html"
        return cls(path or HOME.path, tuple(sorted(parse_qsl(query)))), suffix

    def get(self, name: str, default: str = "") -> str:
        return dict(self.query).get(name, default)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.query if key == name]

    def where(self, **changes: object) -> Self:
        """An empty value removes its key."""
        kept = [pair for pair in self.query if pair[0] not in changes]
        new = [(key, str(value)) for key, value in changes.items() if value]
        return self._replace(query=tuple(sorted((*kept, *new))))

    def coming_from(self, here: "Address", keys: Collection[str]) -> Self:
        return self._replace(context=tuple(pair for pair in here.query if pair[0] in keys))

    def live(self, **changes: object) -> Self:
        return self.where(**changes)._replace(live_only=True)

    def below(self, *names: object) -> Self:
        return type(self)("/".join((self.path, *(slug(str(name)) for name in names))))

    def url(self, suffix: str) -> str:
        """On the server, from its root."""
        bare = "" if self.path == HOME.path else self.path
        path = bare if suffix == "html" else f"{self.path}.{suffix}"
        return f"{path}?{urlencode(self.query)}" if self.query else path

    def file(self, suffix: str) -> str:
        """In a static site."""
        variant = "".join(f"~{key}-{slug(value)}" for key, value in self.query)
        if len(variant) > _LONGEST_VARIANT:
            variant = f"~{slug(variant)}"
        return f"{self.path}{variant}.{suffix}"


@lru_cache(maxsize=1 << 16)
def slug(name: str) -> str:
    """The name itself where it can be, so that addresses can be guessed."""
    plain = _UNSAFE.sub("-", name)[:200].strip("-.")
    if plain and plain == name and name.rpartition(".")[2] not in FORMATS:
        return name
    return f"{plain[:80] or 'x'}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def named(kind: str, wanted: str, names: Iterable[str]) -> str:
    """The one of `names` that has this slug."""
    by_slug = {slug(name): name for name in names}
    if wanted not in by_slug:
        raise NotFound(f"There is no {kind} {wanted!r}.{did_you_mean(wanted[:200], by_slug)}")
    return by_slug[wanted]


HOME = Address("index")
FLEET = Address("fleet", live_only=True)
SEARCH = Address("search", live_only=True)
REPORT = Address("report", live_only=True)
COMPARE = Address("compare", live_only=True)
SIDE_BY_SIDE = Address("side-by-side", live_only=True)
HARNESSES = Address("harnesses")
TASKS = Address("tasks")


def sweep(name: str) -> Address:
    return Address("sweeps").below(name)


def trial(sweep_name: str, trial_id: str) -> Address:
    return Address(f"sweeps/{slug(sweep_name)}/trials/{trial_id}")


def category(taskset: str, name: str) -> Address:
    return Address("categories").below(taskset, name)
