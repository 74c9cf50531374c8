"""How the time of each way to read results and import tasks grows, at ten times the size.

The sweeps are lopsided, as those of `dashboard` are not: one has few entries and many tasks, and
the other many entries and few tasks.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

import sweepyard
from benchmarks.timing import SWEEPYARD, benchmark, seconds
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.views.tables import print_table
from tests.orchestrator.formats.importers.test_swebench import ROW
from tests.orchestrator.web.serving import serving
from tests.synthetic_archive import synthetic_sweep

SIDES = "tall:harness-0 tall:harness-1"
COMMANDS = (
    "report tall",
    "report broad",
    "report broad --by harness --json",
    "report tall --where odd=yes",
    "report files --failures",
    f"compare {SIDES} --markdown --junit gate.xml",
    f"compare {SIDES} --fixed-tasks",
    "results tall --csv",
    "scan tall --with mock/idle --dry-run",
    "pull files --format openai -o openai",
    "pull files --format swebench -o predictions",
    "tasks import swebench rows.json -o imported",
    "run -a nop -p imported --dry-run",
)
PAGES = ("sweeps/tall", "sweeps/broad", "sweeps/tall/grid", "sweeps/broad/grid", "tasks/made-up")


def command(line: str) -> None:
    done = subprocess.run([SWEEPYARD, *line.split()], capture_output=True, text=True)
    assert done.returncode != 2, done.stderr  # The others are verdicts.
    assert "Traceback" not in done.stderr, done.stderr


def features(trials: int, home: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    archive = Archive.at(str(home / "archive"))
    synthetic_sweep(archive, "tall", tasks=trials // 4)
    synthetic_sweep(archive, "broad", harnesses=25, models=trials // 10_000, tasks=400)
    synthetic_sweep(archive, "files", tasks=trials // 200, detailed=trials // 50, calls=30)
    rows = [{**ROW, "instance_id": f"made__up-{number}"} for number in range(trials // 40)]
    (home / "rows.json").write_text(json.dumps(rows))
    tall = sweepyard.Sweep("tall")
    yield "Python: annotate", partial(tall.annotate, "odd", lambda it: it.usage.input_tokens % 2)
    yield from ((f"Python: {it.__name__}", it) for it in (tall.results, tall.frame, tall.report))
    yield "Python: stream", lambda: list(tall.stream())
    yield "Python: compare", partial(sweepyard.compare, *SIDES.split())
    yield from ((line, partial(command, line)) for line in COMMANDS)
    with serving(home, SWEEPYARD_ARCHIVE=str(home / "archive")) as server:
        server.get("assets/icon.svg")
        yield from ((f"/{path}", partial(server.get, path)) for path in PAGES)


def measure(trials: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        os.environ |= {"SWEEPYARD_HOME": home, "SWEEPYARD_ARCHIVE": f"{home}/archive"}
        return {name: seconds(action) for name, action in features(trials, Path(home))}


@benchmark(__doc__)
@click.option("--trials", default=100_000, help="At the larger size.")
def main(trials: int) -> None:
    small, large = measure(trials // 10), measure(trials)
    figures = ((name, small[name], took, took / small[name]) for name, took in large.items())
    print_table(
        ["Seconds", f">{trials // 10:,} trials", f">{trials:,}", ">Ratio"],
        ([name, *map("{:.2f}".format, row)] for name, *row in figures),
    )


if __name__ == "__main__":
    main()
