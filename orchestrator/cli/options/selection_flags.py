"""The flags that pick trials. Each is named after the field of `TrialFilter` that it sets."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from sweepyard.orchestrator.spec.outcome import Outcome

_Command = TypeVar("_Command", bound=Callable[..., Any])

_GLOBS: dict[str, Any] = {"multiple": True, "metavar": "GLOB"}
where_option = click.option(
    "--where",
    multiple=True,
    metavar="KEY=VALUE",
    help="Only trials with this annotation, such as earned=no. KEY!=VALUE leaves them out.",
)
_FLAGS: list[Callable[[Any], Any]] = [
    click.option("-a", "--agent", "--harness", "harnesses", help="Only these harnesses.", **_GLOBS),
    click.option("-m", "--model", "models", help="Only these models.", **_GLOBS),
    click.option("-i", "--include-task-name", "tasks", help="Only these tasks.", **_GLOBS),
    click.option(
        "--outcome",
        "outcomes",
        multiple=True,
        type=click.Choice([outcome.value for outcome in Outcome], case_sensitive=False),
        metavar="OUTCOME",
        help="Only these outcomes, such as completed or timeout.",
    ),
    click.option("--min-reward", type=float, metavar="X", help="Only rewards of at least this."),
    click.option("--exclude-flagged", is_flag=True, help="Only trials whose flags cast no doubt."),
    where_option,
]


def selection_flags(command: _Command) -> _Command:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
