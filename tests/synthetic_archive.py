"""Made-up sweeps in a real archive, for benchmarks and for tests of what reads one."""

import hashlib
import io
import random
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import zstandard

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.call_log import CallLogWriter
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.spec.call import Call, Usage
from sweepyard.orchestrator.spec.harness import Harness, Recipe
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Cell, Plan, PlannedTask, Trial
from sweepyard.orchestrator.spec.result import Attempt, Change, Provenance, Result, Seconds
from sweepyard.orchestrator.spec.task import Step, Task
from tests.task_files import store_task

START = datetime(2026, 1, 1, tzinfo=UTC)
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
_SHELL = {"name": "bash", "description": "Runs a command.", "parameters": {"type": "object"}}


def synthetic_sweep(
    archive: Archive,
    name: str = "synthetic",
    *,
    harnesses: int = 2,
    models: int = 2,
    tasks: int = 5,
    repeats: int = 1,
    detailed: int = 20,
    calls: int = 3,
    seed: int = 0,
) -> Plan:
    """Writes a finished, sealed sweep.

    The first `detailed` trials have their task and all their files, with `calls` calls each.
    The rest are in the index alone. Later harnesses and models score higher.
    """
    plan = synthetic_plan(name, harnesses=harnesses, models=models, tasks=tasks, repeats=repeats)
    packed = -(-min(detailed, plan.size) // len(plan.cells))
    stored = [_pack(archive, task) for task in plan.tasks[:packed]]
    plan = plan.model_copy(update={"tasks": (*stored, *plan.tasks[packed:])})
    archive.save_plan(plan)
    chance = random.Random(seed)
    runs = [(trial, synthetic_attempt(plan, trial, chance)) for trial in plan.trials()]
    in_parallel(archive.store, lambda run: _save(archive, *run, calls), runs[:detailed])
    archive.add_to_index(name, (Result.of(name, trial, [attempt]) for trial, attempt in runs))
    archive.seal(plan)
    return plan


def synthetic_plan(name="synthetic", *, harnesses=1, models=1, tasks=3, repeats=1) -> Plan:
    recipe = Recipe(name="synthetic", runtime="shell", api="openai-chat", run="true")
    cells = [
        Cell(
            harness=Harness(label=f"harness-{harness}", recipe=recipe),
            model=Model(use=f"acme/model-{model}", label=f"acme/model-{model}"),
        )
        for harness in range(harnesses)
        for model in range(models)
    ]
    planned = [
        PlannedTask(
            taskset="made-up",
            name=f"task-{number}",
            digest=_digest(number),
            image_key="image",
            category=("files", "data", "web")[number % 3],
            difficulty=("easy", "hard")[number % 2],
        )
        for number in range(tasks)
    ]
    return Plan(name=name, created_at=START, cells=cells, tasks=planned, repeats=repeats)


def synthetic_attempt(plan: Plan, trial: Trial, chance: random.Random) -> Attempt:
    skill = 0.3 * (trial.number % len(plan.cells)) / len(plan.cells)
    ease = 0.7 * int(_digest(trial.task.name)[:2], 16) / 255
    reward = float(chance.random() < skill + ease)
    failed = chance.random() < 0.02
    tokens, agent = chance.randrange(2_000, 90_000), chance.uniform(5, 120)
    return Attempt(
        sweep=plan.name,
        trial=trial.id,
        id=f"{chance.getrandbits(64):016x}",
        started_at=START + timedelta(seconds=trial.number),
        outcome=Outcome.PROVIDER_ERROR if failed else Outcome.COMPLETED,
        error="The provider answered 503." if failed else None,
        reward=None if failed else reward,
        rewards={} if failed else {"reward": reward, "style": round(chance.random(), 2)},
        checks=[{"label": "The answer is right", "pass": bool(reward)}],
        usage=Usage(calls=3, input_tokens=tokens, output_tokens=tokens // 9, cost_usd=tokens / 4e5),
        seconds=Seconds(queue=0.1, setup=0.2, agent=agent, grade=0.3, total=agent + 0.6),
        change=Change(workdir="/app"),
        provenance=Provenance(
            harness_version="1.0",
            model=trial.cell.model.use,
            task_digest=trial.task.digest,
            bundle_digest=_digest(trial.cell.harness.label),
            image="example:1",
            image_digest=f"sha256:{_digest('image')}",
            limits={"timeout": 300, "cpus": 2, "memory_mb": 4096},
            network="public",
            worker=f"worker-{chance.randrange(8)}",
            sweepyard_version="0.1.0",
        ),
    )


def synthetic_calls(count: int, model: str = "acme/model-0") -> list[Call]:
    """One tool-calling conversation that sends its whole history each time."""
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    history = [
        {"role": "system", "content": "You are a careful engineer."},
        {"role": "user", "content": [{"type": "text", "text": "Write answer.txt."}, picture]},
    ]
    tools = [{"type": "function", "function": _SHELL}]
    calls = []
    for seq in range(1, count + 1):
        function = {"name": "bash", "arguments": f'{{"command": "cat part-{seq}.txt"}}'}
        reply = {"role": "assistant", "content": "Done."}
        if seq < count:
            reply["content"], reply["reasoning_content"] = None, f"Part {seq} is next."
            reply["tool_calls"] = [{"id": f"call-{seq}", "type": "function", "function": function}]
        calls.append(
            Call(
                seq=seq,
                api="openai-chat",
                model=model,
                status=200,
                request={"model": model, "messages": history, "tools": tools},
                response={"choices": [{"message": reply}]},
                usage=Usage(calls=1, input_tokens=500 * seq, output_tokens=20, cost_usd=0.001),
                started_at=START + timedelta(seconds=seq),
                seconds=0.8,
            )
        )
        output = "\n".join(_digest((seq, line)) for line in range(30))
        result = {"role": "tool", "tool_call_id": f"call-{seq}", "content": output}
        history = [*history, reply, result]
    return calls


def _pack(archive: Archive, planned: PlannedTask) -> PlannedTask:
    facts = planned.model_dump(include={"name", "category", "difficulty"})
    task = Task(**facts, format="harbor", steps=[Step(prompts=["Write answer.txt."])])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "instruction.md").write_text("Write answer.txt.")
        digest = store_task(archive.store, task, Path(folder))
    return planned.model_copy(update={"digest": digest})


def _save(archive: Archive, trial: Trial, attempt: Attempt, calls: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = CallLogWriter(folder / layout.CALLS)
        log.write(*synthetic_calls(calls, trial.cell.model.use))
        log.close()
        (folder / layout.HARNESS_LOG).write_text("The harness started.\n")
        (folder / layout.GRADER_LOG).write_text("1 check ran.\n")
        with (
            zstandard.open(folder / layout.ARTIFACTS, "wb") as packed,
            tarfile.open(fileobj=packed, mode="w|") as tar,
        ):
            member = tarfile.TarInfo("workdir/answer.txt")
            member.size = 3
            tar.addfile(member, io.BytesIO(b"42\n"))
        archive.save_attempt(attempt, folder)
    archive.commit(trial, attempt)


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()
