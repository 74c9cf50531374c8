"""How long `report` and each kind of page take on a large archive."""

import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import click
from playwright.sync_api import sync_playwright

from benchmarks.slow_s3 import slow_s3
from benchmarks.timing import SWEEPYARD, benchmark, seconds
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.sweeps import Archive
from tests.orchestrator.web.serving import chromium, environment, serving
from tests.synthetic_archive import synthetic_sweep

LONG = "a trial of 500 calls"
HARNESSES, MODELS, REPEATS = 5, 4, 5


def measure(name, action):
    first, *later = (seconds(action) for _ in range(4))
    print(f"{name[:60]:60}  {first * 1000:8.0f}  {statistics.median(later) * 1000:8.0f}")


def annotate(archive, plan):
    """As a scan of every trial would."""
    said = {"labelled_by": "acme/reader", "reason": "It shows. " * 10, "quote": "Done.", "call": 3}
    answers = (
        Annotation(trial=it.trial, attempt=it.attempt, value="yes" if n % 50 else "no", **said)
        for n, it in enumerate(archive.results(plan))
    )
    Annotations(archive.store, plan.name).add("fair", answers)


def pages(large, long):
    one, other = (f"large/{large.trial(number).id}" for number in (0, 1))
    trial = f"sweeps/large/trials/{large.trial(0).id}"
    long_trial = f"sweeps/long/trials/{long.trial(0).id}"
    paths = [
        *("", "llms.txt", "fleet", "sweeps/large", "sweeps/large.md", "sweeps/large.json"),
        *("sweeps/large?by=harness", "sweeps/large?metric=style", "sweeps/large?pairs=all"),
        *("sweeps/large/grid", "sweeps/large/trials", "sweeps/large/trials?result=failed&page=2"),
        *("tasks", "tasks/made-up", "categories/made-up/web", "tasks/made-up/task-0"),
        *("harnesses", "harnesses/harness-0", "report?sweeps=large,long", "search?q=absent"),
        *("sweeps/large/trials?sort=-cost_usd", "sweeps/large/failures", "search?q=part-2.txt"),
        "compare?base=large:harness-0&new=large:harness-1&fixed_tasks=yes",
        "compare?base=large:harness-0&new=large:harness-1",
        *("sweeps/large/annotations", "sweeps/large/trials?where=fair=no"),
    ]
    return {f"/{path}": path for path in paths} | {
        "a trial": trial,
        "two trials side by side": f"side-by-side?a={one}&b={other}",
        LONG: long_trial,
        "its last call": f"{long_trial}/calls/500",
    }


@benchmark(__doc__)
@click.option("--trials", default=100_000)
@click.option("--round-trip-ms", default=0, help="Added by S3.")
def main(trials, round_trip_ms):
    tasks = trials // (HARNESSES * MODELS * REPEATS)
    with slow_s3(round_trip_ms / 1000) as address, tempfile.TemporaryDirectory() as scratch:
        archive, home = Archive.at(address), Path(scratch)
        large = synthetic_sweep(
            archive, "large", harnesses=HARNESSES, models=MODELS, tasks=tasks, repeats=REPEATS
        )
        annotate(archive, large)
        long = synthetic_sweep(archive, "long", detailed=1, calls=500)
        print(f"{f'{large.size:,} trials in S3, in milliseconds':60}     first    median")

        env = environment(home, SWEEPYARD_ARCHIVE=address)
        for command in (
            "report large",
            "compare large:harness-0 large:harness-4",
            "results large --where fair=no",
            f"show large {large.trial(0).id}",
            f"show long {long.trial(0).id}",
        ):
            line = [SWEEPYARD, *command.split()]
            measure(command, partial(subprocess.run, line, env=env, stdout=subprocess.PIPE))
        with serving(home, SWEEPYARD_ARCHIVE=address) as server, sync_playwright() as playwright:
            server.get("assets/icon.svg")
            paths = pages(large, long)
            for name, path in paths.items():
                measure(name, partial(server.get, path))
            tab = playwright.chromium.launch(**chromium()).new_page()
            tab.goto(server.url)
            measure(f"{LONG}, loaded in Chromium", partial(tab.goto, server.url + paths[LONG]))


if __name__ == "__main__":
    main()
