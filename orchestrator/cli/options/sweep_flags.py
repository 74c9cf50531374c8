"""The flags that describe a sweep. Each is named after the key of the sweep file that it sets."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from sweepyard.orchestrator.cli.options.completion import (
    harness_names,
    model_names,
    offers,
    sweep_names,
)
from sweepyard.orchestrator.cli.views.tables import json_option

F = TypeVar("F", bound=Callable[..., Any])
_Flag = tuple[tuple[str, ...], dict[str, Any]]


def _pairs(_: click.Context, option: click.Parameter, written: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in written):
        raise click.BadParameter(f"Write it as {option.metavar}.")
    return dict(each.split("=", 1) for each in written)


def _one(*names: str, of: str, does: str, **more: Any) -> _Flag:
    return names, {"metavar": of, "help": does, **more}


def _switch(name: str, *, does: str) -> _Flag:
    return (name,), {"is_flag": True, "default": None, "help": does}


def _choice(name: str, *, of: str, does: str) -> _Flag:
    """The sweep's own model checks the word, as it does in a file."""
    return _one(name, of=of, does=does, shell_complete=offers(lambda: of.split("|")))


def _many(*names: str, of: str, does: str, **more: Any) -> _Flag:
    callback = _pairs if "=" in of else None
    return _one(*names, of=of, does=does, multiple=True, callback=callback, **more)


_FLAGS = [
    _many(
        "-a", "--agent", "--harness", "harnesses", shell_complete=harness_names,
        of="HARNESS", does="A catalog name, a folder or git+URL[@REF]. Repeats.",
    ),
    _many(
        "-m", "--model", "models", shell_complete=model_names,
        of="MODEL", does="provider/model. Repeats.",
    ),
    _many(
        "-p", "--path", "tasks", type=click.Path(),
        of="TASKS", does="A folder, git+URL[@REF][#SUBDIR] or `starter`. Repeats.",
    ),
    _many(
        "--skill", "skills", type=click.Path(),
        of="DIR", does="A skill, or a folder of skills, for every harness. Repeats.",
    ),
    _many(
        "--mcp-config", type=click.Path(),
        of="FILE", does="MCP servers for every harness, as in an .mcp.json. Repeats.",
    ),
    _many("-d", "--dataset", "datasets", of="NAME@VERSION", does="A task set in --registry."),
    _one(
        "--registry", "--registry-path", "--registry-url", "--repo", "registry", type=click.Path(),
        of="WHERE", does="A registry.json, or the repository that holds it.",
    ),
    _one("-k", "--repeats", "--n-attempts", "repeats", of="N", does="Trials of each combination."),
    _one("-n", "--n-concurrent", "max_concurrent", of="N", does="Trials at once."),
    _many("-i", "--include-task-name", "include", of="GLOB", does="Only these tasks."),
    _many("-x", "--exclude-task-name", "exclude", of="GLOB", does="Not these tasks."),
    _one("-l", "--n-tasks", "limit", of="N", does="The first N tasks of each set."),
    _one(
        "--failed-in", shell_complete=sweep_names,
        of="SWEEP[:LABEL]", does="Only the tasks on which it has a trial below full reward.",
    ),
    _one("--name", "--job-name", "name", of="NAME", does="The sweep's name. Default: the time."),
    _one("--timeout", of="SECONDS", does="For each round. Default: the task's own, or 300."),
    _one("--timeout-multiplier", of="X", does="Scales every timeout."),
    _one("--budget", of="USD", does="Pauses the sweep when this much is spent."),
    _one("--max-calls", of="N", does="Model calls for each trial."),
    _one("--max-tokens", of="N", does="Tokens for each trial."),
    _one("--max-cost", of="USD", does="Dollars for each trial."),
    _one("-r", "--max-retries", of="N", does="Further attempts after a fault not the agent's."),
    _one("--priority", of="N", does="Higher goes first. Default: 0."),
    _choice(
        "--effort", of="none|minimal|low|medium|high|xhigh|max",
        does="Reasoning effort, for each model that sets none.",
    ),
    _one(
        "--judge", shell_complete=model_names,
        of="MODEL|none", does="For tasks with a rubric, or tests that call a model.",
    ),
    _choice("--judge-trace", of="full|original", does="How much of the work the judge sees."),
    _one(
        "--user-model", shell_complete=model_names,
        of="MODEL|none", does="Plays the user, for tasks that have one.",
    ),
    _switch("--resume-trajectory", does="A task's steps continue one conversation."),
    _switch("--tokens", does="Records token ids and log-probabilities, for training."),
    _one("--policy-version", of="NAME", does="Names the model's weights in exported rollouts."),
    _choice("--network", of="public|none|allowlist", does="Overrides each task's policy."),
    _many("--allow-host", "allow_hosts", of="HOST[:PORT]", does="Opens one more host."),
    _many("--image-map", of="FROM=TO", does="Uses another image, in FROM lines too."),
    _switch("--force-build", does="Builds a task's Dockerfile, though it names an image."),
    _one("--override-cpus", "cpus", of="N", does="In place of each task's own."),
    _one("--override-memory-mb", "memory_mb", of="MB", does="In place of each task's own."),
    _many("--extra-instruction", "extra_instructions", of="TEXT", does="Ends every prompt."),
    _many("--ae", "--agent-env", "agent_env", of="KEY=VALUE", does="For the agent's environment."),
    _many("--pass-env", of="NAME", does="A variable that a task's ${NAME} may read."),
    _choice(
        "--until", of="best|verdict",
        does="Stops once the best entry is known, or the verdict of --against.",
    ),
    _one("--margin", of="X", does="A difference that does not matter: 0.02 for best, or 0.05."),
    _one("--seed", of="N", does="Fixes the random order in which --until runs the tasks."),
    _one(
        "--against", shell_complete=sweep_names,
        of="SWEEP[:LABEL]", does="Exits 0 if no worse on these tasks, 1 if worse, 3 if undecided.",
    ),
    _one("--fail-under", of="X", does="Exits 1 if an entry's mean is below X."),
    _one(
        "--reuse", shell_complete=sweep_names,
        of="SWEEP", does="Copies its identical trials, and runs only the rest.",
    ),
]  # fmt: skip


def sweep_flags(*only: str) -> Callable[[F], F]:
    """All of the flags, or those for these keys."""

    def add(command: F) -> F:
        for names, settings in reversed(_FLAGS):
            if not only or click.Option(names).name in only:
                command = click.option(*names, **settings)(command)
        return command

    return add


def _load_env_file(_: click.Context, __: click.Parameter, path: Path | None) -> None:
    if path:
        from dotenv import dotenv_values

        from sweepyard.orchestrator.formats.user_files import read_text

        values = dotenv_values(stream=io.StringIO(read_text(path)))
        given = {name: value for name, value in values.items() if value is not None}
        # A key that the file replaces is still a secret, to be refused and scrubbed like the rest.
        replaced = {
            f"REPLACED_{name}": os.environ[name]
            for name, value in given.items()
            if os.environ.get(name, value) != value
        }
        try:
            os.environ.update(replaced | given)
        except ValueError as error:
            raise click.BadParameter(f"{path} holds what no variable here can: {error}") from None


env_file_flag = click.option(
    "--env-file",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_load_env_file,
    expose_value=False,
    help="Keys and settings, as NAME=VALUE lines. They win over the environment's.",
)


def start_flags(command: F) -> F:
    """For each command that starts a sweep and follows it."""
    detach = click.option("--detach", is_flag=True, help="Print the sweep's name and return.")
    return env_file_flag(detach(json_option(command)))
