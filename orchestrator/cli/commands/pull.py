"""`sweepyard pull`."""

import sys
from pathlib import Path
from typing import Any

import click

from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.trees import Caps
from sweepyard.orchestrator.cli.options.completion import sweep_names
from sweepyard.orchestrator.cli.options.selection_flags import selection_flags
from sweepyard.orchestrator.cli.views.tables import json_option, print_json, print_note
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.transcripts import pulling
from sweepyard.orchestrator.transcripts.exports import FORMATS
from sweepyard.orchestrator.wording import counted


@click.command(context_settings={"show_default": True})
@click.argument("sweeps", metavar="SWEEP...", nargs=-1, required=True, shell_complete=sweep_names)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to fill.",
)
@click.option("--format", "kind", type=click.Choice(FORMATS, case_sensitive=False), default="raw")
@selection_flags
@click.option(
    "--max-mb",
    type=click.IntRange(1),
    default=1024,
    metavar="MB",
    help="For each log, and each trial's artifacts.",
)
@click.option(
    "--max-files",
    type=click.IntRange(1),
    default=200_000,
    metavar="N",
    help="For each trial's artifacts.",
)
@json_option
def pull(
    sweeps: tuple[str, ...],
    output: Path,
    kind: str,
    max_mb: int,
    max_files: int,
    as_json: bool,
    **wanted: Any,
) -> None:
    """Download each trial's result, calls, logs and artifacts.

    Run again, it fetches only what is new. It exits 1 if a trial's files are damaged.

    \b
    Examples:
      sweepyard pull demo -o transcripts
      sweepyard pull demo -o data --format openai --min-reward 1 --exclude-flagged
      sweepyard pull demo -o rollouts --format tokens
    """
    archive, names = Archive.at(load_settings().archive), list(dict.fromkeys(sweeps))
    export = FORMATS[kind](archive, output, Caps(max_files, max_mb * 2**20), len(names) > 1)
    picked, note = pulling.pick(names, TrialFilter(**wanted), export)
    print_note(note)
    total = sum(len(results) for _, results in picked)
    with click.progressbar(
        length=total,
        label="Pulling",
        show_pos=True,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as bar:
        pulled = pulling.pull(export, picked, bar.update)
    if as_json:
        print_json(pulled)
    else:
        for warning in pulled.warnings:
            print_note(warning)
        earlier = f", {pulled.already_there} of them there already" if pulled.already_there else ""
        click.echo(printable(f"{output} has {counted(total - pulled.failed, 'trial')}{earlier}."))
        if export.summary:
            click.echo(export.summary)
    sys.exit(bool(pulled.failed))
