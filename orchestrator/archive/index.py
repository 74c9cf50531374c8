"""A cache of a sweep's results, as immutable segments. Deleting it loses nothing."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass

import orjson
import zstandard

from orchestrator.archive import layout
from orchestrator.archive.store import Store, in_parallel
from orchestrator.spec.result import Result

_SEALED = "sealed"


@dataclass(frozen=True)
class Row:
    """A result's JSON, with as much of it parsed as merging needs."""

    json: bytes
    trial: str
    scored: bool
    attempts: int

    @classmethod
    def parse(cls, json: bytes) -> "Row":
        fields = orjson.loads(json)
        return cls(json, fields["trial"], fields["reward"] is not None, fields["attempts"])

    @classmethod
    def of(cls, result: Result) -> "Row":
        json = result.model_dump_json().encode()
        return cls(json, result.trial, result.reward is not None, result.attempts)


class Index:
    def __init__(self, store: Store, sweep: str) -> None:
        self._store, self._prefix = store, layout.index(sweep)

    def append(self, rows: Iterable[Row], *, sealed: bool = False) -> None:
        name = f"{_SEALED if sealed else 'part'}-{uuid.uuid4().hex}.jsonl.zst"
        lines = b"".join(row.json + b"\n" for row in rows)
        self._store.write(self._prefix + name, zstandard.compress(lines))

    def segments(self) -> list[str]:
        return list(self._store.keys(self._prefix))

    def is_sealed(self, segments: list[str]) -> bool:
        """Whether these hold every result. Any later append breaks the seal, with no locking."""
        return len(segments) == 1 and segments[0].startswith(self._prefix + _SEALED)

    def contents(self) -> tuple[list[str], list[bytes]]:
        """The segments, and the JSON Lines of each."""
        while True:
            segments = self.segments()
            try:
                return segments, in_parallel(self._store, self._lines, segments)
            except FileNotFoundError:
                continue  # A compactor has just merged it into another.

    def read(self) -> tuple[list[str], dict[str, Row]]:
        """The segments, and the last word that they have on each trial."""
        segments, contents = self.contents()
        rows = (Row.parse(line) for lines in contents for line in lines.splitlines())
        ranked = sorted(rows, key=lambda row: (row.scored, row.attempts))
        return segments, {row.trial: row for row in ranked}

    def replace(self, segments: list[str], rows: Iterable[Row], *, sealed: bool = False) -> None:
        self.append(rows, sealed=sealed)
        in_parallel(self._store, self._store.delete, segments)

    def _lines(self, segment: str) -> bytes:
        return zstandard.decompress(self._store.read(segment))
