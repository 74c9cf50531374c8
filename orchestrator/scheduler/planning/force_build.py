"""A task as `force_build` runs it."""

from pathlib import Path

from sweepyard.orchestrator.archive.packs import folder_digest
from sweepyard.orchestrator.spec.task import Environment, Step, Task


def built_from_source(task: Task, folder: Path) -> Task:
    """Each image that the task both names and defines is built. Any other is left as it is."""

    def environment(declared: Environment) -> Environment:
        if not (image := declared.image.buildable):
            return declared
        digest = folder_digest(folder / (image.context or ""))
        return declared.model_copy(
            update={"image": image.model_copy(update={"context_digest": digest})}
        )

    def step(each: Step) -> Step:
        if not (separate := each.verifier.environment):
            return each
        verifier = each.verifier.model_copy(update={"environment": environment(separate)})
        return each.model_copy(update={"verifier": verifier})

    steps = tuple(map(step, task.steps))
    return task.model_copy(update={"environment": environment(task.environment), "steps": steps})
