"""Runs the sweep under the faults, and then checks every claim against the archive."""

import json
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from redis import RedisError

from benchmarks.chaos.faults import worker_killed_with_its_disk
from benchmarks.chaos.rig import BUCKET, Rig, Worker
from benchmarks.timing import SWEEPYARD
from sweepyard.orchestrator.scheduler.ledger import PREFIX, Ledger
from sweepyard.orchestrator.scheduler.tally import is_set
from tests.task_files import write_files
from tests.waiting import wait_until

TASKS = 10
Faults = Mapping[Callable, tuple[str, float, float]]


class Findings(NamedTuple):
    trials: int
    faults: int
    attempts: int
    without_a_result: int
    wrong_rewards: int
    results_written_twice: int
    workers_crashed: int
    containers_left: int
    seconds_to_move_a_killed_workers_trials: float | None

    @property
    def passed(self) -> bool:
        return not any(self[3:8])


class Ordeal:
    def __init__(self, rig: Rig, folder: Path, trials: int, seed: int) -> None:
        self._rig, self._folder, self._random = rig, folder, random.Random(seed)
        self._repeats = max(1, trials // (2 * TASKS))
        self._trials = 2 * TASKS * self._repeats
        self._ledger = Ledger(rig.redis.url)
        self._held = defaultdict(threading.Lock)
        self._crashes = 0

    def run(self, faults: Faults, rounds: int, image: str, *, time_a_kill: bool) -> Findings:
        rig, tasks = self._rig, write_tasks(self._folder / "tasks", image)
        wait_until(lambda: len(self._ledger.adverts()) == len(rig.workers))
        command = [SWEEPYARD, "run", "--name", rig.name, "-a", "oracle", "-a", "nop", "-p", tasks]
        with subprocess.Popen([*command, "-k", str(self._repeats)], env=rig.env) as launcher:
            try:
                wait_until(self._done)
            finally:
                launcher.send_signal(signal.SIGHUP)  # Its terminal is closed.
        order = [
            each for _ in range(rounds) for each in self._random.sample([*faults], len(faults))
        ]
        with ThreadPoolExecutor(len(order) + 1) as threads:
            moved = round(self._time_a_kill(), 1) if time_a_kill else None
            struck = []
            for index, fault in enumerate(order):
                # Paced by progress, so that each meets running trials on a machine of any speed.
                self._await_done(0.8 * self._trials * index / len(order))
                worker, (part, *lasts) = self._random.choice(rig.workers), faults[fault]
                held = self._held[worker if part == "worker" else part]
                held.acquire()
                seconds = self._random.uniform(*lasts)
                struck.append(threads.submit(self._strike, fault, worker, seconds, held))
                time.sleep(self._random.uniform(0, 2))
        for each in struck:
            each.result()
        self._await_done(self._trials)
        return self._findings(len(order) + 1 + time_a_kill, moved)

    def _strike(
        self, fault: Callable, worker: Worker, seconds: float, held: threading.Lock
    ) -> None:
        print(f"{time.strftime('%X')} {fault.__name__} for {seconds:.0f} s ({worker.prefix})")
        try:
            with fault(self._rig, worker):
                time.sleep(seconds)
        finally:
            held.release()

    def _time_a_kill(self) -> float:
        """Of the worker that schedules, which is the worst case."""

        def held(by_victim: bool) -> set[int]:
            started = (each for each in self._ledger.leases() if each.phase != "sent")
            return {each.number for each in started if (each.worker == victim) == by_victim}

        def all_have_moved() -> bool:
            scored = redis.get(f"{PREFIX}sweep:{self._rig.name}:scored")
            stranded.difference_update(held(False), [n for n in stranded if is_set(scored, n)])
            return not stranded

        redis = self._ledger.redis
        victim = wait_until(lambda: redis.get(f"{PREFIX}scheduler")).decode()
        worker = next(each for each in self._rig.workers if victim.startswith(each.prefix))
        wait_until(lambda: held(True))
        with worker_killed_with_its_disk(self._rig, worker):
            killed, stranded = time.monotonic(), held(True)
            wait_until(all_have_moved)
            return time.monotonic() - killed

    def _done(self) -> int:
        with suppress(RedisError, KeyError):
            return self._ledger.view(self._rig.name).sweeps[self._rig.name].done
        return 0

    def _await_done(self, count: float) -> None:
        def supervise() -> bool:
            for worker in self._rig.workers:
                if worker.process.poll() is not None and not self._held[worker].locked():
                    # It exits 2 if it starts while Redis, S3 or Docker is away.
                    self._crashes += worker.process.returncode != 2
                    worker.start()
            return self._done() >= count

        wait_until(supervise, timeout=900)

    def _only_live_workers_have_containers(self) -> bool:
        time.sleep(0.5)
        live = {each.name for each in self._ledger.status().workers if each.health != "silent"}
        return len(live) == len(self._rig.workers) and live >= set(self._rig.container_owners())

    def _findings(self, faults: int, moved: float | None) -> Findings:
        rig = self._rig
        command = [SWEEPYARD, "wait", rig.name, "--json"]
        results = json.loads(subprocess.run(command, env=rig.env, stdout=subprocess.PIPE).stdout)
        with suppress(AssertionError):  # What is not reaped by then is counted below.
            wait_until(self._only_live_workers_have_containers)
        for worker in rig.workers:
            worker.process.terminate()
        for worker in rig.workers:
            worker.process.wait()
        return Findings(
            **audit(rig.s3, BUCKET, rig.name, results, self._trials),
            faults=faults,
            workers_crashed=self._crashes,
            containers_left=len(rig.container_owners()),
            seconds_to_move_a_killed_workers_trials=moved,
        )


def audit(s3, bucket: str, sweep: str, results: list[dict], trials: int) -> dict[str, int]:
    """The bucket must keep every version, so that a result that was replaced cannot hide."""
    pages = s3.get_paginator("list_object_versions").paginate(Bucket=bucket)
    keys = (each["Key"] for page in pages for each in page["Versions"])
    versions = Counter(key for key in keys if f"/{sweep}/" in key)
    written = [count for key, count in versions.items() if key.endswith("/result.json")]
    return {
        "trials": len(results),
        "attempts": sum(key.endswith("/attempt.json") for key in versions),
        "without_a_result": trials - len(written),
        "wrong_rewards": sum(each["reward"] != _right_reward(each) for each in results),
        "results_written_twice": sum(count > 1 for count in written),
    }


def write_tasks(folder: Path, image: str, timeout: int = 20) -> Path:
    """Each has a reward of its own, so that a result filed under the wrong trial would show."""
    for number in range(1, TASKS + 1):
        files = {
            "instruction.md": "Do the work.",
            "task.toml": f'environment.docker_image = "{image}"\nagent.timeout_sec = {timeout}',
            "solution/solve.sh": f"sleep 1; echo {number / TASKS} > /tmp/answer",
            "tests/test.sh": "(cat /tmp/answer || echo 0.05) > /logs/verifier/reward.txt",
        }
        write_files(folder / str(number), files)
    return folder


def _right_reward(result: dict) -> float:
    solved = result["harness"] == "oracle" or result["model"] == "mock/solver"
    return int(result["task"]) / TASKS if solved else 0.05
