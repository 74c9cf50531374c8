"""Which tasks run, and their way into the archive."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sweepyard.orchestrator.archive.packs import Packer
from sweepyard.orchestrator.archive.selection import answers_to
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.formats import git
from sweepyard.orchestrator.formats.sources import load_taskset
from sweepyard.orchestrator.scheduler.planning.cells import require_distinct
from sweepyard.orchestrator.scheduler.planning.failed import FailedTasks
from sweepyard.orchestrator.scheduler.planning.force_build import built_from_source
from sweepyard.orchestrator.spec.plan import Conditions, PlannedTask
from sweepyard.orchestrator.spec.sweep import Selection, TaskEntry
from sweepyard.orchestrator.spec.task import Environment, Resources, Task


class ChosenTask(NamedTuple):
    taskset: str
    source: str
    """What the user typed for its set, less any credentials, and with a git ref pinned."""
    task: Task
    folder: Path


class Picker:
    """Applies a selection's globs, and remembers the names that it saw."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._seen: set[str] = set()

    def wants(self, name: str) -> bool:
        self._seen.add(name)
        include, exclude = self._selection.include, self._selection.exclude
        return (not include or answers_to(name, include)) and not answers_to(name, exclude)

    def require_some(self, left: Sequence[object]) -> None:
        self.refuse_idle_globs()
        if not left:
            raise BadInput("No task is left to run. Include more, or exclude fewer.")

    def refuse_idle_globs(self) -> None:
        """A glob that matches nothing is a typo, and the sweep would not be the one meant."""
        for glob in (*self._selection.include, *self._selection.exclude):
            if not any(answers_to(name, [glob]) for name in self._seen):
                hint = did_you_mean(glob, self._seen) or " `sweepyard tasks list` shows the names."
                raise BadInput(f"No task matches {glob!r}.{hint}")


def choose_tasks(
    entries: Sequence[TaskEntry],
    selection: Selection,
    base: Path,
    cache: Path,
    failed: FailedTasks | None = None,
) -> list[ChosenTask]:
    if not entries:
        raise BadInput("Name tasks with -p: a folder, a git URL, or the bundled set `starter`.")
    picker = Picker(selection)
    sets = [_choose(entry, picker, base, cache)[: selection.limit] for entry in entries]
    chosen = [task for tasks in sets for task in tasks]
    picker.require_some(chosen)
    require_distinct("task sets", (tasks[0].taskset for tasks in sets if tasks))
    if failed and not (chosen := [it for it in chosen if failed.has(it.taskset, it.task.name)]):
        raise failed.none_chosen()
    return chosen


def pack_tasks(
    tasks: Sequence[ChosenTask], conditions: Conditions, packer: Packer
) -> tuple[PlannedTask, ...]:
    def pack(chosen: ChosenTask) -> PlannedTask:
        task, folder = chosen.task, chosen.folder
        if conditions.force_build:
            task = built_from_source(task, folder)
        return PlannedTask(
            taskset=chosen.taskset,
            name=task.name,
            digest=packer.add_task(task, folder),
            image_key=task.environment.image.fingerprint()[:16],
            resources=_peak(task, conditions.memory_mb),
            category=task.category,
            difficulty=task.difficulty,
        )

    return tuple(in_parallel(packer.store, pack, tasks) if packer.store else map(pack, tasks))


def environments(task: Task) -> list[Environment]:
    """The agent's, and those of separate verifiers."""
    return [task.environment, *filter(None, (step.verifier.environment for step in task.steps))]


def _peak(task: Task, memory_override: int | None) -> Resources:
    """The most that a trial's containers need at one time.

    The last step's verifier, and any control, start after the agent's sandbox has stopped. The
    verifier of an earlier step runs beside that sandbox, so it is counted like a side service.
    """
    every = [each.resources for each in environments(task)]
    *earlier, last = (step.verifier.environment for step in task.steps)
    in_turn = [each.resources for each in (task.environment, last) if each]
    beside = (
        (memory_override or each.resources.memory_mb or 0) + each.resources.side_memory_mb
        for each in filter(None, earlier)
    )
    return Resources(
        cpus=max(each.cpus or 0 for each in every) or None,
        memory_mb=max(each.memory_mb or 0 for each in in_turn) or None,
        side_memory_mb=max(each.side_memory_mb for each in in_turn) + max(beside, default=0),
        storage_mb=max(each.storage_mb or 0 for each in every) or None,
        gpus=max(each.gpus for each in every),
        gpu_types=next((each.gpu_types for each in every if each.gpu_types), ()),
    )


def _choose(entry: TaskEntry, shared: Picker, base: Path, cache: Path) -> list[ChosenTask]:
    own = Picker(entry)
    found = load_taskset(
        entry.use,
        base=base,
        cache=cache,
        registry=entry.registry,
        wanted=lambda name: own.wants(name) & shared.wants(name),
    )
    own.refuse_idle_globs()
    name = entry.label or found.name
    source = (
        found.origin if entry.use.startswith(git.PREFIX) else git.without_credentials(entry.use)
    )
    return [ChosenTask(name, source, each.task, each.folder) for each in found.tasks[: entry.limit]]
