"""What the benchmarks of whole sweeps share: a scratch home, trivial tasks and a worker."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.waiting import free_port, port_is_open, wait_until

SWEEPYARD = Path(sys.executable).with_name("sweepyard")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
IMAGE = "sweepyard-base"


def timed(command: list, **options) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, **QUIET, **options)
    return time.perf_counter() - start


@dataclass
class Rig:
    folder: Path
    env: dict[str, str] = field(default_factory=dict)

    def tasks(self, count: int = 1, solution: str = "", dockerfile: str = "") -> Path:
        """A one-line solution and a one-line test. `{n}` in the Dockerfile is the task's number."""
        taskset = self.folder / f"tasks-{uuid.uuid4().hex[:6]}"
        for n in range(count):
            test = f'[ "$(cat /workspace/answer)" = {n} ] && r=1 || r=0'
            files = {
                "instruction.md": f"Write {n} to /workspace/answer.",
                "task.toml": "" if dockerfile else f'[environment]\ndocker_image = "{IMAGE}"\n',
                "solution/solve.sh": f"#!/bin/bash\n{solution}\necho {n} > /workspace/answer\n",
                "tests/test.sh": f"#!/bin/bash\n{test}; echo $r > /logs/verifier/reward.txt\n",
                "environment/Dockerfile": dockerfile.format(n=n),
            }
            for name, text in files.items():
                path = taskset / f"task-{n}" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if text or name == "task.toml":
                    path.write_text(text)
        return taskset

    def harness(self, run: str) -> Path:
        folder = self.folder / f"harness-{uuid.uuid4().hex[:6]}"
        folder.mkdir()
        recipe = (
            f'name = "script"\nruntime = "shell"\napi = "openai-chat"\nrun = {json.dumps(run)}\n'
        )
        (folder / "harness.toml").write_text(recipe)
        return folder

    def seconds(self, *arguments) -> float:
        return timed([SWEEPYARD, *arguments], env=self.env)

    def read(self, *arguments):
        return json.loads(subprocess.check_output([SWEEPYARD, *arguments, "--json"], env=self.env))

    def sweep(self, *arguments, reward: float = 1) -> tuple[float, list[dict]]:
        """The whole command's seconds, and its results. A wrong reward stops the benchmark."""
        name = uuid.uuid4().hex
        seconds = self.seconds("run", "--name", name, *arguments)
        results = self.read("results", name)
        assert {(each["reward"], each["attempts"]) for each in results} == {(reward, 1)}, results
        return seconds, results

    @contextmanager
    def worker(self, *arguments) -> Iterator[subprocess.Popen]:
        """While it lasts, sweeps go to this worker."""
        port = free_port()
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.env["SWEEPYARD_REDIS_URL"] = f"redis://127.0.0.1:{port}"
        with _running(redis):
            wait_until(lambda: port_is_open(port))
            with _running([SWEEPYARD, "worker", *map(str, arguments)], env=self.env) as worker:
                wait_until(lambda: self.read("status")["workers"])
                yield worker
        del self.env["SWEEPYARD_REDIS_URL"]


@contextmanager
def open_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = {name: value for name, value in os.environ.items() if "SWEEPYARD_" not in name}
        rig = Rig(Path(scratch), env | {"SWEEPYARD_HOME": f"{scratch}/home"})
        rig.sweep("-a", "oracle", "-p", rig.tasks())  # so that our own images are built
        yield rig


@contextmanager
def _running(command: list, **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, **QUIET, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
