"""Trying a task out in sandboxes of its own, to learn how its grader behaves."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.spec.task import Step
from worker.agents.agent import Agent, Turn
from worker.agents.oracle import Oracle
from worker.grading import isolation
from worker.grading.grade import Grade, NoReward
from worker.grading.tests import Tests
from worker.job import Job
from worker.log_file import LogFile
from worker.secrets import Scrubber
from worker.stage import Outfit, Stage, set_stage
from worker.work import take_work

Place = Callable[[Tests, Stage], Awaitable[Grade]]


async def untouched_gets_reward(job: Job, step: Step) -> bool:
    async def find() -> bool:
        place = _apart if step.verifier.environment else isolation.in_place
        return await rehearsed_rewards(job, step, Agent(), place) is not None

    return await job.yard.findings.ask(("untouched", *job.identity, step.name), find)


async def sibling_is_fair(job: Job, step: Step) -> bool:
    """Whether the reference solution scores the same in a sibling as in place."""

    async def find() -> bool:
        if step.solution is None:
            return False
        usual = await rehearsed_rewards(job, step, Oracle(), isolation.in_place)
        if not (usual and any(usual.values())):
            return False  # a solution that fails everywhere shows nothing
        return usual == await rehearsed_rewards(job, step, Oracle(), isolation.in_sibling)

    return await job.yard.findings.ask(("sibling", *job.identity, step.name), find)


async def rehearsed_rewards(
    job: Job, step: Step, agent: Agent, place: Place
) -> dict[str, float] | None:
    async with _played_through(job, step, agent) as stage:
        await stage.set_network(step.verifier.network)
        try:
            return (await place(Tests(job, step, unkept_log()), stage)).rewards
        except NoReward:
            return None


def unkept_log() -> LogFile:
    return LogFile(Path(os.devnull), Scrubber(()), limit=0)


@asynccontextmanager
async def _played_through(job: Job, last: Step, agent: Agent) -> AsyncIterator[Stage]:
    steps = job.task.steps
    async with set_stage(job, job.task.environment, Outfit()) as stage:
        for step in steps[: steps.index(last) + 1]:
            await stage.prepare(step)
            await stage.set_network(step.agent.network)
            turn = Turn(step, 1, "", "")
            if step.solution and (command := await agent.start(stage, turn)):
                timeout = job.agent_timeout(step)
                user = step.agent.user
                await stage.sandbox.run(replace(command, user=user, timeout=timeout, agent=True))
        yield stage


async def _apart(tests: Tests, stage: Stage) -> Grade:
    return await isolation.apart(tests, await take_work(stage, tests.step, len))
