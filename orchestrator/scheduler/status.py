"""What the ledger knows: workers, sweeps and the leases between them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, computed_field

from sweepyard.orchestrator.spec.build import Build
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.frozen import Frozen

NO_MODEL = "-"


class Access(Frozen):
    """What a worker's environment lets it do. It holds no secret."""

    providers: dict[str, str]
    """Each with a tag of its key: long enough to tell keys apart, too short to find one."""
    variables: frozenset[str]


class Advert(Frozen):
    """What a worker offers."""

    name: str
    slots: int
    memory_mb: int
    disk_mb: int
    arch: str
    gpus: tuple[str, ...] = ()
    access: Access | None = None
    """None for the embedded worker, which is handed each sweep's own credentials."""
    images: frozenset[str] = frozenset()
    sick: str | None = None
    draining: bool = False
    builds: tuple[Build, ...] = ()
    # Left out when empty, since a client of an older release refuses a field that it does not know.
    waiting: tuple[str, ...] = Field(default=(), exclude_if=lambda waits: not waits)


class Lease(Frozen):
    """One worker's right to one attempt at a trial. Times are on Redis's clock."""

    attempt: str
    sweep: str
    revision: str
    """Of the plan that gave the trial its number."""
    number: int
    trial: str
    model: str
    worker: str
    load: dict[str, int]
    """What it adds to each of the fleet's counters while it is held."""
    granted_at: float
    phase: str = "sent"
    """Once its worker has it, the phase that the trial is in."""
    spent_usd: float = 0


def _from_json(value: object) -> object:
    """The ledger keeps a decision as text, since Lua cannot tell an empty list from a table."""
    return Decision.model_validate_json(value) if isinstance(value, str) else value


class Progress(Frozen):
    """How far a sweep's question has got."""

    decision: Annotated[Decision | None, BeforeValidator(_from_json)] = None
    skipped_by_model: dict[str, int] = {}
    """Trials that are not to run. They are not counted as queued."""


class SweepStatus(Progress):
    name: str
    state: Literal["running", "paused", "cancelled", "done"]
    reason: str | None = None
    """Why it is paused."""
    total: int
    scored: int = 0
    unscored: int = 0
    """Trials with no reward that will not be tried again unasked."""
    running: int = 0
    queued_by_model: dict[str, int] = {}
    errors: dict[str, int] = {}
    """Attempts that got no reward, by outcome."""
    blocked: str | None = None
    """Why no live worker can take some of its trials."""
    refused: dict[str, str] = {}
    """What the provider said, by model and key tag."""
    spent_usd: float = 0
    budget_usd: float | None = None
    priority: int = 0
    max_concurrent: int | None = None
    max_attempts: int = 1
    trials_per_minute: float = 0
    """Since it was last started or resumed."""
    deciding: bool | None = None
    """For a sweep with a question, which ends when this is false and not by its count."""
    done_since_opening: int = 0
    revision: str = ""
    opened_at: float = 0
    last_started_at: float = 0
    ended_at: float | None = None
    """Set once nothing of it runs or will run."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def queued(self) -> int:
        return max(0, sum(self.queued_by_model.values()))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def skipped(self) -> int:
        return sum(self.skipped_by_model.values())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def seconds_left(self) -> float | None:
        if self.state != "running" or not self.trials_per_minute:
            return None
        return 60 * (self.queued + self.running) / self.trials_per_minute

    @property
    def done(self) -> int:
        return self.scored + self.unscored

    @property
    def progress(self) -> Progress:
        return Progress(**{name: getattr(self, name) for name in Progress.model_fields})

    @property
    def is_refused(self) -> bool:
        """Whether it paused because providers refuse all that is left of it."""
        return self.state == "paused" and self.reason in self.refused.values()

    @property
    def stopped(self) -> bool:
        return self.state in ("paused", "cancelled")

    @property
    def ended(self) -> bool:
        return self.state != "running" and not self.running


class WorkerStatus(Frozen):
    name: str
    slots: int
    busy: int
    health: Literal["ok", "sick", "draining", "silent"]
    problem: str | None = None
    providers: tuple[str, ...] = ()
    builds: tuple[Build, ...] = ()
    waiting: tuple[str, ...] = ()
    """What keeps its sandboxes from starting, such as a quota or a full cluster."""

    @classmethod
    def of(cls, advert: Advert, *, busy: int, silent: bool) -> Self:
        troubles = {"silent": silent, "draining": advert.draining, "sick": advert.sick}
        return cls(
            name=advert.name,
            slots=advert.slots,
            busy=busy,
            health=next((trouble for trouble, present in troubles.items() if present), "ok"),
            problem=advert.sick,
            providers=sorted(advert.access.providers) if advert.access else (),
            builds=() if silent else advert.builds,
            waiting=() if silent else advert.waiting,
        )


class RunningTrial(Frozen):
    sweep: str
    trial: str
    attempt: str
    model: str
    worker: str
    phase: str
    age_seconds: float
    spent_usd: float

    @classmethod
    def of(cls, lease: Lease, now: float) -> Self:
        shared = {name: getattr(lease, name) for name in _FROM_LEASE}
        return cls(age_seconds=max(0, now - lease.granted_at), **shared)


_FROM_LEASE = RunningTrial.model_fields.keys() & Lease.model_fields.keys()


class FleetStatus(Frozen):
    sweeps: tuple[SweepStatus, ...] = ()
    workers: tuple[WorkerStatus, ...] = ()
    running: tuple[RunningTrial, ...] = ()
    """Oldest first."""
    throttled: dict[str, int] = {}
    """The models held back by rate limits, each with its cap for now."""
