"""How soon a trainer's batch starts on a warm worker, from the call of `submit`.

The server is a stand-in that answers at once. The first batch warms the worker, and is not counted.
"""

import os
import time
from statistics import median

import click

import sweepyard
from benchmarks.model_server import serving
from benchmarks.rig import open_rig
from benchmarks.timing import benchmark
from benchmarks.token_calls import token_app
from sweepyard.orchestrator.cli.views.tables import print_table

MOMENTS = ("submit() returns", "The first trial starts", "Its harness calls the model")


def one_batch(pool: sweepyard.RolloutPool, group_size: int, step: int) -> list[float]:
    submitted = time.time()
    batch = pool.submit(pool.tasks, group_size=group_size, policy_version=step)
    returned = time.time()
    first = next(groups := batch.groups())
    batch.cancel()
    assert all(each.sequences for each in first.rollouts), first
    results = [each.result for group in (first, *groups) for each in group.rollouts]
    started = min(each.started_at for each in results if each.started_at)
    calls = (
        call for each in first.rollouts for call in sweepyard.Sweep(batch.name).calls(each.result)
    )
    called = min(call.started_at for call in calls if call.role == "agent")
    return [each - submitted for each in (returned, started.timestamp(), called.timestamp())]


@benchmark(__doc__)
@click.option("--tasks", default=64, help="In each batch.")
@click.option("--group-size", default=8)
@click.option("--batches", default=9)
def main(tasks: int, group_size: int, batches: int) -> None:
    with open_rig() as rig, serving(token_app, 100, 100) as url:
        os.environ.clear()
        os.environ.update(rig.env, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="sk-benchmark")
        asked = {"harnesses": "baseline", "models": "openai/m", "tasks": rig.tasks(tasks)}
        with sweepyard.rollout_pool(**asked) as pool:
            _, *found = [one_batch(pool, group_size, step) for step in range(1 + batches)]
    rows = (
        [moment, f"{median(times):.3f}", f"{max(times):.3f}"]
        for moment, *times in zip(MOMENTS, *found, strict=True)
    )
    print_table(["Seconds until", ">Median", ">Slowest"], rows)


if __name__ == "__main__":
    main()
