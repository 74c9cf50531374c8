"""A sweep with everything resolved. It is archived before anything runs."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import Field

from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.harness import Harness
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.scan import ScanQuestion
from sweepyard.orchestrator.spec.task import NetworkMode, Resources

DEFAULT_TIMEOUT = 300.0
DEFAULT_RETRIES = 3
FULL_MARKS = 1 - 1e-9
Until = Literal["best", "verdict"]
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+")


class Limits(Frozen):
    """For each trial."""

    timeout: float | None = None
    calls: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None


class Conditions(Frozen):
    """What a sweep imposes on all of its trials."""

    limits: Limits = Limits()
    timeout_multiplier: float = 1
    network: NetworkMode | None = None
    allow_hosts: tuple[str, ...] = ()
    image_map: dict[str, str] = {}
    force_build: bool = False
    cpus: float | None = None
    memory_mb: int | None = None
    extra_instructions: tuple[str, ...] = ()
    agent_env: dict[str, str] = {}
    passed_variables: tuple[str, ...] = ()
    """The only names that a `${VAR}` may read from a worker's environment."""
    judge: Model | None = None
    judge_trace: Literal["full", "original"] = "full"
    user_model: Model | None = None
    resume_trajectory: bool = False
    policy_version: str | None = Field(default=None, exclude_if=lambda version: version is None)


class PlannedTask(Frozen):
    """As much of a task as scheduling and reports need. The rest is in the archive, by digest."""

    taskset: str
    name: str
    digest: str
    image_key: str
    """Equal for tasks that run on one image."""
    resources: Resources = Resources()
    """The most that its sandbox or a separate verifier declares."""
    category: str | None = None
    difficulty: str | None = None


class Cell(Frozen):
    harness: Harness
    model: Model | None = None

    @property
    def model_label(self) -> str | None:
        return self.model.label if self.model else None

    @property
    def runs_solution(self) -> bool:
        """Whether its work is the task's reference solution."""
        solver = self.model is not None and self.model.use == "mock/solver"
        return solver or self.harness.builtin == "oracle"


class Origin(Frozen):
    """The sweep whose archived work or recorded replies this one uses again."""

    kind: Literal["regrade", "replay", "fork", "scan"]
    sweep: str
    trial: str | None = None
    """For a fork: the id of the trial whose replies are replayed."""
    at: int = 0
    """For a fork: the number of the first live call."""
    questions: tuple[ScanQuestion, ...] = Field(default=(), exclude_if=lambda asked: not asked)
    """For a scan, whose tasks are the sweep's trials and whose one model is their reader."""


class Question(Frozen):
    """What a sweep is run to learn. It stops once that is known."""

    until: Until
    margin: float
    seed: int
    """Of the order in which the tasks run."""
    against: str | None = None
    base_rewards: tuple[float | None, ...] = ()
    """For a verdict, what each trial is compared with, by its number."""


class Gate(Frozen):
    """The checks that set a finished sweep's exit status."""

    against: str | None = None
    margin: float = 0.05
    fail_under: float | None = None


@dataclass(frozen=True)
class Trial:
    number: int
    cell: Cell
    task: PlannedTask
    repeat: int

    @cached_property
    def id(self) -> str:
        """Safe as a file name, and unchanged when the sweep gains a model or a repeat."""
        names = (self.task.name, self.cell.harness.label, self.cell.model_label or "")
        identity = "\0".join((self.task.taskset, *names, str(self.repeat)))
        words = (slug(name) for name in names if name)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
        return "__".join((*words, f"{self.repeat}-{digest}"))


def slug(name: str, longest: int = 60) -> str:
    return _UNSAFE.sub("-", name)[:longest].strip("-.")


class Plan(Frozen):
    format: Literal[1] = 1
    name: str
    created_at: datetime
    cells: tuple[Cell, ...]
    tasks: tuple[PlannedTask, ...]
    repeats: int = 1
    conditions: Conditions = Conditions()
    budget_usd: float | None = None
    max_concurrent: int | None = None
    priority: int = 0
    max_retries: int | None = None
    origin: Origin | None = None
    sources: dict[str, str] = {}
    """What the user typed after `-p`, by task set."""
    question: Question | None = None
    gate: Gate = Gate()
    reuse: str | None = None
    """The sweep whose identical trials are copied, and not run again."""

    @property
    def max_attempts(self) -> int:
        return 1 + (DEFAULT_RETRIES if self.max_retries is None else self.max_retries)

    @property
    def revision(self) -> str:
        """Changes with what the trials are, but not with how fast or how far they may run."""
        parts = {"cells", "tasks", "repeats", "conditions", "origin", "question"}
        trials = self.model_dump_json(include=parts, exclude_defaults=True)
        return hashlib.sha256(trials.encode()).hexdigest()[:16]

    @property
    def rows(self) -> int:
        """A row is one repeat of one task, with a trial for each cell."""
        return len(self.tasks) * self.repeats

    @property
    def size(self) -> int:
        return len(self.cells) * self.rows

    def trial(self, number: int) -> Trial:
        """Cells vary fastest, so any prefix is a balanced comparison and images stay warm."""
        rest, cell = divmod(number, len(self.cells))
        repeat, task = divmod(rest, len(self.tasks))
        return Trial(number, self.cells[cell], self.tasks[task], repeat + 1)

    def rows_by_task(self) -> list[int]:
        """An order in which each task's repeats run together."""
        count = len(self.tasks)
        return [row for task in range(count) for row in range(task, self.rows, count)]

    def trials(self) -> Iterator[Trial]:
        return map(self.trial, range(self.size))

    def called_models(self, cell: Cell) -> tuple[Model, ...]:
        """Those whose providers a trial of this cell calls."""
        user = self.conditions.user_model if cell.model else None
        judge, kind = self.conditions.judge, self.origin.kind if self.origin else None
        called = {"regrade": (judge,), "replay": ()}.get(kind or "", (cell.model, judge, user))
        return tuple(filter(None, called))

    def conflict_with(self, earlier: "Plan") -> str | None:
        """Why the earlier plan's results would not be this one's, unless this only adds trials."""
        if self.origin != earlier.origin:
            return "it was made from other work"
        for name, value in earlier.conditions:
            if getattr(self.conditions, name) != value:
                return f"its {name.replace('_', ' ')} setting differs"
        if self.repeats < earlier.repeats:
            return f"it has {earlier.repeats} repeats"
        mine = self._parts()
        for part, content in earlier._parts().items():
            if part not in mine:
                return f"it also has {part}"
            if mine[part] != content:
                return f"{part} has changed"
        return None

    def _parts(self) -> dict[str, object]:
        parts: dict[str, object] = {}
        for cell in self.cells:
            harness = f"harness {cell.harness.label!r}"
            parts[harness] = cell.harness.model_dump(exclude={"use"})
            if cell.model:
                model = f"model {cell.model.label!r}"
                parts[model] = cell.model.model_dump(exclude={"max_concurrent"})
                parts[f"{harness} with {model}"] = None
        return parts | {
            f"task {task.name!r} of {task.taskset!r}": task.digest for task in self.tasks
        }
