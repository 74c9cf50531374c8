"""Timing whole commands, and anything else."""

import os
import subprocess
import time
from collections.abc import Callable

import click

from tests.conftest import Command

SWEEPYARD = os.environ.get("BENCHMARKED_COMMAND", Command.path)
"""`make bench` names one that was installed from a wheel."""


def benchmark(purpose: str | None) -> Callable:
    """Makes a benchmark's `main` a command."""
    return click.command(help=purpose, context_settings={"show_default": True})


def seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def output_of(*command: object, **options) -> bytes:
    """A command that fails stops the benchmark."""
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-2000:].decode(errors="replace")
    return done.stdout


def sweepyard(*arguments: object, **options) -> bytes:
    return output_of(SWEEPYARD, *arguments, **options)
