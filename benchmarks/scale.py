"""python -m benchmarks.scale: the real scheduler, Redis, Celery and archive, with simulated trials.

A simulated trial sleeps for about --seconds and reports a reward. All else is a worker's own code.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.chaos.rig import SWEEPYARD, Redis
from orchestrator.archive.sweeps import Archive
from orchestrator.cli.tables import print_table
from orchestrator.scheduler.ledger import Ledger
from orchestrator.scheduler.status import Access, Advert
from orchestrator.settings import load_settings
from orchestrator.spec.outcome import Outcome
from orchestrator.spec.result import Attempt
from tests.task_files import write_task
from tests.waiting import wait_until
from worker.assignment import Assignment
from worker.service.health import Health
from worker.service.member import Member
from worker.service.service import Service
from worker.service.spool import Spool
from worker.service.start import run_loop

TASKS, HARNESSES = 500, ("-a", "oracle", "-a", "nop")


def simulated_worker(name: str, slots: int, seconds: float, running) -> None:
    async def trial(assignment: Assignment) -> None:
        started_at = datetime.now(UTC)
        running.value += 1
        await asyncio.wait([assignment.interrupted], timeout=seconds * random.uniform(0.5, 1.5))
        running.value -= 1
        await assignment.reporter.commit(
            Attempt(
                sweep=assignment.plan.name,
                trial=assignment.trial.id,
                id=assignment.attempt,
                started_at=started_at,
                outcome=Outcome.COMPLETED,
                reward=1,
            )
        )

    async def nothing(*_: object) -> None:
        pass

    async def main(name: str) -> None:
        settings, access = load_settings(), Access(providers={}, variables=frozenset())
        member = Member(
            advert=Advert(name=name, slots=slots, memory_mb=0, disk_mb=0, arch="", access=access),
            ledger=Ledger(settings.redis_url),
            archive=Archive.at(settings.archive),
            spool=Spool.create(settings.home, settings.archive, name),
            health=Health(nothing),
            credentials=settings.credentials(),
            starts_per_second=slots,
        )
        await Service(member, trial, 0, [], nothing).run()

    os.dup2(os.open(load_settings().home / f"{name}.log", os.O_WRONLY | os.O_CREAT), 2)
    run_loop(main, name)


def timed(*args: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([SWEEPYARD, *map(str, args)], capture_output=True, text=True, check=True)
    return time.perf_counter() - started, done.stdout


def measure(folder: Path, options: argparse.Namespace) -> list[tuple[str, str]]:
    redis, processes = Redis(folder), multiprocessing.get_context("spawn")
    os.environ.update(SWEEPYARD_HOME=str(folder), SWEEPYARD_REDIS_URL=redis.url)
    os.environ["SWEEPYARD_ARCHIVE"] = str(folder / "archive")
    for number in range(TASKS):
        write_task(folder / "tasks" / str(number), files={"solution/solve.sh": f"echo {number}"})
    counts = [processes.RawValue("i") for _ in range(options.workers)]
    with ExitStack() as stack:
        redis.start()
        stack.callback(redis.kill)
        for number, count in enumerate(counts):
            arguments = (f"w{number}", options.slots // options.workers, options.seconds, count)
            worker = processes.Process(target=simulated_worker, args=arguments)
            worker.start()
            stack.callback(worker.kill)
        ledger = Ledger(redis.url)
        wait_until(lambda: len(ledger.adverts()) == options.workers)

        repeats = options.trials // (2 * TASKS)
        flags = ["-p", folder / "tasks", "-k", repeats, "--name", "scale", "--detach"]
        accepted, _ = timed("run", *HARNESSES, *flags)
        time.sleep(options.seconds + 5)

        def progress() -> tuple[float, int, float]:
            cpu = sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())
            return time.monotonic(), ledger.view("scale").sweeps["scale"].done, cpu

        before, busy = progress(), []
        while time.monotonic() - before[0] < options.window:
            busy.append(sum(count.value for count in counts) / options.slots)
            time.sleep(0.1)
        seconds, done, cpu = (end - start for start, end in zip(before, progress(), strict=True))
        statuses = [timed("status") for _ in range(5)]
        total = json.loads(timed("status", "--json")[1])["sweeps"][0]["total"]
        return [
            (f"Accepting {total:,} trials", f"{accepted:.2f} s"),
            (f"Busy share of {options.slots:,} slots, mean", f"{statistics.mean(busy):.1%}"),
            ("Busy share, lowest", f"{min(busy):.1%}"),
            ("Trials each second", f"{done / seconds:.0f}"),
            ("CPU for each trial, workers and Redis", f"{1000 * cpu / done:.1f} ms"),
            ("status, median", f"{statistics.median(each[0] for each in statuses):.2f} s"),
            ("Redis's memory", ledger.redis.info("memory")["used_memory_human"]),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--slots", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=30, help="a trial's mean length")
    parser.add_argument("--window", type=float, default=60, help="seconds to measure for")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="scale-", ignore_cleanup_errors=True) as folder:
        print_table(["Scheduling", ">Measured"], measure(Path(folder), options))


if __name__ == "__main__":
    main()
