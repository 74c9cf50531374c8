"""How long `tasks list` takes, and how that grows.

python -m benchmarks.task_listing --tasks 5000
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from orchestrator.cli.tables import print_table
from orchestrator.formats.harbor.skeleton import write_skeleton

_RUNS = 5


def seconds_to_list(folder: Path, expected: int) -> float:
    command = [Path(sys.executable).with_name("sweepyard"), "tasks", "list", folder, "--json"]
    started = time.perf_counter()
    listing = subprocess.check_output(command)
    seconds = time.perf_counter() - started
    assert len(json.loads(listing)) == expected
    return seconds


@click.command(help=__doc__)
@click.option("--tasks", default=5000, show_default=True)
def main(tasks: int) -> None:
    rows = []
    for size in (1, max(tasks // 10, 1), tasks):
        with tempfile.TemporaryDirectory() as scratch:
            for number in range(size):
                write_skeleton(Path(scratch, f"task-{number}"))
            times = sorted(seconds_to_list(Path(scratch), size) for _ in range(_RUNS))
        rows.append((size, f"{times[_RUNS // 2]:.2f}", f"{times[0]:.2f}"))
    print_table([">Tasks", ">Median s", ">Best s"], rows)


if __name__ == "__main__":
    main()
