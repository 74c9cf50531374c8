"""A sweep as its user asks for it: in a file, in flags or in Python. Planning resolves it."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.harness import HarnessOptions, RelativePath, Table, VariableName
from sweepyard.orchestrator.spec.names import NAME
from sweepyard.orchestrator.spec.plan import Until
from sweepyard.orchestrator.spec.task import NetworkMode

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) ?")
_HOST = re.compile(r"((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?")


def seconds(value: Any) -> Any:
    """Reads `90`, `5m` or `1h 30min`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(rf"(?:{_SPAN.pattern})+", text):
        return sum(float(number) * _SECONDS[unit[0]] for number, unit in _SPAN.findall(text))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{value!r} is not a duration. Write 300, 90s, 5m or 1h30m.") from None


def _dollars(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def _no_limit(value: Any) -> Any:
    if str(value).isdigit() and int(value) > 1:
        raise ValueError("Write true to record token ids. A limit on tokens goes under `limits`.")
    return value


def _sweep_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot name a sweep. Use up to 100 letters, digits, dots, dashes and "
            "underscores, starting with a letter or a digit."
        )
    return name


def _host(written: str) -> str:
    host = written.strip().lower()
    match = _HOST.fullmatch(host)
    if match and 0 < int(match["port"] or 1) < 65536:
        return host
    try:
        ipaddress.ip_network(host, strict=False)
    except ValueError:
        raise ValueError(f"{written!r} is not a host. Write HOST or HOST:PORT.") from None
    return host


Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0, lt=2**53)]
Duration = Annotated[Amount, BeforeValidator(seconds, json_schema_input_type=float | str)]
Dollars = Annotated[Amount, BeforeValidator(_dollars)]
Word = Annotated[str, Field(min_length=1)]
PolicyVersion = Annotated[Word, BeforeValidator(_as_text, json_schema_input_type=str | int)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
SweepName = Annotated[str, AfterValidator(_sweep_name)]


class HarnessEntry(HarnessOptions):
    use: Word
    """A name from the catalog, a folder, or git+URL[@REF]."""
    label: Word | None = None
    """Its name in results. Two entries of one harness need different labels."""
    models: tuple[Word, ...] = ()
    """Runs only with these, by label or `provider/model`."""
    files: dict[RelativePath, str | Table] = {}  # type: ignore[assignment]
    """By path under the harness's home: text, a table, or a path that starts with ./ or /."""
    skills: tuple[Word, ...] = ()
    """Folders, each a skill with its SKILL.md, or a folder of skills."""
    mcp_servers: tuple[str | Table, ...] = ()
    """Config files of MCP servers, or tables of servers by name."""


class ModelEntry(Frozen):
    use: Word
    """`provider/model`."""
    label: Word | None = None
    """Its name in results. Two entries of one model need different labels."""
    effort: Effort | None = None
    """The reasoning effort, in place of whatever the harness asks for."""
    params: dict[str, JsonValue] = {}
    """Fields to set in every request, such as `temperature`."""
    max_concurrent: Count | None = None
    """The most trials that may call this model at once, across all sweeps."""


class Selection(Frozen):
    include: tuple[Word, ...] = ()
    """Runs only the tasks whose names match one of these globs."""
    exclude: tuple[Word, ...] = ()
    """Leaves out the tasks whose names match one of these globs."""
    limit: Count | None = None
    """Runs only the first so many tasks of a set, after `include` and `exclude`."""


class TaskEntry(Selection):
    use: Word
    """A folder, git+URL[@REF][#SUBDIR], or `starter`."""
    label: Word | None = None
    """The task set's name in results."""
    registry: Word | None = None
    """A registry.json or its repository, in which `use` is NAME[@VERSION]."""


class TrialLimits(Frozen):
    timeout: Duration | None = None
    """The agent's time for each round, such as 300, 5m or 1h30m. Default: the task's, or 300."""
    calls: Count | None = None
    """The most model calls that a trial may make."""
    tokens: Count | None = None
    """The most tokens that a trial may use."""
    cost_usd: Dollars | None = None
    """The most dollars that a trial may spend."""


class Sweep(Selection):
    """Its own `include`, `exclude` and `limit` pick tasks in every set."""

    name: SweepName | None = None
    """The sweep's name in the archive. Default: the date and time."""
    harnesses: tuple[HarnessEntry, ...] = ()
    """The agents to compare. Each runs with every model, unless it names some."""
    models: tuple[ModelEntry, ...] = ()
    """The models that the harnesses call."""
    tasks: tuple[TaskEntry, ...] = ()
    """The task sets."""
    skills: tuple[Word, ...] = ()
    """For every harness: folders, each a skill with its SKILL.md, or a folder of skills."""
    mcp_config: tuple[Word, ...] = ()
    """For every harness: config files of MCP servers."""
    mcp_servers: tuple[str | Table, ...] = ()
    """For every harness: tables of MCP servers by name, or more config files."""
    repeats: Count = 1
    """How many trials each harness and model gets on each task."""
    limits: TrialLimits = TrialLimits()
    """For each trial. One that reaches a limit is stopped, and its work is graded."""
    budget: Dollars | None = None
    """The sweep pauses when it has spent this many dollars."""
    max_concurrent: Count | None = None
    """The most trials of this sweep that may run at once."""
    max_retries: Annotated[int, Field(ge=0, le=100)] | None = None
    """Further attempts after a fault that is not the agent's. Default: 3."""
    priority: Annotated[int, Field(ge=-100, le=100)] = 0
    """A sweep of higher priority gets free workers first."""
    effort: Effort | None = None
    """The reasoning effort for each model that sets none."""
    judge: ModelEntry | None = None
    """The model that graders may call. `none` accepts the raw score of a task that needs one."""
    judge_trace: Literal["full", "original"] = "full"
    """How much of the agent's work a Harness-Bench judge sees."""
    user_model: ModelEntry | None = None
    """The model that plays the user, in tasks that have one. `none` runs them without."""
    resume_trajectory: bool = False
    """Whether each step of a task continues the conversation of the step before it."""
    tokens: Annotated[bool, BeforeValidator(_no_limit)] = False
    """Whether to record the token ids and log-probabilities of the agents' calls."""
    policy_version: PolicyVersion | None = None
    """A name for the weights that the model has during this sweep. Exported rollouts carry it."""
    network: NetworkMode | None = None
    """The network policy, in place of each task's own."""
    allow_hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = ()
    """More hosts that a sandbox may reach, each as HOST or HOST:PORT."""
    image_map: dict[Word, Word] = {}
    """Images to use in place of others, in FROM lines too."""
    force_build: bool = False
    """Whether a task that names an image and also has a Dockerfile is built from the Dockerfile."""
    timeout_multiplier: Amount = 1
    """Scales every timeout."""
    cpus: Amount | None = None
    """A sandbox's CPUs, in place of each task's own."""
    memory_mb: Annotated[int, Field(ge=6)] | None = None
    """A sandbox's memory, in place of each task's own."""
    extra_instructions: tuple[str, ...] = ()
    """Text that is added to the end of every prompt."""
    agent_env: dict[VariableName, str] = {}
    """The agent's environment. A value of `${NAME}` reads the worker's variable NAME."""
    pass_env: tuple[VariableName, ...] = ()
    """The only variables of a worker that a task's `${NAME}` may read."""
    until: Until | None = None
    """Stops the sweep once the best entry is known, or the verdict of `against`."""
    margin: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The largest difference in mean reward that does not matter. 0.02 for `best`, or 0.05."""
    seed: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    """Fixes the random order in which `until` runs the tasks."""
    against: Word | None = None
    """SWEEP[:LABEL]. The exit status says whether this sweep is worse on the same tasks."""
    fail_under: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """The exit status is 1 if an entry's mean reward in a task set is below this."""
    reuse: SweepName | None = None
    """An earlier sweep, whose identical trials are copied and not run again."""
    failed_in: Word | None = None
    """SWEEP[:LABEL]. Runs only the tasks on which it has a trial below full reward."""

    @model_validator(mode="after")
    def _hosts_can_be_reached(self) -> Self:
        if self.allow_hosts and self.network == "none":
            raise ValueError("The network `none` allows no host. Use the network `allowlist`.")
        return self
