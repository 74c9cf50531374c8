"""On a one-node Kubernetes: our rate beside the cluster's own, and a sweep under faults.

It needs root, and what `make cluster` installs.
"""

import asyncio
import json
import os
import random
import subprocess
import time
import tomllib
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import click

from benchmarks.chaos.ordeal import TASKS, audit, write_tasks
from benchmarks.timing import SWEEPYARD, benchmark, sweepyard
from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.cli.views.tables import print_table
from sweepyard.orchestrator.scheduler.ledger import Ledger
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.backend import SandboxSpec
from sweepyard.worker.backends import open_backend
from sweepyard.worker.docker.bundles import KEY
from sweepyard.worker.kubernetes.api import OWNER
from sweepyard.worker.kubernetes.pods import Pods
from sweepyard.worker.sandbox.sandbox import Command
from tests.cluster.deployment import BUCKET, client_variables, on_a_cluster, sandbox_pods
from tests.cluster.namespaces import cluster_folder
from tests.cluster.node import await_api_server, kill_api_server, kubectl
from tests.servers import s3_client
from tests.waiting import wait_until
from tests.worker.trials import open_bench

HARNESS = "baseline"
AT_ONCE = 8
_LEAST_SHARE = 0.6


@benchmark(__doc__)
@click.option("--pods", default=24, help="In each round of the rates.")
@click.option("--rounds", default=3)
@click.option("--trials", default=200, help="Of the sweep. With few, one may meet 4 faults.")
@click.option("--seed", default=1)
def main(pods: int, rounds: int, trials: int, seed: int) -> None:
    def inside() -> int:
        fast = not rounds or asyncio.run(compare_rates(pods, rounds))
        return int(not ((not trials or sweep_under_faults(trials, seed)) and fast))

    on_a_cluster("benchmarks.cluster", inside, lambda folder: asyncio.run(pack_bundle(folder)))


async def compare_rates(count: int, rounds: int) -> bool:
    """Each is timed from the first request until the last pod is gone, in turns."""
    config = tomllib.loads((cluster_folder() / "manifests/config.toml").read_text())
    shipped = config["sandbox"]["kubernetes"]
    (scratch := cluster_folder() / f"rates-{os.getpid()}").mkdir()
    async with open_bench(scratch, shipped) as bench:
        image, sandboxes, task = await bench.backend.base_image(), bench.sandboxes, bench.task()
        pods = Pods(bench.backend.api, "bare", 600)

        async def bare() -> None:
            async with pods.pod(_bare_pod(image.local_id), first=False) as name:
                await pods.until(
                    name, lambda pod: pod.get("status", {}).get("phase") == "Succeeded"
                )

        async def sandbox() -> None:
            async with (
                sandboxes.network(Network()) as network,
                sandboxes.open(network, SandboxSpec(image, sandboxes.limits())) as opened,
            ):
                assert (await opened.run(Command(["true"]))).status == 0

        async def trial() -> None:
            assert (await bench.run(task)).score == ("completed", 1)

        jobs = {"a bare pod": bare, "a sandbox": sandbox, "a whole trial": trial}
        seconds = {name: [] for name in jobs}
        await asyncio.gather(*(job() for job in jobs.values()))
        for _ in range(rounds):
            for name, job in jobs.items():
                seconds[name].append(await _timed(job, count))
        pods.close()
    shares = {name: sum(seconds["a bare pod"]) / sum(each) for name, each in seconds.items()}
    rows = [
        (name, " ".join(f"{count / x:.2f}" for x in each), f"{shares[name]:.0%}")
        for name, each in seconds.items()
    ]
    print_table([f"{AT_ONCE} at once", ">Per second, by round", ">Of the bare rate"], rows)
    return shares["a sandbox"] >= _LEAST_SHARE


