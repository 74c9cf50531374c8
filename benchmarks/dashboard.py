"""How long `report` and each kind of page take on a large archive.

python -m benchmarks.dashboard [--trials N]

Writes made-up sweeps to SWEEPYARD_ARCHIVE, so point that at an empty folder or S3 prefix.
"""

import argparse
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from benchmarks.synthetic_archive import synthetic_sweep
from orchestrator.archive.sweeps import Archive
from orchestrator.settings import load_settings

COMMAND = Path(sys.executable).with_name("sweepyard")
HARNESSES, MODELS, REPEATS = 5, 4, 5


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure(name, action):
    first, *later = (seconds(action) for _ in range(4))
    print(f"{name[:60]:60}  {first * 1000:8.0f}  {statistics.median(later) * 1000:8.0f}")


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
        "compare?base=large:harness-0&new=large:harness-1",
    ]
    return {f"/{path}": path for path in paths} | {
        "a trial": trial,
        "two trials side by side": f"side-by-side?a={one}&b={other}",
        "a trial of 500 calls": long_trial,
        "its last call": f"{long_trial}/calls/500",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    tasks = parser.parse_args().trials // (HARNESSES * MODELS * REPEATS)
    archive = Archive.at(load_settings().archive)
    if set(archive.sweeps()) - {"large", "long"}:
        sys.exit("Set SWEEPYARD_ARCHIVE to an empty folder or S3 prefix.")
    large = archive.find_plan("large") or synthetic_sweep(
        archive, "large", harnesses=HARNESSES, models=MODELS, tasks=tasks, repeats=REPEATS
    )
    long = archive.find_plan("long") or synthetic_sweep(archive, "long", detailed=1, calls=500)

    print(f"{f'{large.size:,} trials, in milliseconds':60}     first    median")
    for words in (["report", "large"], ["compare", "large:harness-0", "large:harness-4"]):
        command = [COMMAND, *words]
        measure(" ".join(words), lambda c=command: subprocess.check_output(c))
    with subprocess.Popen([COMMAND, "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            root = server.stdout.readline().split()[-1].decode()
            urllib.request.urlopen(f"{root}assets/icon.svg").read()
            for name, path in pages(large, long).items():
                measure(name, lambda url=root + path: urllib.request.urlopen(url).read())
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
