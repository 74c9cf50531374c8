"""`sweepyard harness`: for those who choose, bring or write harnesses."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from sweepyard.orchestrator.archive.packs import Packer
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.cli.options.completion import harness_names, model_names
from sweepyard.orchestrator.cli.views.tables import json_option, print_json, print_table
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.harnesses.catalog import BUILTINS, RECIPE_FILE, catalog
from sweepyard.orchestrator.formats.harnesses.resolve import resolve_harness
from sweepyard.orchestrator.jobs import job_command
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.harness import HarnessOptions, Recipe
from sweepyard.orchestrator.terminal import printable

_harnesses_argument = click.argument(
    "uses", metavar="HARNESS...", nargs=-1, required=True, shell_complete=harness_names
)

_LONGEST_ARGUMENT = 40_000
"""Escaped once more, it still fits in Linux's 128 KB."""


@click.group()
def harness() -> None:
    """List, build, check and add harnesses.

    \b
    Example:
      sweepyard harness check codex
    """


@harness.command("list")
@json_option
def list_harnesses(as_json: bool) -> None:
    """Show the catalog, and what each harness can be given.

    \b
    Example:
      sweepyard harness list
    """
    rows = [_describe(recipe) for recipe in catalog()]
    rows += [dict.fromkeys(rows[0]) | {"name": n, "description": d} for n, d in BUILTINS.items()]
    if as_json:
        print_json(rows)
        return
    print_table(
        ["Harness", "Version", "API", "Takes", "About"],
        (
            [
                *map(row.get, ("name", "version", "api")),
                ", ".join(key for key in ("rounds", "mcp", "skills") if row[key]) or None,
                ("Untried. " if row["untried"] else "") + row["description"],
            ]
            for row in rows
        ),
    )


@harness.command()
@_harnesses_argument
@json_option
def build(uses: tuple[str, ...], as_json: bool) -> None:
    """Build bundles on this machine, ahead of a sweep.

    HARNESS is anything that `run -a` takes.

    \b
    Example:
      sweepyard harness build codex claude-code
    """
    from sweepyard.orchestrator.scheduler.planning.leaks import known_secrets

    settings = load_settings()
    store = open_store(settings.archive)
    rows = []
    for use in uses:
        with Packer(store, known_secrets(settings)) as packer:
            each = resolve_harness(
                use, label=None, options=HarnessOptions(), base=Path(), packer=packer
            )
            packer.upload()
        if each.recipe is None:
            raise BadInput(f"{each.label} is built in, and has nothing to build.")
        recipe = each.recipe.model_dump_json()
        if len(recipe.encode()) > _LONGEST_ARGUMENT:  # Only the warm-up reads its files.
            recipe = each.recipe.model_dump_json(exclude={"files"})
        command = job_command("build_bundle", recipe=recipe)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
            try:
                output = job.communicate()[0]
            finally:
                job.wait()  # After Ctrl-C too: it is removing its containers.
        if job.returncode:
            sys.exit(job.returncode)
        rows.append({"harness": each.label, **json.loads(output)})
    if as_json:
        print_json(rows)
    else:
        columns = ("harness", "version", "digest")
        print_table(["Harness", "Version", "Bundle"], ([*map(row.get, columns)] for row in rows))


@harness.command()
@_harnesses_argument
@click.option("-n", "max_concurrent", type=click.IntRange(1), help="Trials at once.")
@json_option
def check(uses: tuple[str, ...], max_concurrent: int | None, as_json: bool) -> None:
    """Prove a harness end to end, with mock models and no network.

    It must score 1 with mock/solver and 0 with mock/idle, as root and as another user, in an
    image with no Python or Node, and keep each promise that its recipe makes. Exits 1 if not.

    \b
    Example:
      sweepyard harness check ./my-harness
    """
    from sweepyard.orchestrator.cli.checks.harness import check_harness, print_verdicts
    from sweepyard.orchestrator.scheduler.client import connect

    settings = load_settings()
    with connect(settings, start=True) as fleet:
        verdicts = [v for use in uses for v in check_harness(use, fleet, settings, max_concurrent)]
        if as_json:
            print_json(verdicts)
        else:
            print_verdicts(verdicts)
    sys.exit(not all(verdict.passed for verdict in verdicts))


@harness.command()
@click.argument("source", metavar="FOLDER|git+URL[@REF]")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="The folder, or ./NAME."
)
@click.option(
    "-m", "--model", shell_complete=model_names, help="Reads the repository, and repairs the draft."
)
def add(source: str, output: Path | None, model: str | None) -> None:
    """Draft a recipe for a folder or a repository.

    It may be in Python, Node, Rust, Go, Zig or shell. With -m the draft is checked, and repaired
    up to three times; the exit status is 1 if it still fails.

    \b
    Examples:
      sweepyard harness add ./my-agent
      sweepyard harness add git+https://github.com/example/agent -m openai/gpt-6.2-sol
    """
    from sweepyard.orchestrator.cli.checks.drafting import add_harness

    folder, proved = add_harness(source, output, model)
    hint = f"Run it with: sweepyard run -a {folder} ..."
    if not proved:
        hint = f"Put its `run` and `api` right, then: sweepyard harness check {folder}"
    click.echo(printable(f"Wrote {folder}/{RECIPE_FILE}. {hint}"))
    sys.exit(bool(model) and not proved)


def _describe(recipe: Recipe) -> dict[str, Any]:
    return {
        **recipe.model_dump(
            include={"name", "description", "runtime", "api", "memory_mb", "untried"}
        ),
        "version": recipe.source.release,
        "source": recipe.source.package or recipe.source.url,
        "rounds": recipe.resumes,
        "mcp": list(recipe.mcp_entries),
        "skills": recipe.skills is not None,
        "system_prompt": recipe.takes_system_prompt,
        "args": recipe.takes_args,
        "shell_tool": recipe.shell_tool,
    }
