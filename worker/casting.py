"""From an assignment to its task, its proxy session and its agent."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.archive import layout
from orchestrator.archive.files import AttemptFiles
from orchestrator.archive.packs import fetch_task
from orchestrator.archive.sweeps import Archive
from orchestrator.spec.call import Call
from orchestrator.spec.outcome import Fault, Outcome
from orchestrator.spec.result import Result
from orchestrator.spec.variables import passed
from worker.agents.agent import Agent
from worker.agents.harness import HarnessAgent
from worker.agents.oracle import Oracle
from worker.assignment import Assignment
from worker.job import Job
from worker.journal import Journal
from worker.proxy.grant import Grant
from worker.proxy.session import Session
from worker.yard import Yard


async def load_job(assignment: Assignment, yard: Yard) -> Job:
    plan, digest = assignment.plan, assignment.trial.task.digest
    cache = yard.settings.home / "cache" / "packs"
    task, folder = await asyncio.to_thread(fetch_task, yard.store, digest, cache)
    variables = passed(plan.conditions.passed_variables, assignment.credentials.variables)
    return Job(yard, plan.name, plan.conditions, task, digest, folder, variables)


@asynccontextmanager
async def cast_agent(
    assignment: Assignment, job: Job, journal: Journal
) -> AsyncIterator[tuple[Agent, Session]]:
    async def solution() -> str | None:
        return agent.solution

    grant = Grant(
        model=assignment.trial.cell.model,
        judge=job.conditions.judge,
        credentials=assignment.credentials,
        meter=assignment.reporter,
        calls_path=assignment.folder / layout.CALLS,
        limits=job.conditions.limits,
        solution=solution,
        replay=await _recording(assignment, job),
        scrubber=journal.scrubber,
    )
    async with job.yard.proxy.session(grant) as session:
        journal.session = session
        agent = await _agent(assignment, job, journal, session)
        yield agent, session


async def _agent(assignment: Assignment, job: Job, journal: Journal, session: Session) -> Agent:
    harness = assignment.trial.cell.harness
    if harness.recipe is None:
        return Oracle() if harness.builtin == "oracle" else Agent()
    bundle = await job.yard.bundles.get(harness.recipe)
    journal.provenance |= {"harness_version": bundle.version, "bundle_digest": bundle.digest}
    return HarnessAgent(harness, bundle, session)


async def _recording(assignment: Assignment, job: Job) -> list[Call] | None:
    origin = assignment.plan.origin
    if origin is None or origin.kind != "replay":
        return None
    result = await _earlier_result(origin.sweep, assignment, job)
    return await asyncio.to_thread(AttemptFiles.of(job.yard.store, result).calls)


async def _earlier_result(sweep: str, assignment: Assignment, job: Job) -> Result:
    result = await asyncio.to_thread(Archive(job.yard.store).result, sweep, assignment.trial)
    if not (result.outcome.scored or result.outcome is Outcome.GRADER_ERROR):
        message = f"In {sweep} this trial is {result.outcome}, so there is nothing to use again."
        raise Fault(Outcome.SETUP_ERROR, message)
    return result
