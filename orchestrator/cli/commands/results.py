"""`sweepyard results`."""

import gc
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.options.completion import sweep_argument
from sweepyard.orchestrator.cli.options.selection_flags import selection_flags
from sweepyard.orchestrator.cli.views.tables import json_option, print_json, print_note, print_table
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.wording import causes, dollars, duration, shortened

_NOTE_WIDTH = 80


@click.command()
@sweep_argument
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@click.option("--parquet", type=click.Path(dir_okay=False, path_type=Path), help="Write this file.")
@selection_flags
def results(sweep: str, as_json: bool, as_csv: bool, parquet: Path | None, **picked: Any) -> None:
    """Print one row for each trial of SWEEP.

    \b
    Examples:
      sweepyard results demo --outcome timeout
      sweepyard results demo --csv > demo.csv
    """
    if as_json + as_csv + bool(parquet) > 1:
        raise click.UsageError("Give only one of --json, --csv and --parquet.")
    gc.disable()  # All that is made lives to the end, and looking for garbage doubles the time.
    archive = Archive.at(load_settings().archive)
    plan = archive.plan(sweep)
    selection = TrialFilter(**picked).checked(archive, [plan])
    if as_csv or parquet:
        from sweepyard.orchestrator.cli.views import spreadsheet  # Brings in polars.

        frame = spreadsheet.selected_frame(archive, plan, selection)
        if parquet:
            spreadsheet.write_parquet(frame, parquet)
        else:
            spreadsheet.write_csv(frame, sys.stdout)
        return
    rows = archive.results(plan)
    print_note(selection.dropped_for_flags(map(vars, rows)))
    rows = [result for result in rows if selection.wants(vars(result))]
    if as_json:
        print_json(rows)
    else:
        _print_rows(rows)


def _print_rows(rows: list[Result]) -> None:
    print_table(
        ["Trial", "Outcome", ">Reward", ">Calls", ">Spent", ">Time", "Notes"], map(_row, rows)
    )
    unscored = Counter[str](result.outcome for result in rows if result.reward is None)
    scored = f"{len(rows) - unscored.total():,} of {len(rows):,} trials have a reward."
    print_note(f"{scored} The rest: {causes(unscored)}." if unscored else scored)


def _row(result: Result) -> list[object]:
    if not result.attempts:
        return [result.trial, result.outcome, None, None, None, None, ""]
    notes = [
        "mock" if result.mock else "",
        f"reused from {result.reused_from}" if result.reused_from else "",
        *result.flags,
        f"{result.attempts} attempts" if result.attempts > 1 else "",
        shortened((result.error or "").strip().partition("\n")[0], _NOTE_WIDTH, " ... "),
        shortened(" ".join(result.evidence), 2 * _NOTE_WIDTH, " ... "),
    ]
    return [
        result.trial,
        result.outcome,
        None if result.reward is None else f"{result.reward:.4g}",
        result.usage.calls,
        dollars(result.spent_usd),
        duration(result.seconds.running),
        ", ".join(filter(None, notes)),
    ]
