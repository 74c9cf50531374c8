"""The ways from one page to its neighbours."""

from collections.abc import Collection, Mapping
from math import ceil
from typing import TypedDict

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address, NotFound
from sweepyard.orchestrator.web.page import Choice, Link

SWEEPS = Link("Sweeps", addresses.HOME)
TASKS = Link("Tasks", addresses.TASKS)
EXACT_FILTERS = ("harness", "model", "taskset", "category", "difficulty", "outcome")
FILTERS = ("task", *EXACT_FILTERS, "result", "where")
_USUAL_MILLISECONDS, _MOST_MILLISECONDS = 100, 10_000


class Neighbours(TypedDict):
    previous: Link | None
    next: Link | None


def whole_number(here: Address, name: str, default: int) -> int:
    text = here.get(name, str(default))
    if not (text.isdecimal() and len(text) < 12):
        raise BadInput(f"`{name}` must be a whole number, not {text[:40]!r}.")
    return int(text)


def seconds_allowed(here: Address) -> float:
    """For a page that reads transcripts, and does more each time that it is asked for."""
    return min(whole_number(here, "ms", _USUAL_MILLISECONDS), _MOST_MILLISECONDS) / 1000


def sort_of(here: Address, columns: Collection[str]) -> tuple[str, bool] | None:
    """The column that a paged table is sorted by, and whether downwards."""
    column = here.get("sort").removeprefix("-")
    return (column, here.get("sort").startswith("-")) if column in columns else None


def is_on(here: Address, name: str) -> bool:
    return here.get(name).lower() not in ("", "0", "no", "false")


def paged(here: Address, total: int, size: int) -> tuple[slice, Neighbours]:
    number, last = whole_number(here, "page", 1), max(1, ceil(total / size))
    if not 1 <= number <= last:
        raise NotFound(f"There is no page {number}: the last is {last}.")

    def to(page: int) -> Link | None:
        address = here.where(page=page if page > 1 else None)
        return Link(f"Page {page} of {last}", address) if 1 <= page <= last else None

    return slice((number - 1) * size, number * size), {
        "previous": to(number - 1),
        "next": to(number + 1),
    }


def beside(name: str, names: list[str], parent: Address) -> Neighbours:
    def to(at: int) -> Link | None:
        return Link(names[at], parent.below(names[at])) if 0 <= at < len(names) else None

    at = names.index(name)
    return {"previous": to(at - 1), "next": to(at + 1)}


def choice(here: Address, label: str, key: str, options: Mapping[str, str]) -> list[Choice]:
    """Texts by value, of which the first is the default. Nothing if there is only that."""
    default = next(iter(options), "")
    links = [
        Link(
            text,
            here.where(page=None, **{key: None if value == default else value}),
            current=value == here.get(key, default),
        )
        for value, text in options.items()
    ]
    return [Choice(label, links)] if len(links) > 1 else []


def sweep_tabs(here: Address, sweep: str) -> list[Link]:
    top = addresses.sweep(sweep)
    kept = {*FILTERS, "by", "metric", "pool"}
    names = ("Grid", "Trials", "Failures", "Annotations")
    # A filter that was set to read some trials must not go on to change the means.
    pages = {"Leaderboard": top.coming_from(here, kept - {"where"})}
    pages |= {name: top.below(name.lower()).coming_from(here, kept) for name in names}
    return tabs(here, pages | {"Compare": addresses.COMPARE.where(base=sweep)})


def compare_tabs(here: Address) -> list[Link]:
    return tabs(here, {"Two sides": addresses.COMPARE, "Several sweeps": addresses.REPORT})


def tabs(here: Address, pages: Mapping[str, Address]) -> list[Link]:
    return [Link(text, address, address.path == here.path) for text, address in pages.items()]
