"""What a trivial trial costs, beside Harbor and bare Docker, through each one's command line."""

import io
import json
import math
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import docker

from benchmarks.peers import OFFLINE, peer
from benchmarks.rig import IMAGE, Rig, open_rig
from benchmarks.timing import benchmark, output_of, seconds
from sweepyard.orchestrator.cli.views.tables import print_table

SAMPLES = 7


class Shape(NamedTuple):
    title: str
    steps: str = ""
    """Of a Dockerfile, for the image that all the tasks name."""
    solution: str = ""
    """What it does besides writing its answer."""
    share: float = 1
    """Of the usual number of trials, for a shape that is slow."""


FILES = "seq {} | split --lines 1 --numeric-suffixes --suffix-length 5"
REPOSITORY = f"""RUN for n in $(seq 0 499); do d=src/$((n / 20))/$n; mkdir -p $d; \
{FILES.format(100)} - $d/x; done"""
SHAPES = {
    "empty": Shape("Empty"),
    "no-workdir": Shape("The image's root, as with no WORKDIR", "WORKDIR /"),
    "repository": Shape("50,000 files in 500 folders", REPOSITORY),
    "edited": Shape("The same, with one edited", REPOSITORY, "echo more >> src/3/70/x00007"),
    "flat": Shape("50,000 files in one folder", f"RUN {FILES.format(50_000)}", share=0.2),
}


def docker_floor(containers: int, threads: int) -> float:
    """Seconds for each create, start and remove, on a network that is already up."""
    api = docker.from_env(max_pool_size=threads).api

    def start(network: str) -> str:
        config = api.create_host_config(network_mode=network, log_config={"type": "none"})
        container = api.create_container(IMAGE, ["sleep", "600"], host_config=config)["Id"]
        api.start(container)
        return container

    def cycle(holder: str) -> None:
        for _ in range(containers // threads):
            api.remove_container(start(f"container:{holder}"), force=True)

    with ExitStack() as stack:
        holders = [start("bridge") for _ in range(threads)]
        for holder in holders:
            stack.callback(api.remove_container, holder, force=True)
        began = time.perf_counter()
        list(stack.enter_context(ThreadPoolExecutor(threads)).map(cycle, holders))
        return (time.perf_counter() - began) / containers


def harbor_seconds(rig: Rig, tasks: Path, at_once: int) -> float:
    jobs = rig.folder / uuid.uuid4().hex
    command = [peer("harbor"), "run", "-a", "oracle", "-p", tasks, "-n", at_once, "-o", jobs]
    took = seconds(output_of, *command, env=rig.env | OFFLINE)
    results = [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]
    rewards = [each["verifier_result"]["rewards"]["reward"] for each in results]
    assert rewards == [1] * len(list(tasks.iterdir())), rewards
    return took


@contextmanager
def image_of(shape: Shape) -> Iterator[str]:
    if not shape.steps:
        yield IMAGE
        return
    images, name = docker.from_env().images, f"sweepyard-benchmark:{uuid.uuid4().hex}"
    dockerfile = io.BytesIO(f"FROM {IMAGE}\n{shape.steps}".encode())
    images.build(fileobj=dockerfile, tag=name, forcerm=True)
    try:
        yield name
    finally:
        images.remove(name, force=True)


def throughput(rig: Rig, shape: Shape, trials: int, harbor_n: int) -> list[str]:
    trials = math.ceil(trials * shape.share)
    with image_of(shape) as image:
        tasks = partial(rig.tasks, solution=shape.solution, image=image)
        ours = trials / rig.sweep("-a", "oracle", "-p", tasks(trials))[0]
        if not harbor_n:
            return [shape.title, f"{ours:.2f}", "-", "-"]
        theirs = 2 * harbor_n / harbor_seconds(rig, tasks(2 * harbor_n), harbor_n)
    return [shape.title, f"{ours:.2f}", f"{theirs:.3f}", f"{ours / theirs:.1f}"]


def one_trial(rig: Rig, harbor: bool) -> None:
    one = rig.tasks()
    ours = median(rig.sweep("-a", "oracle", "-p", one)[0] for _ in range(SAMPLES))
    print(f"One trial, whole command: {ours:.2f} s")
    if harbor:
        theirs = harbor_seconds(rig, one, 1)
        print(f"  1/{theirs / ours:.1f} of Harbor's {theirs:.2f} s")


def on_a_warm_worker(rig: Rig) -> None:
    tasks = rig.tasks(30)
    with rig.worker():
        rig.sweep("-a", "oracle", "-p", tasks)
        _, results = rig.sweep("-a", "oracle", "-p", tasks, "-n", 1)
        starts = sorted(datetime.fromisoformat(each["started_at"]).timestamp() for each in results)
        cycle, floor = (starts[-1] - starts[0]) / (len(starts) - 1), docker_floor(30, threads=1)
        print(f"One trial after another, dispatch, commit and removal included: {cycle:.3f} s,")
        print(f"  {cycle / floor:.2f} times Docker's bare {floor:.3f} s")

        harness = ("-a", "mini-swe-agent", "-m", "mock/solver", "-p", rig.tasks())
        rig.sweep(*harness)
        took = [rig.sweep(*harness)[1][0]["seconds"] for _ in range(SAMPLES)]
        before = median(each["queue"] + each["setup"] for each in took)
        print(f"From the queue to the start of mini-swe-agent's process: {before:.3f} s")


@benchmark(__doc__)
@click.option("--trials", default=500)
@click.option("--shape", "shapes", multiple=True, type=click.Choice(SHAPES), default=[*SHAPES])
@click.option("--harbor-n", default=28, help="Its trials at once. 0 leaves Harbor out.")
def main(trials: int, shapes: tuple[str, ...], harbor_n: int) -> None:
    with open_rig() as rig:
        rows = [throughput(rig, SHAPES[each], trials, harbor_n) for each in shapes]
        print_table(["Working directory", ">Trials/s", ">Harbor's", ">Ratio"], rows)
        print(f"Bare Docker: {1 / docker_floor(160, threads=8):.2f} containers/s")
        one_trial(rig, harbor=bool(harbor_n))
        on_a_warm_worker(rig)


if __name__ == "__main__":
    main()
