"""A task's environment, up and running: its network, its sandbox and its side services."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import Environment, Healthcheck, Network, Step, Upload
from sweepyard.worker.backend import SandboxSpec, Volume
from sweepyard.worker.compose.services import Services, open_services
from sweepyard.worker.context import TaskContext
from sweepyard.worker.sandbox import usage
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.output import Tail
from sweepyard.worker.sandbox.sandbox import Command, Sandbox, shell

TESTS = "/tests"
SOLUTION = "/solution"
REWARDS = "/logs/verifier"
AGENT_LOGS = "/logs/agent"
ARTIFACTS = "/logs/artifacts"
OFF_LIMITS = [TESTS, REWARDS, "/proc"]
"""No link of the agent's may lead there. /proc has the tests' open files, such as /dev/fd/63."""


@dataclass(frozen=True)
class Additions:
    """What an agent or a grader adds to the task's sandbox."""

    volumes: Mapping[str, Volume] = field(default_factory=dict)
    memory_mb: int = 0
    workdir: str | None = None

    def __or__(self, other: "Additions") -> "Additions":
        volumes, memory_mb = {**self.volumes, **other.volumes}, self.memory_mb + other.memory_mb
        return Additions(volumes, memory_mb, other.workdir or self.workdir)


@dataclass
class RunningEnvironment:
    context: TaskContext
    declared: Environment
    network: SandboxNetwork
    sandbox: Sandbox
    services: Services
    cleanup: AsyncExitStack
    """Closed with the environment."""
    stopped: bool = False

    async def prepare(self, step: Step) -> None:
        if step is not self.context.task.steps[0]:
            emptied = (
                [REWARDS] if self.context.conditions.resume_trajectory else [REWARDS, AGENT_LOGS]
            )
            await self.sandbox.reset(absent=[TESTS, SOLUTION], empty=emptied, folders=["/logs"])
            await self.set_policy(None)
        await self.upload(step.uploads)
        if step.setup:
            output = Tail(scrubber=self.context.scrubber)
            timeout = self.declared.image.build_timeout
            command = Command(shell(step.setup), step.agent.user, timeout=timeout)
            if (await self.sandbox.run(command, output)).status:
                raise Fault(Outcome.SETUP_ERROR, f"The step's set-up failed: {output}")
        await self.wait_until_healthy(step.healthcheck)

    async def set_policy(self, phase: Network | None) -> None:
        await self.services.set_policy(self.context.policy(self.declared, phase))

    async def upload(self, uploads: tuple[Upload, ...]) -> None:
        for upload in uploads:
            await self.context.upload(self.sandbox, upload.source, upload.target)

    async def wait_until_healthy(self, check: Healthcheck | None) -> None:
        if check is None:
            return
        grace_ends = time.monotonic() + check.start_period
        failures = 0
        while True:
            output = Tail(scrubber=self.context.scrubber)
            command = Command(shell(check.command), timeout=check.timeout)
            probe = await self.sandbox.run(command, output)
            if probe.status == 0:
                return
            in_grace = time.monotonic() < grace_ends
            failures += not in_grace
            if probe.timed_out or (not in_grace and failures >= check.retries):
                message = f"The healthcheck `{check.command}` failed: {output}"
                raise Fault(Outcome.SETUP_ERROR, message, transient=True)
            await asyncio.sleep(check.start_interval if in_grace else check.interval)

    async def check_host(self) -> None:
        """Raises if the host has taken something away, for which no agent is to blame."""
        if self.stopped:
            return
        self.network.check()
        await self.services.check()
        if self.sandbox.alive:
            await asyncio.gather(
                usage.memory_kills(self.sandbox), usage.check_host_disk(self.sandbox)
            )

    async def is_busy(self) -> bool:
        """Whether anything may be running in it, and so holding memory."""
        if self.stopped:
            return False
        has_services = self.services.sides or self.sandbox.spec.image.entrypoint
        return bool(has_services or await self.sandbox.agent_processes())

    async def stop(self) -> None:
        """Frees its memory for another sandbox. An idle one has none, and is removed later.

        On a cluster even an idle one holds its place, which the next sandbox may be waiting for.
        """
        holds_place = self.context.backend.machine.holds_idle and not self.stopped
        if holds_place or await self.is_busy():
            await self.check_host()
            self.stopped = True
            await self.cleanup.aclose()

    async def snapshot(self) -> SandboxSpec:
        """The sandbox's files as they are now, kept until the environment is closed."""
        return await self.cleanup.enter_async_context(self.context.sandboxes.snapshot(self.sandbox))

    def sibling(self, spec: SandboxSpec) -> AbstractAsyncContextManager[Sandbox]:
        """Another sandbox on this network, where the servers of the first one answer."""
        return self.context.sandboxes.open(self.network, spec)

    @asynccontextmanager
    async def pristine(self) -> AsyncIterator[Sandbox]:
        """A sandbox of the bare image, in which nothing has run."""
        image = await self.context.image(self.declared.image)
        spec = SandboxSpec(image, self.sandbox.spec.limits, name=self.sandbox.spec.name)
        async with self.sibling(spec) as sandbox:
            yield sandbox

    @asynccontextmanager
    async def copy(self, snapshot: SandboxSpec) -> AsyncIterator["RunningEnvironment"]:
        async with self.sibling(snapshot) as sandbox:
            yield replace(self, sandbox=sandbox)

    async def revive(self) -> bool:
        """Replaces a sandbox that its own memory cap killed by one with the same files."""
        dead = self.sandbox
        if dead.alive or not await dead.container.died_of_memory():
            return False
        self.sandbox = await self.cleanup.enter_async_context(self.sibling(await self.snapshot()))
        await self.sandbox.backdate(dead)
        return True


def open_network(
    context: TaskContext, declared: Environment
) -> AbstractAsyncContextManager[SandboxNetwork]:
    return context.sandboxes.network(context.policy(declared), context.conditions.allow_hosts)


@asynccontextmanager
async def open_environment(
    context: TaskContext, declared: Environment, network: SandboxNetwork, additions: Additions
) -> AsyncIterator[RunningEnvironment]:
    sandboxes = context.sandboxes
    spec = SandboxSpec(
        image=await context.image(declared.image),
        limits=sandboxes.limits(context.resources(declared), additions.memory_mb),
        volumes=additions.volumes,
        env=context.env(declared.env),
        workdir=additions.workdir or declared.workdir,
        name=context.trial.id,
    )
    side_services = open_services(
        sandboxes,
        declared,
        folder=context.folder,
        variables=context.variables,
        image=context.image,
        scrubber=context.scrubber,
    )
    async with AsyncExitStack() as cleanup:
        services = await cleanup.enter_async_context(side_services)
        spec = await services.prepare(network, spec)
        sandbox = await cleanup.enter_async_context(sandboxes.open(network, spec))
        environment = RunningEnvironment(context, declared, network, sandbox, services, cleanup)
        await sandbox.reset(folders=["/logs", AGENT_LOGS, ARTIFACTS], empty=[REWARDS])
        await services.start(sandbox)
        await environment.upload(declared.uploads)
        await environment.wait_until_healthy(declared.healthcheck)
        yield environment
