"""Harness-Bench's grader: hooks around the agent's rounds, then an oracle and a judge."""

import asyncio
import re
import secrets
from dataclasses import dataclass, field, replace
from functools import partial

from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.agents.agent import Turn
from sweepyard.worker.backend import SandboxSpec, Volume
from sweepyard.worker.environment import Additions, RunningEnvironment
from sweepyard.worker.graders.grade import Grade, NoReward
from sweepyard.worker.graders.grader import Grader, Isolation
from sweepyard.worker.graders.harness_bench.assessment import Judge, assess
from sweepyard.worker.graders.harness_bench.container import (
    TaskCodeFailed,
    TaskContainer,
    container_spec,
    open_container,
)
from sweepyard.worker.graders.harness_bench.harnessbench.paths import SHARED, WORKSPACE
from sweepyard.worker.graders.harness_bench.trace import full_trace, original_trace
from sweepyard.worker.run_log import RunLog
from sweepyard.worker.work import Work

_VARIABLE = re.compile(r"[^=\0]+")
# Linux starts no program whose environment holds a string of over 128 KiB.
_LONGEST_VALUE = 30_000


@dataclass
class HarnessBenchOracle(Grader):
    """The task's code runs in a container of its own, which shares one volume with the agent."""

    _spec: SandboxSpec = field(init=False)
    _container: TaskContainer = field(init=False)
    _variables: dict[str, str] = field(default_factory=lambda: {"WORKSPACE": WORKSPACE})
    _session_id: str = field(default_factory=lambda: secrets.token_hex(4))
    _start: str = ""
    _prompt: str = ""
    _hook_failure: TaskCodeFailed | None = None

    async def additions(self) -> Additions:
        volume = await self.cleanup.enter_async_context(self.context.sandboxes.volume())
        self._spec = await container_spec(self.context, {SHARED: Volume(volume)})
        self.network.expect(self._spec)
        return Additions(self._spec.volumes, workdir=WORKSPACE)

    async def prepare(self) -> None:
        opening = open_container(self.context, self.network, self._spec)
        self._container = await self.cleanup.enter_async_context(opening)
        try:
            self._variables |= await self._container.request("prepare", dict[str, str])
            self._start = await self._container.request("fingerprint", str)
        except TaskCodeFailed as failure:
            raise Fault(Outcome.SETUP_ERROR, f"The task's hooks failed in {failure}") from failure

    def brief(self, turn: Turn) -> Turn:
        """Plain replacement, one name after another, as in the original."""
        self._prompt = turn.prompt
        for name, value in self._variables.items():
            self._prompt = self._prompt.replace(f"${name}", value)
        env = {
            name: value
            for name, value in self._variables.items()
            if _VARIABLE.fullmatch(name) and "\0" not in value and len(value) <= _LONGEST_VALUE
        }
        return replace(turn, prompt=self._prompt, env=env)

    async def after_round(self, number: int, went_well: bool) -> bool:
        session = f"harnessbench-{self.context.task.name}-{self._session_id}"
        facts = {"number": number, "ok": went_well, "prompt": self._prompt, "session_id": session}
        try:
            self._variables |= await self._container.request("after_round", dict[str, str], facts)
        except TaskCodeFailed as failure:
            self._hook_failure = failure
        return self._hook_failure is None

    async def starting_point(self) -> str | None:
        if self._hook_failure or not await self._container.holds_only_workspace():
            return None
        return self._start

    async def grade(
        self, environment: RunningEnvironment, work: Work, log: RunLog, isolation: Isolation
    ) -> Grade:
        container, judged = self._container, self.context.conditions.judge is not None
        try:
            if self._hook_failure:
                raise self._hook_failure
            grade = await assess(self.context, container, await self._judge(work))
            await container.finish()
            return grade
        except TaskCodeFailed as failure:
            raise NoReward(
                f"The task's code failed in {failure}",
                failed=failure.ran,
                keys=("outcome", "combined") if judged else ("outcome",),
                flags=container.flags if judged else {Flag.UNJUDGED, *container.flags},
            ) from failure
        finally:
            log.grader.write(await container.printed())

    async def _judge(self, work: Work) -> Judge | None:
        conditions = self.context.conditions
        if conditions.judge is None:
            return None
        write = original_trace if conditions.judge_trace == "original" else full_trace
        trace = await asyncio.to_thread(write, work.calls() if work.calls else ())
        return Judge(partial(self.session.ask, "judge"), trace)
