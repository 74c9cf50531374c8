"""A task under a sweep's conditions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.spec.plan import DEFAULT_TIMEOUT, Conditions
from orchestrator.spec.task import Environment, Network, Resources, Step, Task
from orchestrator.spec.variables import expand_env
from worker.yard import Yard


@dataclass(frozen=True)
class Job:
    yard: Yard
    sweep: str
    conditions: Conditions
    task: Task
    digest: str
    folder: Path
    variables: Mapping[str, str]
    """Those that the user passed on by name."""

    @property
    def identity(self) -> tuple[str, str]:
        """Equal where the task would behave the same."""
        return self.digest, self.conditions.fingerprint()

    def env(self, templates: Mapping[str, str]) -> dict[str, str]:
        return expand_env(templates, self.variables)

    def network(self, environment: Environment, phase: Network | None = None) -> Network:
        asked = phase or environment.network
        return Network(mode=self.conditions.network or asked.mode, hosts=asked.hosts)

    def resources(self, environment: Environment) -> Resources:
        overrides = {"cpus": self.conditions.cpus, "memory_mb": self.conditions.memory_mb}
        given = {name: value for name, value in overrides.items() if value}
        return environment.resources.model_copy(update=given)

    def agent_timeout(self, step: Step) -> float:
        timeout = self.conditions.limits.timeout or step.agent.timeout or DEFAULT_TIMEOUT
        return timeout * self.conditions.timeout_multiplier

    def verifier_timeout(self, step: Step) -> float:
        return step.verifier.timeout * self.conditions.timeout_multiplier
