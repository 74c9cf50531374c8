"""The one Task that every format yields. Paths are relative to the task's own folder."""

from typing import Literal

from pydantic import Field, JsonValue

from sweepyard.orchestrator.spec.frozen import Frozen

NetworkMode = Literal["public", "none", "allowlist"]

MAIN = "main"
"""The service that is the agent's sandbox."""


class Network(Frozen):
    mode: NetworkMode = "public"
    hosts: tuple[str, ...] = ()
    """Under `allowlist`: names, `*.suffix`es, addresses and CIDR ranges."""


class Resources(Frozen):
    """What a task declares. None leaves the worker's default ceiling in force."""

    cpus: float | None = None
    memory_mb: int | None = None
    storage_mb: int | None = None
    gpus: int = 0
    gpu_types: tuple[str, ...] = ()
    side_memory_mb: int = 0
    """What its side services declare, together."""


class ImageSource(Frozen):
    """A prebuilt image, or a folder with a Dockerfile. With neither, Sweepyard's default image."""

    reference: str | None = None
    context: str | None = None
    context_digest: str | None = None
    """Of the context's files, so that tasks with equal folders share one build."""
    dockerfile: str = "Dockerfile"
    """Relative to the context."""
    args: dict[str, str] = {}
    target: str | None = None
    build_timeout: float = 600
    buildable: "ImageSource | None" = Field(default=None, exclude=True)
    """Beside a `reference`: what `force_build` builds in its place. Only planning sees it."""


class Upload(Frozen):
    source: str
    """A folder, whose contents are merged into the target."""
    target: str = "."
    """In the sandbox; a relative path starts at the working directory."""


class Healthcheck(Frozen):
    command: str
    interval: float = 5
    timeout: float = 30
    start_period: float = 0
    start_interval: float = 5
    retries: int = 3


class McpServer(Frozen):
    name: str
    transport: Literal["sse", "streamable-http", "stdio"] = "sse"
    url: str | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    args: tuple[str, ...] = ()


class Environment(Frozen):
    image: ImageSource = Field(default_factory=ImageSource)
    compose: str | None = None
    """A compose file, whose `main` service is the sandbox."""
    side_services: tuple[str, ...] = ()
    compose_variables: tuple[str, ...] = ()
    """The variables that the compose file reads and has no value for."""
    compose_privileges: tuple[str, ...] = ()
    """Its keys that need the consent of a worker's operator, such as `services.db.privileged`."""
    workdir: str | None = None
    env: dict[str, str] = {}
    """Here and in every other `env`, a whole value `${VAR}` or `${VAR:-default}` is a template."""
    resources: Resources = Resources()
    network: Network = Network()
    uploads: tuple[Upload, ...] = ()
    healthcheck: Healthcheck | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None


class Artifact(Frozen):
    source: str
    destination: str | None = None
    exclude: tuple[str, ...] = ()
    service: str = MAIN


class CollectHook(Frozen):
    command: str
    service: str = MAIN
    timeout: float = 60
    user: str | None = None


class AgentPhase(Frozen):
    user: str | None = None
    timeout: float | None = None
    """For each round."""
    network: Network | None = None


class Verifier(Frozen):
    tests: tuple[str, ...] = ()
    """Folders laid over each other at /tests. Empty when the verifier's image holds the tests."""
    user: str | None = None
    timeout: float = 600
    env: dict[str, str] = {}
    network: Network | None = None
    environment: Environment | None = None
    """Set when the tests run in a container of their own, which gets only the artifacts."""
    collect: tuple[CollectHook, ...] = ()


class Solution(Frozen):
    folder: str
    """Holds solve.sh."""
    env: dict[str, str] = {}


class Step(Frozen):
    """One conversation with the agent, and its grading. Fallbacks to the task are resolved."""

    name: str = ""
    prompts: tuple[str, ...]
    """The text of each round."""
    uploads: tuple[Upload, ...] = ()
    setup: str | None = None
    """A bash command, run as the agent's user after the uploads."""
    healthcheck: Healthcheck | None = None
    agent: AgentPhase = AgentPhase()
    solution: Solution | None = None
    artifacts: tuple[Artifact, ...] = ()
    verifier: Verifier = Verifier()
    min_rewards: dict[str, float] = {}
    """Below any of these, later steps do not run."""


class Companion(Frozen):
    """A Harness-Bench task's hooks and oracle, which take the place of a verifier."""

    oracle: str
    hooks: str | None = None
    fixtures: str | None = None
    rubric: str | None = None
    default_rubric: str | None = None
    """The text of the task set's own default rubric module."""
    needs_judge: bool = False
    """Whether the outcome itself means little without a judge."""
    facts: dict[str, JsonValue] = {}
    """What the hooks see as `task`."""


class SimulatedUser(Frozen):
    """What a model needs to play the person whom the agent is working for."""

    brief: str
    """Its system prompt. No sandbox sees this."""
    instruction: str | None = None
    """What the agent is told in place of the task's own prompt."""
    greeting: str | None = None
    """Put to the user as the agent's first words. The answer ends the first prompt."""
    stop: tuple[str, ...] = ("###STOP###",)
    max_rounds: int = 20


class Task(Frozen):
    name: str
    format: str
    title: str | None = None
    category: str | None = None
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, JsonValue] = {}
    environment: Environment = Field(default_factory=Environment)
    steps: tuple[Step, ...]
    reward_strategy: Literal["mean", "final"] = "mean"
    companion: Companion | None = None
    # Left out when absent, so that a task without one keeps its digest.
    user: SimulatedUser | None = Field(default=None, exclude_if=lambda user: user is None)
    ignored: tuple[str, ...] = ()
    """Files and folders that are left out when the task is packed."""

    @property
    def has_solution(self) -> bool:
        return all(step.solution for step in self.steps)
