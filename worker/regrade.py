"""Using an earlier sweep's attempt again: its replies to replay or fork, or its work to regrade.

Work is graded again only where the archive is shown to hold all that counts. An agent may also
have changed files outside its working directory, and nobody recorded those.
"""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.selection import find_trial
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.trees import DEFAULT_CAPS
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.plan import Origin, Trial
from sweepyard.orchestrator.spec.result import Attempt, Change
from sweepyard.orchestrator.spec.task import Step, Task
from sweepyard.worker.agents.agent import Agent
from sweepyard.worker.agents.oracle import Oracle
from sweepyard.worker.agents.restored import Restored
from sweepyard.worker.controls import TaskControls
from sweepyard.worker.graders.grade import Grade, NoReward
from sweepyard.worker.record.artifacts import write_artifacts


@dataclass(frozen=True)
class EarlierAttempt:
    kind: str
    attempt: Attempt
    files: AttemptFiles
    calls: list[Call]

    @property
    def agent_calls(self) -> list[Call]:
        return [call for call in self.calls if call.role == "agent"]


def earlier_attempt(origin: Origin, trial: Trial, store: Store) -> EarlierAttempt:
    archive = Archive(store)
    if origin.trial:
        trial = find_trial(archive.plan(origin.sweep), origin.trial)
    result = archive.result(origin.sweep, trial)
    if not (result.outcome.scored or result.outcome is Outcome.GRADER_ERROR):
        message = f"In {origin.sweep} this trial is {result.outcome}, with nothing to use again."
        raise Fault(Outcome.SETUP_ERROR, message)
    files = AttemptFiles.of(store, result)
    return EarlierAttempt(origin.kind, archive.shown_attempt(result), files, files.calls())


async def restore(
    earlier: EarlierAttempt,
    controls: TaskControls,
    load_task: Callable[[str], Awaitable[tuple[Task, Path]]],
    folder: Path,
) -> Restored:
    """Raises Fault, so that there is no reward, rather than grade a part of the work."""
    attempt, context = earlier.attempt, controls.context
    if attempt.change is None or not attempt.change.complete:
        raise _refusal("The archive does not hold this trial's work.")
    await _copy(earlier.files, layout.HARNESS_LOG, folder)
    digest = attempt.provenance.task_digest or context.digest
    task, task_folder = await load_task(digest)
    (step,) = task.steps
    calls = earlier.agent_calls
    agent = await restored_work(earlier.files, attempt.change, step, folder)
    agent.transcript = lambda: calls
    if attempt.change.start:  # Its grader saw to it that the working directory was all there was.
        return agent
    # A judge need not give the same marks twice, so its grade is no test of the archive.
    if attempt.outcome.graded and not attempt.judge_usage.calls:
        then = replace(context, task=task, digest=digest, folder=task_folder)
        grade = await replace(controls, context=then).grade(step, agent, Agent())
        if _rewards(grade) != attempt.rewards:
            raise _refusal("The old grader does not give the archived files the old reward.")
    if not await controls.known.get(("restorable", *context.identity), lambda: _holds(controls)):
        raise _refusal("The task's reference solution changes more than the archive holds.")
    return agent


async def restored_work(files: AttemptFiles, change: Change, step: Step, folder: Path) -> Restored:
    await _copy(files, layout.ARTIFACTS, folder)
    return Restored(folder / layout.ARTIFACTS, change, step.artifacts)


async def _copy(files: AttemptFiles, name: str, folder: Path) -> None:
    await asyncio.to_thread(files.copy, name, folder / name, DEFAULT_CAPS)
    if not (folder / name).stat().st_size:
        (folder / name).unlink()


async def _holds(controls: TaskControls) -> bool:
    """Whether the reference solution keeps its score on its way through an archive."""
    (step,) = controls.context.task.steps
    if not controls.context.can_solve([step]):
        return True
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, layout.ARTIFACTS)
        async with controls.open(step, Oracle(), Oracle()) as usual:
            assert usual.work
            works, cap = [usual.work], DEFAULT_CAPS.size
            await asyncio.to_thread(write_artifacts, path, works, {}, Scrubber(()), cap)
        agent = Restored(path, usual.work.change(""), step.artifacts)
        restored = await controls.grade(step, agent, Agent())
    if controls.context.conditions.judge:
        return any(_rewards(restored).values()) == any(_rewards(usual.grade).values())
    return _rewards(restored) == _rewards(usual.grade)


def _rewards(grade: Grade | NoReward) -> dict[str, float]:
    return grade.rewards if isinstance(grade, Grade) else {}


def _refusal(reason: str) -> Fault:
    return Fault(Outcome.GRADER_ERROR, f"{reason} Run the trial anew, or replay it.")
