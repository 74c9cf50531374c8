"""Which transcripts cannot hold some words, so that a search need not read them.

Each attempt has a Bloom filter of the letter sequences in its words. It may say that a word is
there when it is not, but never the reverse. The filters are a cache on the dashboard's own disk.
"""

import hashlib
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.store import Store, in_parallel

LOG_SEARCHED = 2**16
_SKIMMED_BYTES = 2**25
_SEQUENCES = (3, 4, 6)
_LARGEST_FILTER = 2**19
_BATCH, _KEYS_AT_ONCE = 32, 900
_WORD = re.compile(rb"[a-z0-9_]+")
_ONLY_WORDS = bytes(byte if _WORD.match(bytes([byte])) else 32 for byte in range(256))
# A record that stood in for a lost worker's is replaced if that worker comes back.
_KEY = pl.concat_str("sweep", "trial", "attempt", "outcome", separator="/")


def words_in(text: bytes) -> set[bytes]:
    """JSON escapes other characters, but never these, so stored calls need no parsing."""
    return set(text.lower().translate(_ONLY_WORDS).split())


def skim(files: AttemptFiles) -> bytes | None:
    """All that a search looks in, as it is stored. None if that is too much to hold."""
    calls = files.calls_as_stored(_SKIMMED_BYTES)
    log = files.log(layout.GRADER_LOG, LOG_SEARCHED)
    return calls + log.encode() if len(calls) < _SKIMMED_BYTES else None


class SearchIndex:
    """Threads and processes may share its file. If that fails, searches only slow down."""

    def __init__(self, store: Store, cache: Path) -> None:
        name = hashlib.sha256(store.address.encode()).hexdigest()[:16]
        self._store, self._path = store, cache / "search" / f"{name}-1.sqlite"

    def candidates(self, trials: pl.DataFrame, words: set[bytes]) -> list[int]:
        """The rows that may hold all of these, as words or as parts of words."""
        hashes = [int(each) for word in words for each in _hashes(word)]

        def may_hold(bits: bytes) -> bool:
            mask = len(bits) * 8 - 1
            return all(bits[(each & mask) >> 3] >> (each & 7) & 1 for each in hashes)

        keys = trials.select(_KEY).to_series().to_list()
        ruled_out = {key for key, bits in self._select("key, bits", keys) if not may_hold(bits)}
        return [number for number, key in enumerate(keys) if key not in ruled_out]

    def add(self, trials: pl.DataFrame, before_each: Callable[[], object]) -> None:
        """Reads the attempts that it lacks."""

        def entry(row: tuple[str, str, str, int, str]) -> tuple[str, bytes] | None:
            sweep, trial, attempt, calls, key = row
            before_each()
            text = skim(AttemptFiles(self._store, sweep, trial, attempt))
            if text is None or (calls and not text):  # The archive may be half copied.
                return None
            return key, _bloom_filter(text)

        rows = trials.drop_nulls("attempt").select("sweep", "trial", "attempt", "calls", key=_KEY)
        known = [key for key, _ in self._select("key, NULL", rows["key"].to_list())]
        with suppress(sqlite3.Error, OSError), self._open() as database:
            for batch in rows.filter(~pl.col("key").is_in(known)).iter_slices(_BATCH):
                found = filter(None, in_parallel(self._store, entry, batch.rows()))
                with database:
                    database.executemany("INSERT OR IGNORE INTO filters VALUES (?, ?)", found)

    def _select(self, columns: str, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        with suppress(sqlite3.Error, OSError), self._open() as database:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                marks = ", ".join("?" * len(some))
                yield from database.execute(
                    f"SELECT {columns} FROM filters WHERE key IN ({marks})", some
                )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database:
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
                "CREATE TABLE IF NOT EXISTS filters (key TEXT PRIMARY KEY, bits BLOB)"
            )
            yield database


def _hashes(text: bytes) -> NDArray[np.uint64]:
    """Of each sequence of letters that lies within a word."""
    letters = np.frombuffer(text, np.uint8).astype(np.uint64)
    found, packed, whole = [], letters, letters != 32
    for length in range(2, max(_SEQUENCES) + 1):
        following = letters[length - 1 :]
        packed, whole = packed[:-1] << np.uint64(8) | following, whole[:-1] & (following != 32)
        if length in _SEQUENCES:
            found.append(packed[whole])
    mixed = np.concatenate(found) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
    return np.asarray(mixed >> np.uint64(40))


def _bloom_filter(text: bytes) -> bytes:
    """Its size is a power of two, and it is halved for as long as that leaves it half empty."""
    bits = np.zeros(_LARGEST_FILTER, np.bool_)
    bits[_hashes(b" ".join(words_in(text))) % np.uint64(_LARGEST_FILTER)] = True
    while len(bits) > 8 and np.count_nonzero(bits) * 4 < len(bits):
        bits = np.logical_or(*np.split(bits, 2))
    return np.packbits(bits, bitorder="little").tobytes()
