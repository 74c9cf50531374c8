"""Runs single trials on a real backend, without the scheduler around them."""

import asyncio
import tarfile
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import zstandard

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.formats.sources import load_taskset
from sweepyard.orchestrator.settings import SandboxSettings, Settings
from sweepyard.orchestrator.spec.harness import Harness, Recipe
from sweepyard.orchestrator.spec.model import Credentials, Model
from sweepyard.orchestrator.spec.plan import Cell, Conditions, Plan, PlannedTask
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.worker.assignment import Assignment
from sweepyard.worker.backends import open_backend
from sweepyard.worker.resources import WorkerResources, open_resources
from sweepyard.worker.trial import run_trial
from tests.cluster.namespaces import CLUSTER_SETTINGS, cluster_folder
from tests.task_files import store_task

ANSWER_IS_42 = '[ "$(cat answer)" = 42 ]'


def scoring(check):
    return f"if {{ {check}; }} >&2; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def script(run, **keys):
    """A harness that is only a shell script."""
    recipe = Recipe(name="script", runtime="shell", api="openai-chat", run=run, memory_mb=1, **keys)
    model = Model(use="mock/idle", label="mock/idle")
    return Cell(harness=Harness(label="script", recipe=recipe), model=model)


@dataclass
class Ran:
    """An attempt's record and folder. It is also the attempt's reporter."""

    folder: Path
    attempt: Attempt = None
    phase: str = ""
    borrowed_memory: int = 0

    def entered(self, phase):
        self.phase = phase

    async def may_spend(self):
        return True

    def spent(self, usd):
        assert usd == 0

    def rate_limited(self, model):
        raise AssertionError("no provider is called")

    key_refused = rate_limited
    refusal = None

    def extra_memory(self):
        self.borrowed_memory += 1
        return nullcontext()

    @property
    def score(self):
        return self.attempt.outcome, self.attempt.reward

    def text(self, name=layout.HARNESS_LOG):
        return (self.folder / name).read_text()

    def artifacts(self):
        """What the agent left."""
        return {
            name: data for name, data in self.files().items() if not name.startswith("verifier/")
        }

    def files(self):
        with (
            zstandard.open(self.folder / layout.ARTIFACTS) as stream,
            tarfile.open(fileobj=stream, mode="r|") as tar,
        ):
            return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


@dataclass
class Bench:
    resources: WorkerResources
    scratch: Path

    def __getattr__(self, name):
        return getattr(self.resources, name)

    def task(self, test=None, solution="echo 42 > answer", toml="", files=None):
        """A Harbor task on the base image, unless `files` has a Dockerfile."""
        folder = self.scratch / f"task-{uuid.uuid4().hex[:8]}"
        contents = {"instruction.md": "Write 42 to the file `answer`.", "task.toml": toml}
        contents["tests/test.sh"] = f"#!/bin/bash\n{test or scoring(ANSWER_IS_42)}\n"
        if solution:
            contents["solution/solve.sh"] = f"#!/bin/bash\n{solution}\n"
        contents |= files or {}
        if "environment/Dockerfile" not in contents:
            table = '[environment]\ndocker_image = "sweepyard-base"\n'
            before, _, after = toml.partition("[environment]\n")
            contents["task.toml"] = f"{before}\n{table}{after}"
        for name, text in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    def start(self, folder, agent="oracle", variables=None, **conditions):
        (loaded,) = load_taskset(str(folder), base=folder, cache=self.scratch).tasks
        digest = store_task(self.resources.store, loaded.task, loaded.folder)
        cell = (
            agent if isinstance(agent, Cell) else Cell(harness=Harness(label=agent, builtin=agent))
        )
        plan = Plan(
            name="test",
            created_at=datetime.now(UTC),
            cells=(cell,),
            tasks=(PlannedTask(taskset="t", name=loaded.task.name, digest=digest, image_key=""),),
            conditions=Conditions(**conditions),
        )
        ran = Ran(self.scratch / uuid.uuid4().hex)
        ran.folder.mkdir()
        credentials = Credentials(variables=variables or {})
        assignment = Assignment(plan, plan.trial(0), "a1", 0, ran.folder, credentials, ran)

        async def attempt():
            async with AsyncExitStack() as cleanup:
                ran.attempt = await run_trial(assignment, cleanup, self.resources)

        return ran, assignment, asyncio.create_task(attempt())

    async def run(self, folder, agent="oracle", **options):
        ran, _, running = self.start(folder, agent, **options)
        await running
        return ran

    def containers(self):
        engine = self.resources.backend.engine
        labels = [f"{name}={value}" for name, value in engine.labels.items()]
        return engine.api.containers(all=True, filters={"label": labels})


@asynccontextmanager
async def open_bench(scratch, kubernetes=None, **sandbox):
    """On Docker, or under `make cluster` on Kubernetes."""
    if cluster_folder():
        sandbox |= {"backend": "kubernetes", "kubernetes": CLUSTER_SETTINGS | (kubernetes or {})}
    archive = str(scratch / "archive")
    settings = Settings(home=scratch, archive=archive, sandbox=SandboxSettings(**sandbox))
    name = f"test-{uuid.uuid4().hex[:8]}"
    async with open_resources(
        settings, open_store(archive), name, nullcontext, open_backend
    ) as resources:
        yield Bench(resources, scratch)
