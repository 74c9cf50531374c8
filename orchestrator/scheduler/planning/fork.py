"""A plan that replays one trial up to one of its calls, and goes on live."""

from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.selection import find_trial
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning.cells import plan_model, require_distinct
from sweepyard.orchestrator.scheduler.planning.model_facts import with_facts
from sweepyard.orchestrator.scheduler.planning.planner import called_models, check_models
from sweepyard.orchestrator.scheduler.planning.rerun import derived_plan
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.plan import Cell, Origin, Plan, Trial
from sweepyard.orchestrator.spec.sweep import Sweep


def fork_plan(
    archive: Archive, name: str, wanted: str, at: int, asked: Sweep, settings: Settings
) -> Plan:
    """`wanted` is a trial's id, or a part of it. Call number `at` is the first live one."""
    earlier = archive.plan(name)
    if earlier.origin and earlier.origin.kind == "regrade":
        raise BadInput(f"No agent ran in {name!r}, a regrade. Fork {earlier.origin.sweep!r}.")
    trial = find_trial(earlier, wanted)
    if (own := trial.cell.model) is None:
        raise BadInput(f"Trial {trial.id} has no model, so it has no calls to fork at.")
    _require_call(archive, name, trial, at)
    chosen = [plan_model(entry, tokens=own.tokens) for entry in asked.models]
    require_distinct("models", (model.label for model in chosen))
    models = with_facts(chosen, settings, earlier=[own]) if chosen else [own]

    # Results are pooled by label, so this keeps a fork apart from ordinary trials and other forks.
    label = f"{trial.cell.harness.label}+fork-{name}-{trial.id.rpartition('-')[2]}-at-{at}"
    harness = trial.cell.harness.model_copy(update={"label": label})
    plan = derived_plan(earlier, Origin(kind="fork", sweep=name, trial=trial.id, at=at), asked)
    cells = tuple(Cell(harness=harness, model=model) for model in models)
    # The server may have other weights by now.
    conditions = plan.conditions.model_copy(update={"policy_version": None})
    changes = {"cells": cells, "tasks": (trial.task,), "repeats": asked.repeats}
    plan = plan.model_copy(update=changes | {"conditions": conditions})
    dollar_limit = bool(asked.budget or plan.conditions.limits.cost_usd)
    check_models(called_models(plan), settings, dollar_limit=dollar_limit)
    return plan


def _require_call(archive: Archive, name: str, trial: Trial, at: int) -> None:
    result = archive.result(name, trial)
    if not result.outcome.scored:
        raise BadInput(f"Trial {trial.id} is {result.outcome}. Fork a trial that has a reward.")
    calls = AttemptFiles.of(archive.store, result).calls()
    last = max((call.seq for call in calls if call.role == "agent" and call.usage.calls), default=0)
    if not last:
        raise BadInput(f"Trial {trial.id} never called its model, so it has no calls to fork at.")
    if not 1 <= at <= last:
        raise BadInput(
            f"--at must be from 1 to {last}, the trial's last call. "
            f"`sweepyard show {name} {trial.id}` numbers them."
        )
