"""`sweepyard tasks`: for those who write or bring tasks."""

from pathlib import Path
from typing import Any

import click

from orchestrator.cli.tables import json_option, print_json, print_table
from orchestrator.cli.terminal import printable
from orchestrator.formats.discovery import LoadedTask, Malformed, read_tasks
from orchestrator.formats.sources import locate, refuse
from orchestrator.settings import load_settings

_registry_option = click.option(
    "--registry", metavar="WHERE", help="A registry.json, or the repository that holds it."
)


@click.group()
def tasks() -> None:
    """List, check, create and import tasks.

    \b
    Example:
      sweepyard tasks new my-task && sweepyard tasks check my-task
    """


@tasks.command("list")
@click.argument("path")
@_registry_option
@json_option
def list_tasks(path: str, registry: str | None, as_json: bool) -> None:
    """Show the tasks at PATH, which is anything that `run -p` takes.

    Malformed tasks are reported after the rest, and the exit status is then 2.

    \b
    Example:
      sweepyard tasks list starter
    """
    cache = load_settings().home / "cache"
    found = list(read_tasks(locate(path, base=Path(), cache=cache, registry=registry).folders))
    rows = [_describe(each) for each in found if isinstance(each, LoadedTask)]
    if as_json:
        print_json(rows)
    elif rows:
        columns = ("name", "format", "category", "difficulty", "steps", "rounds", "image")
        print_table(
            ["Task", "Format", "Category", "Difficulty", ">Steps", ">Rounds", "Image", "Solution"],
            ([*map(row.get, columns), "yes" if row["solution"] else "no"] for row in rows),
        )
    refuse(each for each in found if isinstance(each, Malformed))


@tasks.command()
@click.argument("path", type=click.Path(path_type=Path))
def new(path: Path) -> None:
    """Write a working task in Harbor's format, to edit into your own.

    \b
    Example:
      sweepyard tasks new my-tasks/sort-names
    """
    from orchestrator.formats.harbor.skeleton import write_skeleton

    write_skeleton(path)
    click.echo(printable(f"Wrote {path}. Edit it, then run: sweepyard tasks check {path}"))


@tasks.group("import")
def import_tasks() -> None:
    """Turn another benchmark's data into tasks.

    \b
    Example:
      sweepyard tasks import acebench ./ACEBench -o acebench-normal
    """


@import_tasks.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="DIR")
def acebench(source: Path, output: Path) -> None:
    """Write a task in DIR for each English "normal" row of the ACEBench checkout at SOURCE.

    \b
    Example:
      sweepyard tasks import acebench ./ACEBench -o acebench-normal
    """
    from orchestrator.formats.acebench import import_acebench

    click.echo(printable(f"Wrote {len(import_acebench(source, output))} tasks in {output}."))


def _describe(loaded: LoadedTask) -> dict[str, Any]:
    task, image = loaded.task, loaded.task.environment.image
    return {
        "name": task.name,
        "format": task.format,
        "category": task.category,
        "difficulty": task.difficulty,
        "tags": task.tags,
        "steps": len(task.steps),
        "rounds": sum(len(step.prompts) for step in task.steps),
        "image": image.reference or (image.dockerfile if image.context else "default"),
        "solution": all(step.solution for step in task.steps),
        "folder": str(loaded.folder),
    }
