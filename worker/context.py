"""A task under a sweep's conditions, with what it takes to start its sandboxes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.plan import DEFAULT_TIMEOUT, Conditions, Trial
from sweepyard.orchestrator.spec.task import (
    Environment,
    ImageSource,
    Network,
    Resources,
    Step,
    Task,
)
from sweepyard.orchestrator.spec.variables import expand_env, needed_by_env
from sweepyard.worker.backend import Backend, Image, ImageRequest
from sweepyard.worker.sandbox.entries import of_folder
from sweepyard.worker.sandbox.sandbox import Sandbox
from sweepyard.worker.sandbox.sandboxes import Sandboxes


@dataclass(frozen=True)
class TaskContext:
    sweep: str
    trial: Trial
    conditions: Conditions
    task: Task
    digest: str
    folder: Path
    variables: Mapping[str, str]
    """Those that the user passed on by name."""
    scrubber: Scrubber
    backend: Backend
    sandboxes: Sandboxes

    @property
    def identity(self) -> tuple[str, str]:
        """Equal where the task would behave the same."""
        return self.digest, self.conditions.fingerprint()

    def steps_up_to(self, last: Step) -> tuple[Step, ...]:
        return self.task.steps[: self.task.steps.index(last) + 1]

    def can_solve(self, steps: Iterable[Step]) -> bool:
        """Whether each has a reference solution, and the user has passed on what that reads."""
        return all(
            step.solution and needed_by_env(step.solution.env) <= self.variables.keys()
            for step in steps
        )

    async def image(self, source: ImageSource) -> Image:
        mapped, opened = self.conditions.image_map, self.conditions.allow_hosts
        request = ImageRequest(source, self.folder, mapped, self.sweep, opened)
        return await self.backend.image(request)

    async def upload(
        self, sandbox: Sandbox, folder: str, target: str, executable: str = ""
    ) -> None:
        """`executable` names a file in the folder that must run, whatever its mode was."""
        target = sandbox.absolute(target)
        files = of_folder(self.folder / folder, target)
        script = f"{target}/{executable}"
        await sandbox.put(replace(f, mode=f.mode | 0o755) if f.path == script else f for f in files)

    def env(self, templates: Mapping[str, str]) -> dict[str, str]:
        return expand_env(templates, self.variables)

    def policy(self, environment: Environment, phase: Network | None = None) -> Network:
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
