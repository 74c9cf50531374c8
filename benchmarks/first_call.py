"""How long each harness takes from dispatch to its first model call, on a warm worker.

A stand-in for the model notes when each call arrives, and how much CPU time the sandbox has used by
then. With --against, a worker from that commit of this repository takes turns with today's.
"""

import asyncio
import io
import json
import statistics
import tarfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import click
import docker
import tomli_w

from benchmarks.rig import IMAGE, Rig, open_rig
from benchmarks.timing import benchmark, output_of
from sweepyard.orchestrator.cli.views.tables import print_table
from sweepyard.orchestrator.formats.harnesses.catalog import catalog
from tests.strict_providers import KINDS, serving
from tests.strict_providers.script import Turn

_LABEL = "sweepyard.benchmark=first-call"
_WINDOW = 200_000


class Start(NamedTuple):
    seconds: float
    cpu_seconds: float


class Stopwatch:
    """In place of a stand-in's script."""

    def __init__(self) -> None:
        self._api = docker.from_env().api
        self._calls: list[tuple[float, float]] = []

    def turn(self, *_: object) -> Turn:
        now, sandboxes = time.time(), self._api.containers(filters={"label": _LABEL})
        stats = (self._api.stats(each["Id"], stream=False, one_shot=True) for each in sandboxes)
        used = max((each["cpu_stats"]["cpu_usage"]["total_usage"] for each in stats), default=0)
        self._calls.append((now, used / 1e9))
        return Turn("Done.")

    def start_of(self, result: dict) -> Start:
        assert result["usage"]["calls"], result
        began = datetime.fromisoformat(result["started_at"]).timestamp()
        called, used = next(call for call in self._calls if call[0] > began)
        return Start(called - began, used)


@benchmark(__doc__)
@click.argument("names", nargs=-1)
@click.option("--against", metavar="COMMIT", help="Compares the harnesses that it has too.")
@click.option("--repeats", default=3)
def main(names: tuple[str, ...], against: str | None, repeats: int) -> None:
    chosen = list(names) or [recipe.name for recipe in catalog() if not recipe.untried]
    with ExitStack() as stack:
        rigs = {"Now": stack.enter_context(open_rig())}
        if against:
            rigs = {against: stack.enter_context(open_rig())} | rigs
            had = _check_out(against, rigs[against]) / "images" / "harnesses"
            chosen = [name for name in chosen if (had / name).is_dir()]
        starts = asyncio.run(_measure(rigs, chosen, repeats))
    rows = [[name, *(x for side in rigs for x in _medians(starts[side, name]))] for name in chosen]
    header = [f">{side}: {unit}" for side in rigs for unit in ("s", "CPU s")]
    if against:
        header += [">Ratio", ">CPU ratio"]
        rows = [[*row, row[3] / row[1], row[4] / row[2]] for row in rows]
    rows.append(["Median", *_medians([row[1:] for row in rows])])
    print_table(["Harness", *header], ([name, *map("{:.2f}".format, xs)] for name, *xs in rows))


def _medians(rows: list) -> list[float]:
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def _check_out(commit: str, rig: Rig) -> Path:
    """Makes the rig's commands run that commit's code, on today's dependencies."""
    packed = output_of("git", "archive", commit, cwd=Path(__file__).parent.parent)
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        tar.extractall(tree := rig.folder / "tree", filter="data")
    rig.env |= {"PYTHONPATH": str(tree), "SWEEPYARD_HOME": str(rig.folder / "older-home")}
    return tree


async def _measure(rigs: dict[str, Rig], names: list[str], repeats: int) -> dict:
    stopwatch, starts = Stopwatch(), defaultdict(list)
    provider = KINDS["vllm"](stopwatch, _WINDOW, typed=False)
    async with serving({"stand-in": provider}) as url:
        with ExitStack() as workers:
            sweeps = {}
            for side, rig in rigs.items():
                sweeps[side] = _prepare(rig, names, f"{url}/stand-in{provider.path}", provider)
                workers.enter_context(rig.worker())
            # The first pass builds the bundles, and brings them into the page cache.
            for counts in [False] + [True] * repeats:
                for side, rig in rigs.items():
                    results = await asyncio.to_thread(_run, rig, sweeps[side])
                    for result in results * counts:
                        starts[side, result["harness"]].append(stopwatch.start_of(result))
    return starts


def _prepare(rig: Rig, names: list[str], url: str, provider) -> Path:
    settings = {"api": provider.api, "base_url": url, "key_env": "STAND_IN_KEY"}
    (config := rig.folder / "config.toml").write_text(
        tomli_w.dumps({"providers": {"stand-in": settings}})
    )
    rig.env |= {"SWEEPYARD_CONFIG": str(config), "STAND_IN_KEY": "none"}
    sweep = {
        "harnesses": names,
        "models": [f"stand-in/{provider.model}"],
        "tasks": [str(rig.tasks(dockerfile=f"FROM {IMAGE}\nLABEL {_LABEL}\n"))],
        "network": "none",
        "limits": {"calls": 1},
        "max_concurrent": 1,
    }
    (file := rig.folder / "sweep.yaml").write_text(json.dumps(sweep))
    return file


def _run(rig: Rig, sweep: Path) -> list[dict]:
    rig.run("run", sweep, "--name", name := uuid.uuid4().hex)
    return rig.read("results", name)


if __name__ == "__main__":
    main()
