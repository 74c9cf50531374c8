"""A worker's memory: in a crowd of streaming trials, through a flood, and over a long soak."""

import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import click
import docker
import psutil

from benchmarks.model_server import model_server
from benchmarks.rig import Rig, open_rig
from benchmarks.timing import benchmark, seconds
from sweepyard.orchestrator.units import MB

Sample = TypeVar("Sample")
STREAM = (
    'curl -sfN $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY"'
    ' --json \'{"stream": true, "messages": [{"role": "user", "content": "Hi"}]}\''
    " | grep -q DONE && grep -o '[0-9]\\+' $SWEEPYARD_PROMPT_FILE > answer"
)


def sampled(work: Callable[[], object], sample: Callable[[], Sample], every: float) -> list[Sample]:
    samples = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            samples.append(sample())
            time.sleep(every)
        running.result()
    return samples


def pss(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return process.memory_full_info().pss / MB
    return 0


def crowd(rig: Rig, trials: int) -> None:
    """Needs the engine on this host, to see the sandboxes' processes."""
    with model_server(words=trials // 2 + 10, pause=1) as url:
        rig.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "sk-benchmark"}
        sweep = ("-a", rig.harness(STREAM), "-m", "openai/gpt-5", "-p", rig.tasks(trials))
        with rig.worker("-n", trials) as worker:

            def sample() -> tuple[int, float, float]:
                everything = list(psutil.process_iter(["name", "cmdline"]))
                inits = [each for each in everything if _is_init(each.info["cmdline"])]
                streaming = sum(each.info["name"] == "curl" for each in everything)
                return streaming, pss(psutil.Process(worker.pid)), sum(map(pss, inits))

            at_once, own, inits = max(sampled(lambda: rig.sweep(*sweep), sample, every=5))
    print(f"{at_once} of {trials} trials streaming at once, with no error. PSS for each:")
    print(f"  worker and proxy {own / at_once:.2f} MB, init and relay {inits / at_once:.2f} MB")


def _is_init(command: list[str] | None) -> bool:
    return bool(command) and command[0].startswith("/.sweepyard/")


def flood(rig: Rig, gigabytes: int) -> None:
    tasks = rig.tasks(solution=f"yes 'a line of a log' | head -c {gigabytes}G")
    with rig.worker() as worker:
        rig.sweep("-a", "oracle", "-p", rig.tasks())
        process = psutil.Process(worker.pid)
        memory = sampled(lambda: rig.sweep("-a", "oracle", "-p", tasks), lambda: pss(process), 0.2)
    print(f"Through a {gigabytes} GB log the worker held {min(memory):.0f}-{max(memory):.0f} MB")


def soak(rig: Rig, trials: int) -> None:
    """Each trial has a task of its own."""
    api = docker.from_env().api
    sweep, done = ("-a", "oracle", "-p", rig.tasks(trials)), 0
    with rig.worker() as worker:
        process = psutil.Process(worker.pid)
        owner = {"label": f"sweepyard.owner={rig.read('status')['workers'][0]['name']}"}
        home, step = rig.folder / "home", max(trials // 20, 1)

        def sample() -> None:
            nonlocal done
            if (now := sum(1 for _ in home.glob("archive/sweeps/*/trials/*"))) >= done + step:
                done, containers = now, len(api.containers(all=True, quiet=True, filters=owner))
                disk = _megabytes("--exclude=archive", home)
                print(f"{now:8} {pss(process):10.1f} {process.num_fds():12}", end=" ")
                print(f"{containers:11} {disk:8}", flush=True)

        print("  Trials  Worker MB  Descriptors  Containers  Home MB, less the archive")
        took = seconds(sampled, lambda: rig.sweep(*sweep), sample, every=10)
    print(f"Soak of {trials} trials in {took:.0f} s")


def _megabytes(*arguments: object) -> int:
    return int(subprocess.run(["du", "-sm", *arguments], capture_output=True).stdout.split()[0])


@benchmark(__doc__)
@click.option("--crowd", "at_once", default=200, metavar="TRIALS")
@click.option("--flood", "gigabytes", default=5, metavar="GB")
@click.option("--soak", "in_all", default=20_000, metavar="TRIALS")
def main(at_once: int, gigabytes: int, in_all: int) -> None:
    with open_rig() as rig:
        for measure, size in ((crowd, at_once), (flood, gigabytes), (soak, in_all)):
            if size:
                measure(rig, size)


if __name__ == "__main__":
    main()
