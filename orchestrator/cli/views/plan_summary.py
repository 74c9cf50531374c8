"""What a dry run prints: the plan, and its likely cost."""

import json
from collections import Counter

import click

from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.views.tables import print_json, print_table
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning.estimate import Estimate, estimate
from sweepyard.orchestrator.scheduler.planning.planner import check_access
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.units import total
from sweepyard.orchestrator.wording import counted, dollars, duration


def headline(plan: Plan) -> str:
    if plan.origin and plan.origin.kind == "scan":
        reader = plan.cells[0].model_label
        return f"Scan {plan.name}: {counted(plan.size, 'transcript')}, read by {reader}"
    factors = (
        counted(len(plan.cells), "harness-model pair"),
        counted(len(plan.tasks), "task"),
        counted(plan.repeats, "repeat"),
    )
    size = f"{'up to ' if plan.question else ''}{counted(plan.size, 'trial')}"
    return f"Sweep {plan.name}: {size} ({' x '.join(factors)})"


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)


def print_plan(plan: Plan, settings: Settings, archive: Archive, *, as_json: bool) -> None:
    try:
        check_access(plan, settings)
    except BadInput as error:
        click.echo(printable(f"Before this can run: {error}"), err=True)
    estimates = estimate(plan, archive)
    reused = sum(cell.reused for cell in estimates)
    if as_json:
        print_json({**dict(plan), "trials": plan.size, "reused": reused, "estimates": estimates})
        return
    click.echo(f"{headline(plan)}\n")
    print_table(
        ["Harness", "Model", ">Trials", ">Likely cost", ">Trial time", "Going by"],
        map(_row, estimates),
    )
    click.echo()
    sizes = Counter(task.taskset for task in plan.tasks)
    print_table(
        ["Task set", ">Tasks", "From"],
        ((name, size, plan.sources.get(name)) for name, size in sizes.items()),
    )
    click.echo()
    chosen = plan.conditions.model_dump(exclude_defaults=True, mode="json") | plan.model_dump(
        include={"budget_usd", "max_concurrent", "max_retries", "priority"}, exclude_defaults=True
    )
    chosen |= plan.gate.model_dump(exclude_defaults=True)
    if plan.question:
        chosen |= plan.question.model_dump(include={"until", "margin"})
    for name, value in chosen.items():
        click.echo(printable(f"{name}: {json.dumps(value, ensure_ascii=False)}"))
    if plan.reuse:
        copied = f"{counted(reused, 'trial')} would be reused from {plan.reuse}"
        click.echo(f"{copied}, and {plan.size - reused:,} would run.")
    click.echo(f"{_forecast(plan, estimates)} Nothing was started.")


def _row(cell: Estimate) -> list[object]:
    row: list[object] = [cell.harness, cell.model, cell.trials]
    if cell.seconds is None:
        return [*row, None, None, None]
    basis = f"{counted(cell.earlier_trials, 'trial')}, on {cell.tasks_seen} of these tasks"
    return [*row, dollars(cell.cost_usd), duration(cell.seconds), basis]


def _forecast(plan: Plan, estimates: list[Estimate]) -> str:
    known = [cell for cell in estimates if cell.seconds is not None]
    if not known:
        return "There are no earlier results to estimate from: try -l 3 first."
    cost = dollars(total(cell.cost_usd for cell in known))
    at_once = min(plan.max_concurrent or 1, plan.size)
    time = duration(sum(cell.seconds or 0 for cell in known) / at_once)
    unknown = len(estimates) - len(known)
    rest = f", leaving out {counted(unknown, 'pair')} with no earlier results" if unknown else ""
    early = " It is less if --until stops the sweep early." if plan.question else ""
    return f"Likely cost: {cost}. Likely time: {time} with {at_once} at once{rest}.{early}"
