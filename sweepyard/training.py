"""A trainer's loop: submit a batch of tasks, and take each group of rollouts as it ends."""

import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.formats.user_files import validate
from sweepyard.orchestrator.scheduler.client import Fleet
from sweepyard.orchestrator.scheduler.planning.planner import check_resumption, check_size
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.plan import Cell, Plan, PlannedTask, slug
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.spec.sweep import Count, Dollars, PolicyVersion, Word
from sweepyard.orchestrator.transcripts.sequences import Rollout, rollout_of


@dataclass(frozen=True)
class Group:
    """The trials of one task, by one harness and model."""

    task: str
    """As it is named in `RolloutPool.tasks`."""
    harness: str
    model: str | None
    policy_version: str
    rollouts: list[Rollout]
    """As many as the group size, with or without a reward."""

    @property
    def scored(self) -> list[Rollout]:
        return [each for each in self.rollouts if each.reward is not None]


class Batch:
    """One step's trials. In the archive they are a sweep of their own, called `name`."""

    def __init__(self, fleet: Fleet, plan: Plan, tasks: dict[str, PlannedTask]) -> None:
        self.name = plan.name
        self._fleet, self._plan = fleet, plan
        self._names = {(task.taskset, task.name): name for name, task in tasks.items()}
        self._timers: list[threading.Timer] = []
        self.ended = False
        """Whether `groups` has given every group."""

    def __repr__(self) -> str:
        return f"Batch({self.name!r})"

    def groups(self) -> Iterator[Group]:
        """Each group once, when its last trial ends. Raises BadInput if the batch is paused."""
        members = defaultdict[tuple[str | None, ...], dict[str, Result]](dict)
        for result in self._results():
            group = members[result.taskset, result.task, result.harness, result.model]
            if result.trial not in group:
                group[result.trial] = result
                if len(group) == self._plan.repeats:
                    yield self._group(sorted(group.values(), key=lambda each: each.repeat))
        self.ended = True
        self._stop_timers()

    def cancel(self, *, after: float = 0) -> None:
        """Stops the trials that have not ended, now or in so many seconds. They get no reward."""
        if self.ended:
            return
        if after > 0:
            self._timers.append(timer := threading.Timer(after, self.cancel))
            timer.daemon = True
            timer.start()
        else:
            self._stop_timers()
            self._fleet.cancel(self.name)

    def _stop_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def _results(self) -> Iterator[Result]:
        """Some come twice: the stream leaves out the trials that were cancelled."""
        yield from self._fleet.stream(self.name)
        if (status := self._fleet.status(self.name).sweeps[0]).state == "paused":
            raise BadInput(f"Batch {self.name!r} is paused. {status.reason or ''}".strip())
        if status.state == "cancelled":
            yield from self._fleet.archive.results(self._plan)

    def _group(self, results: list[Result]) -> Group:
        store, first = self._fleet.archive.store, results[0]
        rollouts = in_parallel(
            store, lambda each: rollout_of(each, AttemptFiles.of(store, each).calls()), results
        )
        task, version = self._names[first.taskset, first.task], self._plan.conditions.policy_version
        return Group(task, first.harness, first.model, str(version), rollouts)


class _Submission(Frozen):
    group_size: Count
    policy_version: PolicyVersion
    served_as: Word | None = None
    budget: Dollars | None = None


class RolloutPool:
    """Holds packed tasks and a line to the workers, so that a batch starts at once."""

    def __init__(self, fleet: Fleet, plan: Plan, settings: Settings) -> None:
        self._fleet, self._plan, self._settings = fleet, plan, settings
        uses = Counter(task.name for task in plan.tasks)
        self._tasks = {
            task.name if uses[task.name] == 1 else f"{task.taskset}/{task.name}": task
            for task in plan.tasks
        }
        self._batches: list[Batch] = []

    @property
    def tasks(self) -> list[str]:
        """Their names. One that several task sets have is given as SET/NAME."""
        return list(self._tasks)

    def submit(
        self,
        tasks: str | Iterable[str],
        *,
        group_size: int,
        policy_version: str | int,
        served_as: str | None = None,
        budget: float | None = None,
    ) -> Batch:
        """Starts `group_size` trials of each task, and returns at once.

        `served_as` is the server's name for these weights, if that changes, as an adapter's does.
        """
        given = {"group_size": group_size, "policy_version": policy_version}
        asked = validate(
            _Submission, given | {"served_as": served_as, "budget": budget}, "submit()"
        )
        chosen, version = self._chosen(tasks), asked.policy_version
        check_size(len(self._plan.cells) * len(chosen) * asked.group_size)
        changes = {
            # A trainer that starts again from a checkpoint must not be given the old rollouts.
            "name": f"{self._plan.name[:60]}-{slug(version, 30)}-{secrets.token_hex(3)}",
            "created_at": datetime.now(UTC),
            "cells": tuple(_served_as(cell, asked.served_as) for cell in self._plan.cells),
            "tasks": tuple(chosen.values()),
            "repeats": asked.group_size,
            "budget_usd": asked.budget,
            "conditions": self._plan.conditions.model_copy(update={"policy_version": version}),
        }
        plan = self._plan.model_copy(update=changes)
        check_resumption(plan, asked.budget, self._settings)
        self._fleet.submit(plan)
        batch = Batch(self._fleet, plan, chosen)
        self._batches = [*(each for each in self._batches if not each.ended), batch]
        return batch

    def close(self) -> None:
        """Cancels whatever still runs, since nobody is left to train on it."""
        while self._batches:
            self._batches.pop().cancel()

    def _chosen(self, names: str | Iterable[str]) -> dict[str, PlannedTask]:
        counts = Counter([names] if isinstance(names, str) else list(names))
        if not counts:
            raise BadInput("submit() needs at least one task. `tasks` has their names.")
        for name, count in counts.items():
            if name not in self._tasks:
                raise BadInput(f"There is no task {name!r}.{did_you_mean(str(name), self._tasks)}")
            if count > 1:
                raise BadInput(f"Task {name!r} is in the batch {count} times. Name it once.")
        return {name: self._tasks[name] for name in counts}


def _served_as(cell: Cell, name: str | None) -> Cell:
    if not (name and cell.model):
        return cell
    model = cell.model.model_copy(update={"use": f"{cell.model.provider}/{name}"})
    return cell.model_copy(update={"model": model})
