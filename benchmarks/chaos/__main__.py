"""A sweep on three workers, under every fault. It starts a dockerd, so it needs root."""

import asyncio
import shutil
import signal
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import click

from benchmarks.chaos.dockerd import own_dockerd
from benchmarks.chaos.faults import ON_ANY_ENGINE, ON_OUR_OWN_ENGINE
from benchmarks.chaos.ordeal import Ordeal
from benchmarks.chaos.rig import running_rig
from benchmarks.timing import benchmark
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.cli.views.tables import print_table
from sweepyard.worker.docker.engine import connect
from sweepyard.worker.docker.images.cache import ImageCache
from sweepyard.worker.docker.images.resolver import BundledImages
from sweepyard.worker.docker.images.store import find

STAND_IN = "sweepyard-debian:bookworm"


@benchmark(__doc__)
@click.option("--trials", default=1000)
@click.option("--rounds", default=2, help="Of every fault.")
@click.option("--seed", default=1)
def main(trials: int, rounds: int, seed: int) -> None:
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Its own engine has no network, so the one image that it needs is built on the host's.
    host = connect("chaos")
    images = BundledImages(
        host, ImageCache(host, open_store(str(folder)), nullcontext, share=False)
    )
    tools = asyncio.run(images.get("tools")).reference
    with own_dockerd(folder / "disk") as engine:
        engine.copy_images(tools, *filter(partial(find, host), [STAND_IN]))
        with running_rig(folder, engine) as rig:
            ordeal = Ordeal(rig, folder, trials, seed)
            findings = ordeal.run(
                ON_ANY_ENGINE | ON_OUR_OWN_ENGINE, rounds, tools, time_a_kill=True
            )
    rows = [(name.replace("_", " "), value) for name, value in findings._asdict().items()]
    print_table(["Chaos", f">seed {seed}"], rows)
    if not findings.passed or findings.seconds_to_move_a_killed_workers_trials > 30:
        sys.exit(f"FAILED. The workers' logs and the archive are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