def _bare_pod(image: str) -> dict:
    return {
        "metadata": {
            "name": f"bare-{os.urandom(6).hex()}",
            "labels": {OWNER: "bare", "app": "sandbox"},
        },
        "spec": {
            "containers": [{"name": "it", "image": image, "command": ["true"]}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
        },
    }


async def _timed(job: Callable[[], Awaitable[None]], count: int) -> float:
    async def repeat() -> None:
        for _ in left:
            await job()

    left, started = iter(range(count)), time.perf_counter()
    await asyncio.gather(*(repeat() for _ in range(AT_ONCE)))
    await asyncio.to_thread(wait_until, _node_is_clear)
    return time.perf_counter() - started


def _node_is_clear() -> bool:
    """The API server forgets a pod that has ended at once, before its node has removed it."""
    logs = Path("/var/log/pods").iterdir()
    folders = {each.name for each in Path("/var/lib/kubelet/pods").iterdir()}
    ours = (each.name.split("_") for each in logs)
    return not any(
        name.startswith(("bare-", "sweepyard-")) and uid in folders for _, name, uid in ours
    )


async def pack_bundle(folder: Path) -> None:
    """The harness's dependencies, on Docker, since the cluster can reach no package index."""
    settings = load_settings()
    volume = json.loads(sweepyard("harness", "build", HARNESS, "--json"))[0]["volume"]
    async with open_backend(settings, open_store(str(folder)), "packer", nullcontext) as backend:
        key = backend.engine.api.inspect_volume(volume)["Labels"][KEY]
        with (folder / f"{key}.bundle").open("wb") as file:
            await backend.bundles.pack(volume, file)


def sweep_under_faults(trials: int, seed: int) -> bool:
    folder, chance, name = cluster_folder(), random.Random(seed), f"faults-{os.getpid()}"
    os.environ.update(client_variables(), SWEEPYARD_HOME=str(folder / "launcher"))
    s3, ledger = s3_client(os.environ), Ledger(os.environ["SWEEPYARD_REDIS_URL"])
    s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    for bundle in folder.glob("*.bundle"):
        open_store(load_settings().archive).upload(layout.bundle(bundle.stem), bundle)
    tasks, repeats = write_tasks(folder / name, "sweepyard-base", 300), trials // (2 * TASKS)
    cells = ["-a", HARNESS, "-m", "mock/solver", "-m", "mock/idle", "-n", AT_ONCE]
    sweepyard("run", "--name", name, "--detach", *cells, "-p", tasks, "-k", repeats)

    def delete_pods() -> None:
        running = wait_until(sandbox_pods)
        names = (pod["metadata"]["name"] for pod in chance.sample(running, min(3, len(running))))
        kubectl("delete", "pods", *names, "--wait=false", "--ignore-not-found")

    def delete_worker() -> None:
        kubectl("delete", "pods", "--selector", "app=worker", "--wait=false")

    def kill_worker() -> None:
        kubectl("delete", "pods", "--selector", "app=worker", "--grace-period=0", "--force")

    def restart_api_server() -> None:
        kill_api_server()
        await_api_server()

    faults = [delete_pods] * 4 + [delete_worker] + [kill_worker, restart_api_server] * 2
    chance.shuffle(faults)
    for number, fault in enumerate(faults, 1):
        # Paced by progress, so that each meets running trials on a machine of any speed.
        due = 0.9 * trials * number / len(faults)
        wait_until(lambda: ledger.view(name).sweeps[name].done >= due, timeout=1800)  # noqa: B023
        print(f"{time.strftime('%X')} {fault.__name__} after {due:.0f} trials", flush=True)
        fault()
    results = subprocess.run([SWEEPYARD, "wait", name, "--json"], stdout=subprocess.PIPE).stdout
    with suppress(AssertionError):  # What is not gone by then is counted below.
        wait_until(lambda: not sandbox_pods())
    for each in (each for each in json.loads(results) if each["reward"] is None):
        print(f"No reward: {each['task']} on {each['model']}, {each['outcome']}: {each['error']}")
    found = audit(s3, BUCKET, name, json.loads(results), 2 * TASKS * repeats)
    found["pods_left"] = len(sandbox_pods())
    print_table(
        ["Under faults", f">seed {seed}"], [(k.replace("_", " "), v) for k, v in found.items()]
    )
    return not any(count for each, count in found.items() if each not in ("trials", "attempts"))


if __name__ == "__main__":
    main()
