"""One attempt at a trial: prepare, run, grade, record."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

import structlog

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.orchestrator.spec.variables import passed
from sweepyard.worker.agents.agent import Agent
from sweepyard.worker.agents.harness import HarnessAgent
from sweepyard.worker.agents.oracle import Oracle
from sweepyard.worker.assignment import Assignment
from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.context import TaskContext
from sweepyard.worker.controls import TaskControls, TrialControls
from sweepyard.worker.graders.grade import Grade, over_steps
from sweepyard.worker.outcome import Attribution, Forfeit, fault_of
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.record.recorder import AttemptRecorder
from sweepyard.worker.regrade import earlier_attempt, restore
from sweepyard.worker.resources import WorkerResources
from sweepyard.worker.shell import accepting_shells
from sweepyard.worker.steps import Run, open_run

Conduct = Callable[[Run, Agent, TaskControls, list[str]], Awaitable[Grade]]
"""What is done with the sandbox once it is up."""

log = structlog.get_logger()


async def run_trial(
    assignment: Assignment,
    cleanup: AsyncExitStack,
    resources: WorkerResources,
    conduct: Conduct | None = None,
) -> Attempt:
    """Returns a record, whatever happens.

    The containers are left on `cleanup`, so that the caller can archive while they are removed.
    """
    scrubber = Scrubber.of(assignment.credentials, resources.settings.redis_url or "")
    recorder = AttemptRecorder(
        assignment, scrubber, resources.settings.sandbox, resources.backend.owner
    )
    try:
        if (origin := assignment.plan.origin) and origin.kind == "scan":
            from sweepyard.worker.scan.attempt import scan  # Brings in every dialect.

            attempt = scan(assignment, recorder, resources.store, resources.proxy)
        else:
            attempt = _attempt(assignment, cleanup, resources, recorder, conduct or _run_and_grade)
        await assignment.unless_interrupted(attempt)
    except Forfeit as forfeit:
        recorder.log.ending, recorder.grade = forfeit.ending, forfeit.grade
    except Exception as error:
        if not isinstance(error, Fault):
            log.exception("trial.failed")
        recorder.fault = fault_of(error, key_refused=assignment.reporter.refusal is not None)
    return await recorder.close()


async def _attempt(
    assignment: Assignment,
    cleanup: AsyncExitStack,
    resources: WorkerResources,
    recorder: AttemptRecorder,
    conduct: Conduct,
) -> None:
    async def solution() -> str | None:
        return agent.solution if isinstance(agent, HarnessAgent) else None

    plan, harness = assignment.plan, assignment.trial.cell.harness
    context = await _context(assignment, resources, recorder.scrubber)
    earlier = None
    if origin := plan.origin:
        earlier = await asyncio.to_thread(earlier_attempt, origin, context.trial, resources.store)
    regraded = earlier if earlier and earlier.kind == "regrade" else None
    model = None if regraded else assignment.trial.cell.model
    grant = Grant(
        sweep=plan.name,
        model=model,
        judge=plan.conditions.judge,
        user=plan.conditions.user_model if model and context.task.user else None,
        credentials=assignment.credentials,
        meter=assignment.reporter,
        calls_path=assignment.folder / layout.CALLS,
        limits=plan.conditions.limits,
        solution=solution,
        replay=earlier.calls if earlier and not regraded else None,
        fork_at=origin.at if origin else None,
        scrubber=recorder.scrubber,
    )
    async with resources.proxy.session(grant) as session:
        recorder.session = session
        await session.check_model(sends_tools=bool(harness.recipe and harness.recipe.sends_tools))
        extra_memory = assignment.reporter.extra_memory
        controls = TaskControls(context, session, resources.known_controls, extra_memory)
        agent: Agent = Oracle() if harness.builtin == "oracle" else Agent()
        if regraded:
            agent = await restore(regraded, controls, resources.load_task, assignment.folder)
            recorder.inherit(regraded.attempt, regraded.agent_calls)
        elif harness.recipe:
            image = await context.image(context.task.environment.image)
            bundle = await resources.bundles.get(harness.recipe, image.platform)
            recorder.note_bundle(bundle)
            folders = await resources.bundles.folders_of(harness)
            agent = HarnessAgent(harness, bundle, session, folders)
        opening = open_run(context, session, recorder.log, agent.additions)
        run = await cleanup.enter_async_context(opening)
        recorder.follow(run.environment, agent.additions)
        async with accepting_shells(assignment.shells, run):
            recorder.grade = await conduct(run, agent, controls, recorder.evidence)


async def _run_and_grade(
    run: Run, agent: Agent, controls: TaskControls, evidence: list[str]
) -> Grade:
    task, is_reference = controls.context.task, isinstance(agent, Oracle)
    controls.beside = run.environment
    run.isolation = controls.isolation
    run.looks_for_suspects = run.tries_suspects = not is_reference
    grades: list[Grade] = []
    first_zero: Attribution | None = None
    async for result in run.steps((step, agent) for step in task.steps):
        rules = Attribution(
            TrialControls(controls, run, result, is_reference), evidence, run.log.flags
        )
        grades.append(await rules.earned(result.grade))
        if grades[-1].reward <= 0:
            first_zero = first_zero or rules
        if not grades[-1].reaches(result.step.min_rewards):
            break
    if first_zero:
        with suppress(Fault, SandboxLost):  # A control that only sets a flag costs no reward.
            await first_zero.flag_zero()
    return over_steps(grades, task.reward_strategy)


async def _context(
    assignment: Assignment, resources: WorkerResources, scrubber: Scrubber
) -> TaskContext:
    plan, trial = assignment.plan, assignment.trial
    task, folder = await resources.load_task(trial.task.digest)
    return TaskContext(
        sweep=plan.name,
        trial=trial,
        conditions=plan.conditions,
        task=task,
        digest=trial.task.digest,
        folder=folder,
        variables=passed(plan.conditions.passed_variables, assignment.credentials.variables),
        scrubber=scrubber,
        backend=resources.backend,
        sandboxes=resources.sandboxes,
    )
