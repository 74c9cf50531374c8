"""python -m benchmarks.chaos [--trials N] [--seed N]. It starts a dockerd, so it needs root."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.chaos.dockerd import own_dockerd
from benchmarks.chaos.faults import ON_ANY_ENGINE, ON_OUR_OWN_ENGINE
from benchmarks.chaos.ordeal import Ordeal
from benchmarks.chaos.rig import running_rig
from orchestrator.archive.store import open_store
from orchestrator.cli.tables import print_table
from worker.images import Images
from worker.images.image import find
from worker.sandbox.engine import connect

STAND_IN = "sweepyard-debian:bookworm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2, help="of every fault")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Its own engine has no network, so the one image that it needs is built on the host's.
    host = connect("chaos")
    images = Images(host, open_store(str(folder)), lambda _: nullcontext())
    tools = asyncio.run(images.bundled("tools")).reference
    with own_dockerd(folder / "disk") as engine:
        engine.copy_images(tools, *filter(partial(find, host.api), [STAND_IN]))
        with running_rig(folder, engine) as rig:
            ordeal = Ordeal(rig, folder, options.trials, options.seed)
            findings = ordeal.run(
                ON_ANY_ENGINE | ON_OUR_OWN_ENGINE, options.rounds, tools, time_a_kill=True
            )
    rows = [(name.replace("_", " "), value) for name, value in findings._asdict().items()]
    print_table(["Chaos", f">seed {options.seed}"], rows)
    if not findings.passed or findings.seconds_to_move_a_killed_workers_trials > 30:
        sys.exit(f"FAILED. The workers' logs and the archive are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
