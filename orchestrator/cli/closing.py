"""The table that ends a run. `report` has the statistics, whose libraries load too slowly here."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from statistics import fmean

import click

from orchestrator.cli.tables import print_table
from orchestrator.cli.terminal import printable
from orchestrator.scheduler.status import SweepStatus
from orchestrator.spec.outcome import Outcome
from orchestrator.spec.plan import Plan
from orchestrator.spec.result import Result
from orchestrator.units import dollars, duration

_ERRORS_SHOWN = 5
_ERROR_LINES = 6


def print_closing(plan: Plan, started: Collection[Result], status: SweepStatus) -> None:
    headers = ["Task set", "Harness", "Model", ">Mean reward", ">Scored", ">Spent", ">Mean time"]
    print_table(headers, _rows(plan, started))
    notes = [*_unscored(plan, started), *_worth_reading(started), *_advice(plan, status)]
    click.echo(printable("\n".join(["", *notes])))


def _rows(plan: Plan, started: Collection[Result]) -> Iterator[list[object]]:
    groups = defaultdict(list)
    for result in started:
        groups[result.taskset, result.harness, result.model].append(result)
    for taskset in dict.fromkeys(task.taskset for task in plan.tasks):
        total = plan.repeats * sum(task.taskset == taskset for task in plan.tasks)
        for cell in plan.cells:
            key = (taskset, cell.harness.label, cell.model_label)
            yield [*key, *_figures(groups[key], total)]


def _figures(results: list[Result], total: int) -> list[object]:
    rewards, seconds = defaultdict(list), []
    for result in results:
        if result.reward is not None:
            rewards[result.task].append(result.reward)
            seconds.append(result.seconds.total - result.seconds.queue)
    costs = [result.spent_usd for result in results if result.spent_usd is not None]
    return [
        f"{fmean(map(fmean, rewards.values())):.3f}" if rewards else None,
        f"{len(seconds):,}/{total:,}",
        dollars(sum(costs) if len(costs) == len(results) else None),
        duration(fmean(seconds)) if seconds else None,
    ]


def _unscored(plan: Plan, started: Collection[Result]) -> Iterator[str]:
    causes = defaultdict(list)
    for result in started:
        if result.reward is None:
            causes[result.outcome].append(result)
    for outcome, results in causes.items():
        yield f"No reward: {len(results):,} {outcome}"
        examples = {result.error: result.trial for result in results if result.error}
        for error, trial in list(examples.items())[:_ERRORS_SHOWN]:
            first, *rest = error.strip().split("\n")
            yield "\n    ".join([f"  {trial}: {first}", *rest[-_ERROR_LINES:]])
    if pending := plan.size - len(started):
        yield f"No reward: {pending:,} pending"


def _worth_reading(started: Collection[Result]) -> Iterator[str]:
    scored = [result.outcome for result in started if result.reward is not None]
    groups: dict[str, Counter[str]] = {
        "Scored, but not completed": Counter(each for each in scored if each != Outcome.COMPLETED),
        "Flagged": Counter(flag for result in started for flag in result.flags),
    }
    for title, counts in groups.items():
        if counts:
            yield f"{title}: {', '.join(f'{n:,} {name}' for name, n in counts.most_common())}"


def _advice(plan: Plan, status: SweepStatus) -> Iterator[str]:
    if any(cell.model and cell.model.is_mock for cell in plan.cells):
        yield "Mock models test the set-up. Their scores say nothing about a harness or a model."
    if status.state != "done":
        yield f"The sweep is {status.state}. {status.reason or ''}".strip()
        spent = plan.budget_usd and status.spent_usd >= plan.budget_usd
        yield f"To go on: sweepyard resume {plan.name}{' --budget USD' if spent else ''}"
    elif status.scored < status.total:
        yield f"To try those again: sweepyard retry {plan.name}"
    yield f"For intervals and comparisons: sweepyard report {plan.name}"
