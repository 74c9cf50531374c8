"""What an attempt leaves behind, and a trial's result."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import JsonValue

from sweepyard.orchestrator.spec.call import Usage
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Trial


class Seconds(Frozen):
    queue: float = 0
    setup: float = 0
    agent: float = 0
    grade: float = 0
    total: float = 0
    """The queue included."""

    @property
    def running(self) -> float:
        """From the attempt's start to its grade. This is the time that is shown."""
        return round(self.setup + self.agent + self.grade, 3)


class Provenance(Frozen):
    harness_version: str | None = None
    """A commit, or a release's version."""
    model: str | None = None
    """`provider/model`, whatever its label."""
    judge: str | None = None
    user_model: str | None = None
    task_digest: str | None = None
    bundle_digest: str | None = None
    image: str | None = None
    image_digest: str | None = None
    platform: str | None = None
    """The image's, such as `linux/arm64`."""
    emulated: bool = False
    """Whether the sandbox or a side service was for another processor than the worker's."""
    image_map: dict[str, str] = {}
    service_images: dict[str, str] = {}
    """The digest of each side service's image."""
    limits: dict[str, float] = {}
    network: str | None = None
    worker: str | None = None
    sweepyard_version: str | None = None


class Change(Frozen):
    """What the agent did to its working directory, beside the files in the artifacts."""

    workdir: str
    deleted: tuple[str, ...] = ()
    complete: bool = True
    """False when a cap left files out."""
    processes_left: bool = False
    start: str | None = None
    """A digest of the directory as a task's hooks set it up."""


class Attempt(Frozen):
    """An attempt's record, written last, whatever its outcome."""

    format: Literal[1] = 1
    sweep: str
    trial: str
    id: str
    started_at: datetime
    outcome: Outcome
    transient: bool = False
    error: str | None = None
    evidence: tuple[str, ...] = ()
    """What each control showed, a sentence for each."""
    reward: float | None = None
    rewards: dict[str, float] = {}
    checks: JsonValue = None
    """The grader's own account, in whatever shape it gave."""
    flags: tuple[str, ...] = ()
    usage: Usage = Usage()
    judge_usage: Usage = Usage()
    user_usage: Usage = Usage()
    control_usage: Usage = Usage()
    """Calls that were made only to learn whose doing a failure was."""
    effort: str | None = None
    """The reasoning effort that reached the provider on most of the agent's calls."""
    dropped: tuple[str, ...] = ()
    """The settings that were left out of any of the agent's calls."""
    regraded: bool = False
    """The agent's calls, usage and time are those of an earlier sweep, which paid for them."""
    reused_from: str | None = None
    """The sweep that first ran this trial, and paid for it."""
    seconds: Seconds = Seconds()
    change: Change | None = None
    provenance: Provenance = Provenance()

    @property
    def spent(self) -> Usage:
        if self.reused_from:
            return Usage()
        others = self.judge_usage + self.user_usage + self.control_usage
        return others if self.regraded else self.usage + others

    @property
    def tried_again(self) -> bool:
        return self.outcome.tried_again(transient=self.transient)


class Result(Frozen):
    format: Literal[1] = 1
    sweep: str
    trial: str
    harness: str
    model: str | None
    taskset: str
    task: str
    repeat: int
    mock: bool = False
    outcome: Outcome = Outcome.PENDING
    reward: float | None = None
    rewards: dict[str, float] = {}
    attempts: int = 0
    attempt: str | None = None
    """The id of the attempt shown."""
    started_at: datetime | None = None
    error: str | None = None
    evidence: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    usage: Usage = Usage()
    effort: str | None = None
    dropped: tuple[str, ...] = ()
    spent_usd: float | None = 0.0
    reused_from: str | None = None
    seconds: Seconds = Seconds()
    provenance: Provenance = Provenance()

    @classmethod
    def of(cls, sweep: str, trial: Trial, attempts: Sequence[Attempt] = ()) -> Self:
        """Shows the last of the attempts, and adds up the cost of all."""
        shown = {}
        if attempts:
            last = attempts[-1]
            spent = sum((each.spent for each in attempts), Usage())
            shown = {name: getattr(last, name) for name in _FROM_ATTEMPT}
            shown |= {"attempt": last.id, "spent_usd": spent.cost_usd}
        return cls(
            sweep=sweep,
            trial=trial.id,
            harness=trial.cell.harness.label,
            model=trial.cell.model_label,
            taskset=trial.task.taskset,
            task=trial.task.name,
            repeat=trial.repeat,
            mock=trial.cell.model is not None and trial.cell.model.is_mock,
            attempts=len(attempts),
            **shown,
        )


_FROM_ATTEMPT = Attempt.model_fields.keys() & Result.model_fields.keys() - {"sweep", "trial"}
