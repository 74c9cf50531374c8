"""What is learnt about trials later, kept beside their results, which are never rewritten."""

import math
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, SupportsFloat

from pydantic import FiniteFloat, ValidationError

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.records import read_record
from sweepyard.orchestrator.archive.store import Store, Unreadable, in_parallel
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.result import Result

_KEY = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")
_BATCH = 20_000


class Annotation(Frozen):
    trial: str
    attempt: str
    """It says nothing about any other attempt at the trial."""
    value: FiniteFloat | str | None = None
    """A truth value is 1 or 0. None takes an earlier one back."""
    labelled_by: str | None = None
    """The model that gave the value. None if the user did."""
    question: str | None = None
    """What that model was asked."""
    reason: str | None = None
    quote: str | None = None
    """The words of the transcript that the value rests on."""
    speaker: str | None = None
    """Whose words they are: `assistant`, `tool`, `task`, `grader` and so on."""
    call: int | None = None
    """The number of the call that holds them."""


def annotation_of(result: Result, value: object) -> Annotation:
    """Takes numpy's numbers too. A NaN, which a frame has for what is missing, is no value."""
    if isinstance(value, SupportsFloat) and not isinstance(value, str):
        value = None if math.isnan(value) else float(value)
    try:
        return Annotation(trial=result.trial, attempt=result.attempt, value=value)
    except ValidationError:
        raise BadInput(
            f"The annotation of {result.trial} is {value!r:.80}. Give a finite number, a truth "
            "value, a text or None."
        ) from None


class _Batch(Frozen):
    format: Literal[1] = 1
    annotations: tuple[Annotation, ...]


class _Cache(Frozen):
    """Batches by their place below the sweep's annotations."""

    format: Literal[1] = 1
    batches: dict[str, _Batch]


def check_key(key: str) -> None:
    if not _KEY.fullmatch(key):
        raise BadInput(
            f"{key!r} cannot name an annotation. Use up to 100 lower-case letters, digits, "
            "dots, dashes and underscores, starting with a letter or a digit."
        )


class Annotations:
    """Of one sweep. Each write is a file of its own, so any number of writers need no lock."""

    def __init__(self, store: Store, sweep: str) -> None:
        self._store, self._prefix = store, layout.annotations(sweep)
        self._cache_key = layout.annotation_cache(sweep)
        self._batches: dict[str, _Batch] = {}
        self._latest: dict[str, list[Annotation]] = {}

    def add(self, key: str, annotations: Iterable[Annotation]) -> None:
        check_key(key)
        every = tuple(annotations)
        for start in range(0, len(every), _BATCH):
            name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json"
            batch = _Batch(annotations=every[start : start + _BATCH])
            content = batch.model_dump_json(exclude_none=True).encode()
            self._store.write(f"{self._prefix}{key}/{name}", content)

    def read(self) -> dict[str, list[Annotation]]:
        """By key, the latest for each attempt. Until more is written, it is the same object."""
        names = sorted(key.removeprefix(self._prefix) for key in self._store.keys(self._prefix))
        if names == list(self._batches):
            return self._latest
        self._batches = self._fetch(names)
        latest = defaultdict[str, dict[tuple[str, str], Annotation]](dict)
        for name, batch in self._batches.items():
            latest[name.partition("/")[0]] |= {
                (it.trial, it.attempt): it for it in batch.annotations
            }
        kept = {
            key: [it for it in of.values() if it.value is not None] for key, of in latest.items()
        }
        self._latest = {key: annotations for key, annotations in kept.items() if annotations}
        return self._latest

    def of(self, result: Result) -> dict[str, Annotation]:
        """By key, those of the attempt that the result shows."""
        every = ((key, each) for key, found in self.read().items() for each in found)
        return {
            key: it for key, it in every if (it.trial, it.attempt) == (result.trial, result.attempt)
        }

    def cache(self) -> None:
        """Copies them into one file. A scan writes thousands, and each costs a reader a request."""
        self.read()
        content = _Cache(batches=self._batches).model_dump_json(exclude_none=True)
        self._store.write(self._cache_key, content.encode())

    def _fetch(self, names: list[str]) -> dict[str, _Batch]:
        """A batch never changes, so any copy of it will do."""
        known = self._batches
        if len(names) - len(known) > self._store.parallelism:
            with suppress(Unreadable):
                cache = read_record(self._store, _Cache, self._cache_key)
                known = cache.batches | known if cache else known

        def fetch(name: str) -> _Batch:
            return read_record(self._store, _Batch, self._prefix + name) or _Batch(annotations=())

        missing = [name for name in names if name not in known]
        known = known | dict(zip(missing, in_parallel(self._store, fetch, missing), strict=True))
        return {name: known[name] for name in names}
