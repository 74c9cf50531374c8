"""A sweep with markup in all its text, and a marked secret wherever one can be."""

import base64
import io
import tarfile
from pathlib import Path

import zstandard

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.call_log import CallLogWriter
from sweepyard.orchestrator.spec.harness import Harness, HarnessOptions
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.plan import Cell, Conditions, Plan, PlannedTask
from sweepyard.orchestrator.spec.result import Attempt, Change
from sweepyard.orchestrator.spec.task import Companion, Solution, Step, Task, Verifier
from tests.synthetic_archive import PIXEL, START, synthetic_calls, synthetic_plan
from tests.task_files import store_task

MARKUP = (
    "</pre></title>\"'><img id=planted src=x><script id=planted></script> | ```\n```\n"
    "# [link](planted) ![picture](planted)\nEND\n"
)
TASK = f"../{MARKUP}.json"
GRADER, SOLUTION, VARIABLE = "GRADER-SECRET", "SOLUTION-SECRET", "VARIABLE-SECRET"

_TASK_FILES = {
    "fixtures/in/page.html": MARKUP,
    "fixtures/in/picture.png": base64.b64decode(PIXEL),
    "hooks.py": f"hook = '{GRADER}'",
    "rubric.py": f"rubric = '{GRADER}'",
    "oracle.py": f"oracle = '{GRADER}'",
    "tests/test.sh": GRADER,
    "ground_truth.json": f"{GRADER} {SOLUTION}",
    "solution/solve.sh": SOLUTION,
}


def awkward_sweep(archive, scratch: Path) -> Plan:
    """Its trials are an agent's, `mock/solver`'s and `oracle`'s, in that order."""
    recipe = synthetic_plan().cells[0].harness.recipe
    options = HarnessOptions(
        system_prompt=MARKUP, env={"KEY": VARIABLE}, files={".netrc": VARIABLE}
    )
    agent = Harness(label=MARKUP, use="./my harness", recipe=recipe, options=options)
    plan = Plan(
        name="awkward.md",
        created_at=START,
        tasks=[_pack_task(archive, scratch / "task")],
        sources={"set": "./my tasks"},
        conditions=Conditions(agent_env={"OTHER": VARIABLE}),
        cells=[
            Cell(harness=agent, model=Model(use="acme/m", label=MARKUP, effort="high")),
            Cell(harness=agent, model=Model(use="mock/solver", label="disguised")),
            Cell(harness=Harness(label="oracle", builtin="oracle")),
        ],
    )
    archive.save_plan(plan)
    for trial, text in zip(plan.trials(), (MARKUP, SOLUTION, SOLUTION), strict=True):
        shared = {"sweep": plan.name, "trial": trial.id, "started_at": START}
        failed = Attempt(**shared, id="first", outcome="grader_error", error=f"{GRADER} {MARKUP}")
        archive.save_attempt(failed)
        attempt = Attempt(
            **shared,
            id="second",
            outcome="completed",
            reward=1,
            rewards={MARKUP: 1},
            flags=[MARKUP],
            evidence=[f"{GRADER} {MARKUP}"],
            usage={"calls": 3},
            checks={"checks": [{"label": MARKUP, "pass": True, "detail": GRADER}]},
            change=Change(workdir="/app", deleted=[MARKUP]),
        )
        archive.save_attempt(attempt, _attempt_files(scratch / trial.id, text))
        archive.commit(trial, attempt)
        answer = Annotation(
            trial=trial.id,
            attempt="second",
            value=MARKUP,
            labelled_by=MARKUP,
            question=MARKUP,
            reason=f"{GRADER} {text}",
            quote=text,
            speaker="assistant",
            call=1,
        )
        Annotations(archive.store, plan.name).add("odd", [answer])
    return plan


def _pack_task(archive, folder):
    for name, content in _TASK_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "fixtures/in/answers").symlink_to("../../ground_truth.json")
    step = Step(
        prompts=[MARKUP, "Go on."],
        verifier=Verifier(tests=["tests"]),
        solution=Solution(folder="solution"),
    )
    task = Task(
        name=TASK,
        format="harbor",
        category=MARKUP,
        metadata={"how": SOLUTION},
        steps=[step],
        companion=Companion(
            oracle="oracle.py", hooks="hooks.py", rubric="rubric.py", fixtures="fixtures"
        ),
    )
    digest = store_task(archive.store, task, folder)
    return PlannedTask(taskset="set", name=TASK, digest=digest, image_key="", category=MARKUP)


def _attempt_files(folder, text):
    folder.mkdir()
    brief = "Look through the folder for me."
    delegate = {"id": "1", "function": {"name": "task", "arguments": f'{{"prompt": "{brief}"}}'}}
    forged = {"type": "image_url", "image_url": {"url": 'data:text/html" id=planted;base64,AAAA'}}
    log = CallLogWriter(folder / layout.CALLS)
    log.write(
        _call(
            1, [{"type": "text", "text": text}, forged], {"content": text, "tool_calls": [delegate]}
        ),
        _call(2, brief, {"content": "Nothing there."}),
        _call(3, GRADER, {"content": GRADER}, role="judge"),
        _call(4, GRADER, {"content": GRADER}, role="control"),
    )
    log.close()
    (folder / layout.HARNESS_LOG).write_text(text)
    (folder / layout.GRADER_LOG).write_text(f"{GRADER} {MARKUP}")
    with (
        zstandard.open(folder / layout.ARTIFACTS, "wb") as packed,
        tarfile.open(fileobj=packed, mode="w|") as tar,
    ):
        for name in ("page.html", "drawing.svg", "fake.png", "<img id=planted>", "latin-\udce9"):
            member = tarfile.TarInfo(f"workdir/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
        member = tarfile.TarInfo(f"verifier/{GRADER}")
        tar.addfile(member, io.BytesIO())
    return folder


def _call(seq, asked, reply, role="agent"):
    [call] = synthetic_calls(1)
    messages = [{"role": "system", "content": f"Agent {seq}"}, {"role": "user", "content": asked}]
    response = {"choices": [{"message": {"role": "assistant", **reply}}]}
    request = call.request | {"messages": messages}
    changes = {"seq": seq, "role": role, "request": request, "response": response}
    return call.model_copy(update=changes)
