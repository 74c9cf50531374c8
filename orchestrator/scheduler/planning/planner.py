"""Resolves, checks and packs a sweep."""

import secrets
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from sweepyard.orchestrator.archive.packs import Packer
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning import leaks, questions, refusals
from sweepyard.orchestrator.scheduler.planning.cells import plan_cells, plan_optional_model
from sweepyard.orchestrator.scheduler.planning.extras import (
    with_files_read,
    with_skills_and_servers,
)
from sweepyard.orchestrator.scheduler.planning.failed import FailedTasks
from sweepyard.orchestrator.scheduler.planning.judges import may_ask_a_model
from sweepyard.orchestrator.scheduler.planning.model_facts import fact_warnings
from sweepyard.orchestrator.scheduler.planning.request import Request
from sweepyard.orchestrator.scheduler.planning.tasks import choose_tasks, pack_tasks
from sweepyard.orchestrator.scheduler.planning.token_servers import without_tokens
from sweepyard.orchestrator.scheduler.reuse import check_source, find_reusable
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.plan import Cell, Conditions, Gate, Limits, Plan
from sweepyard.orchestrator.spec.sweep import Sweep
from sweepyard.orchestrator.spec.task import Task
from sweepyard.orchestrator.spec.variables import needed_by_env

MAX_TRIALS = 10_000_000
Warn = Callable[[str], object]


def make_plan(
    request: Request, settings: Settings, store: Store | None, warn: Warn = lambda _: None
) -> Plan:
    """Writes nothing to the archive if the sweep is refused, or in a dry run, with no store."""
    sweep = request.sweep
    refusals.refuse(questions.conflicts(sweep))
    with Packer(store, leaks.known_secrets(settings)) as packer:
        plan = _resolve(request, settings, packer, warn)
        if sweep.until or sweep.against or sweep.reuse:
            archive = Archive(store) if store else Archive.at(settings.archive)
            check_source(archive, plan)
            plan = questions.with_question(plan, sweep, archive)
        refusals.refuse(refusals.shared_ids(plan), leaks.secrets_in_plan(plan, packer.secrets))
        packer.upload()
    return plan


def _resolve(request: Request, settings: Settings, packer: Packer, warn: Warn) -> Plan:
    sweep = with_files_read(request.sweep, request.harness_base)
    cells = plan_cells(sweep, request.harness_base, packer, settings)
    cells = with_skills_and_servers(cells, request, packer)
    conditions = _conditions(sweep)
    models = list(
        filter(None, (*(cell.model for cell in cells), conditions.judge, conditions.user_model))
    )
    check_models(models, settings, dollar_limit=bool(sweep.budget or sweep.limits.cost_usd))
    failed = FailedTasks(Archive.at(settings.archive), sweep.failed_in) if sweep.failed_in else None
    chosen = choose_tasks(sweep.tasks, sweep, request.task_base, settings.cache, failed)
    _check_work(sweep, cells, conditions, [each.task for each in chosen], settings)
    if conditions.judge and not any(may_ask_a_model(each.task, each.folder) for each in chosen):
        warn(
            f"The judge {conditions.judge.use} will change no score: no task has a rubric, and no "
            "task's tests seem to call a model."
        )
    return Plan(
        name=sweep.name or new_name(),
        created_at=datetime.now(UTC),
        cells=cells,
        tasks=pack_tasks(chosen, conditions, packer),
        sources={each.taskset: each.source for each in chosen},
        repeats=sweep.repeats,
        conditions=conditions,
        budget_usd=sweep.budget,
        max_concurrent=sweep.max_concurrent,
        max_retries=sweep.max_retries,
        priority=sweep.priority,
        gate=Gate(fail_under=sweep.fail_under),
        reuse=sweep.reuse,
    )


def new_name() -> str:
    return f"{datetime.now().astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise BadInput(f"That is {trials:,} trials, and a sweep holds {MAX_TRIALS:,}. Split it.")


def check_models(models: list[Model], settings: Settings, *, dollar_limit: bool) -> None:
    credentials = settings.credentials()
    refusals.refuse(refusals.unknown_models(models, credentials))
    refusals.refuse(without_tokens(models, settings))
    refusals.refuse(refusals.unpriced_models(models if dollar_limit else [], credentials))


def check_access(plan: Plan, settings: Settings) -> None:
    """Refuses a missing key or variable. A fleet's workers hold their own: submitting checks."""
    if not settings.redis_url:
        credentials = settings.credentials()
        refusals.refuse(
            refusals.missing_keys(called_models(plan), credentials),
            refusals.unset_variables(plan.conditions.passed_variables, credentials.variables),
        )


def check_resumption(plan: Plan, budget: float | None, settings: Settings) -> None:
    if budget:
        check_models(called_models(plan), settings, dollar_limit=True)
    check_access(plan, settings)


def plan_warnings(plan: Plan, settings: Settings, archive: Archive) -> Iterator[str]:
    yield from fact_warnings(plan, settings)
    if why := find_reusable(archive, plan).why_none:
        yield f"No trial of {plan.reuse} can be reused: {why}."


def called_models(plan: Plan) -> list[Model]:
    return [model for cell in plan.cells for model in plan.called_models(cell)]


def _conditions(sweep: Sweep) -> Conditions:
    shared = Conditions.model_fields.keys() & Sweep.model_fields.keys()
    values = {name: getattr(sweep, name) for name in shared} | {
        "limits": Limits(**dict(sweep.limits)),
        "judge": plan_optional_model(sweep.judge),
        "user_model": plan_optional_model(sweep.user_model),
        "passed_variables": sorted({*sweep.pass_env, *needed_by_env(sweep.agent_env)}),
    }
    return Conditions(**values)


def _check_work(
    sweep: Sweep,
    cells: tuple[Cell, ...],
    conditions: Conditions,
    tasks: list[Task],
    settings: Settings,
) -> None:
    check_size(len(cells) * len(tasks) * sweep.repeats)
    harnesses = {cell.harness.label: cell.harness for cell in cells}.values()
    oracle = any(harness.builtin == "oracle" for harness in harnesses)
    solves = any(cell.runs_solution for cell in cells)
    allowed_compose = settings.sandbox.allow_compose
    refusals.refuse(
        leaks.secrets_in_sweep(sweep, settings.credentials().variables),
        refusals.withheld_variables(
            tasks, conditions.passed_variables, solution=solves, judged=bool(conditions.judge)
        ),
        refusals.unjudged_tasks([] if sweep.judge else tasks),
        refusals.unplayed_users([] if sweep.user_model else tasks, cells),
        refusals.unresumed_steps(tasks if sweep.resume_trajectory else [], harnesses),
        refusals.unsolved_tasks(tasks if oracle else []),
        refusals.untried_recipes(cells),
        refusals.misfits(harnesses, tasks),
        refusals.unusable_servers(harnesses, tasks, conditions.passed_variables),
        # In a fleet that is for each worker's operator to say.
        refusals.privileged_tasks([] if settings.redis_url else tasks, allowed_compose),
    )
