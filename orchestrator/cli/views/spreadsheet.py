"""Results as CSV and Parquet."""

import csv
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TextIO

import polars as pl

from sweepyard.orchestrator.archive.frame import annotated_frame, flat_frame
from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.views.tables import print_note
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.terminal import printable

_SELECTED_BY = [
    "sweep",
    "trial",
    "attempt",
    "harness",
    "model",
    "task",
    "outcome",
    "reward",
    "flags",
]


def selected_frame(archive: Archive, plan: Plan, selection: TrialFilter) -> pl.DataFrame:
    frame = annotated_frame(archive, plan)
    rows = frame[_SELECTED_BY].to_dicts()
    print_note(selection.dropped_for_flags(rows))
    return frame.filter(pl.Series(map(selection.wants, rows), dtype=pl.Boolean))


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
    try:
        with path.open("wb") as file:
            frame.write_parquet(file)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error


def write_csv(frame: pl.DataFrame, out: TextIO) -> None:
    frame = flat_frame(frame)
    # All text is quoted, so that a spreadsheet which splits at `;` finds no new cell in it.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_cell, frame.columns))
    writer.writerows(map(_cell, row) for row in frame.iter_rows())


def _cell(value: object) -> object:
    match value:
        case str():
            return _inert(value)
        case datetime():
            return value.isoformat()
    return value


@lru_cache(4096)
def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
