"""What the benchmarks of whole sweeps share: a scratch home, trivial tasks and a worker."""

import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.timing import SWEEPYARD, seconds, sweepyard
from tests.harness_folders import write_harness
from tests.servers import redis_server
from tests.task_files import write_files
from tests.waiting import wait_until

IMAGE = "sweepyard-base"


@dataclass
class Rig:
    folder: Path
    env: dict[str, str] = field(default_factory=dict)

    def tasks(
        self, count: int = 1, solution: str = "", dockerfile: str = "", image: str = IMAGE
    ) -> Path:
        """A one-line solution and a one-line test. `{n}` in the Dockerfile is the task's number."""
        taskset = self.folder / f"tasks-{uuid.uuid4().hex[:6]}"
        for n in range(count):
            test = f'[ "$(cat /workspace/answer)" = {n} ] && r=1 || r=0'
            files = {
                "instruction.md": f"Write {n} to /workspace/answer.",
                "task.toml": "" if dockerfile else f'[environment]\ndocker_image = "{image}"\n',
                "solution/solve.sh": f"#!/bin/bash\n{solution}\necho {n} > /workspace/answer\n",
                "tests/test.sh": f"#!/bin/bash\n{test}; echo $r > /logs/verifier/reward.txt\n",
                "environment/Dockerfile": dockerfile.format(n=n) or None,
            }
            (write_files(taskset / f"task-{n}", files) / "environment").mkdir(exist_ok=True)
        return taskset

    def harness(self, run: str) -> Path:
        return write_harness(self.folder / f"harness-{uuid.uuid4().hex[:6]}", run=run)

    def run(self, *arguments) -> bytes:
        return sweepyard(*arguments, env=self.env)

    def read(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def sweep(self, *arguments, reward: float = 1) -> tuple[float, list[dict]]:
        """The whole command's seconds, and its results. A wrong reward stops the benchmark."""
        name = uuid.uuid4().hex
        took = seconds(self.run, "run", "--name", name, *arguments)
        results = self.read("results", name)
        assert {(each["reward"], each["attempts"]) for each in results} == {(reward, 1)}, results
        return took, results

    @contextmanager
    def worker(self, *arguments) -> Iterator[subprocess.Popen]:
        """While it lasts, sweeps go to this worker."""
        command = [SWEEPYARD, "worker", *map(str, arguments)]
        with redis_server() as url:
            self.env["SWEEPYARD_REDIS_URL"] = url
            with subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL) as worker:
                try:
                    wait_until(lambda: self.read("status")["workers"])
                    yield worker
                finally:
                    worker.terminate()
        del self.env["SWEEPYARD_REDIS_URL"]


@contextmanager
def open_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = {name: value for name, value in os.environ.items() if "SWEEPYARD_" not in name}
        rig = Rig(Path(scratch), env | {"SWEEPYARD_HOME": f"{scratch}/home"})
        rig.sweep("-a", "oracle", "-p", rig.tasks())  # so that our own images are built
        yield rig
