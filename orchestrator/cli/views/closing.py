"""The table that ends a run. `report` has the statistics, whose libraries load too slowly here."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

import click

from sweepyard.orchestrator.analysis.stopping import Tally, stopping_of
from sweepyard.orchestrator.analysis.unscored import Reach, assumed_bounds, open_ranking
from sweepyard.orchestrator.archive.sweeps import as_decided
from sweepyard.orchestrator.cli.views.drops import print_drops
from sweepyard.orchestrator.cli.views.tables import print_table
from sweepyard.orchestrator.scheduler.status import SweepStatus
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.units import total
from sweepyard.orchestrator.wording import causes, dollars, duration, entry_label, interval, score

_ERRORS_SHOWN = 5
_ERROR_LINES = 6


@dataclass
class _Row:
    """One entry on one task set."""

    taskset: str
    harness: str
    model: str | None
    sizes: dict[str, int]
    """How many trials each task has."""
    results: list[Result]
    skips: bool
    dropped: bool

    @cached_property
    def scored(self) -> list[Result]:
        return [each for each in self.results if each.reward is not None]

    @cached_property
    def skipped(self) -> int:
        ran = sum(each.outcome is not Outcome.SKIPPED for each in self.results)
        return sum(self.sizes.values()) - ran if self.skips else 0

    def mean(self, unscored_as: float | None = None) -> float | None:
        rewards = defaultdict(list)
        for result in self.scored:
            rewards[result.task].append(result.reward or 0)
        if unscored_as is not None:
            ran = Counter(it.task for it in self.results if it.outcome is not Outcome.SKIPPED)
            for task, size in (ran if self.skips else self.sizes).items():
                rewards[task] += [unscored_as] * (size - len(rewards[task]))
        return fmean(map(fmean, rewards.values())) if rewards else None

    def reach(self, scale: tuple[float, float]) -> Reach:
        return Reach(entry_label(self.harness, self.model), *(self.mean(end) or 0 for end in scale))


def print_closing(
    plan: Plan, started: Collection[Result], status: SweepStatus, decision: Decision | None = None
) -> None:
    started = [as_decided(result, decision) for result in started]
    rows = list(_rows(plan, started, decision))
    scales = _scales(rows)
    reaches = [row.reach(scales[row.taskset]) for row in rows]
    with_range = any(reach.is_open for reach in reaches)
    table = [dict(_columns(*each, with_range)) for each in zip(rows, reaches, strict=True)]
    print_table(list(table[0]), (list(row.values()) for row in table))
    notes = []
    if stopping := stopping_of(plan, decision, _tallies(rows)):
        print_drops(stopping.dropped)
        notes += [stopping.summary, stopping.savings]
    for taskset, scale in scales.items():
        competing = [
            reach
            for row, reach in zip(rows, reaches, strict=True)
            if row.taskset == taskset and row.model and not (row.dropped and row.skipped)
        ]
        doubts = (open_ranking(competing), *assumed_bounds(scale)) if with_range else ()
        notes += (f"{taskset}: " * (len(scales) > 1) + doubt for doubt in doubts if doubt)
    ran = [result for result in started if result.outcome is not Outcome.SKIPPED]
    pending = plan.size - len(ran) - sum(row.skipped for row in rows)
    notes += [*unscored_notes(ran, pending), *_worth_reading(ran), *_advice(plan, ran, status)]
    click.echo(printable("\n".join(["", *notes])))


def _rows(plan: Plan, started: Collection[Result], decision: Decision | None) -> Iterator[_Row]:
    groups, sizes = defaultdict(list), defaultdict[str, dict[str, int]](dict)
    for result in started:
        groups[result.taskset, result.harness, result.model].append(result)
    for task in plan.tasks:
        sizes[task.taskset][task.name] = plan.repeats
    dropped = {(each.harness, each.model) for each in (decision.dropped if decision else ())}
    for taskset, tasks in sizes.items():
        for entry in ((cell.harness.label, cell.model_label) for cell in plan.cells):
            skips = bool(decision and decision.skips(*entry))
            yield _Row(taskset, *entry, tasks, groups[taskset, *entry], skips, entry in dropped)


def _scales(rows: Sequence[_Row]) -> dict[str, tuple[float, float]]:
    """For each task set: from 0 to 1, widened to hold any reward outside."""
    rewards: dict[str, list[float]] = defaultdict(lambda: [0.0, 1.0])
    for row in rows:
        rewards[row.taskset] += (each.reward or 0 for each in row.scored)
    return {taskset: (min(seen), max(seen)) for taskset, seen in rewards.items()}


def _columns(row: _Row, reach: Reach, with_range: bool) -> Iterator[tuple[str, object]]:
    stopped = f" ({'dropped' if row.dropped else 'stopped'})" if row.skipped else ""
    yield from (("Task set", row.taskset), ("Harness", row.harness), ("Model", row.model))
    yield ">Mean reward", score(row.mean()) + stopped
    if with_range:
        yield "Could be", interval((reach.low, reach.high) if reach.is_open else None)
    yield ">Scored", f"{len(row.scored):,}/{sum(row.sizes.values()):,}"
    yield ">Spent", dollars(total(result.spent_usd for result in row.results))
    seconds = [result.seconds.running for result in row.scored]
    yield ">Time/trial", duration(median(seconds)) if seconds else None


def _tallies(rows: Sequence[_Row]) -> list[Tally]:
    entries = defaultdict(list)
    for row in rows:
        entries[row.harness, row.model].append(row)
    tallies = []
    for entry, its in entries.items():
        scored = [result for row in its for result in row.scored]
        cost = total(it.usage.cost_usd if it.reused_from else it.spent_usd for it in scored)
        run = sum(result.outcome is not Outcome.SKIPPED for row in its for result in row.results)
        mean_cost = cost / len(scored) if scored and cost is not None else None
        tallies.append(Tally(*entry, run, sum(row.skipped for row in its), mean_cost))
    return tallies


def unscored_notes(
    started: Collection[Result], pending: int, title: str = "No reward"
) -> Iterator[str]:
    by_outcome = defaultdict(list)
    for result in started:
        if result.reward is None:
            by_outcome[result.outcome].append(result)
    for outcome, results in by_outcome.items():
        yield f"{title}: {len(results):,} {outcome}"
        examples = {result.error: result.trial for result in results if result.error}
        for error, trial in list(examples.items())[:_ERRORS_SHOWN]:
            first, *rest = error.strip().split("\n")
            yield "\n    ".join([f"  {trial}: {first}", *rest[-_ERROR_LINES:]])
    if pending:
        yield f"{title}: {pending:,} pending"


def _worth_reading(started: Collection[Result]) -> Iterator[str]:
    scored = [result.outcome for result in started if result.reward is not None]
    groups: dict[str, Counter[str]] = {
        "Scored, but not completed": Counter(each for each in scored if each != Outcome.COMPLETED),
        "Flagged": Counter(flag for result in started for flag in result.flags),
        "Reused, at no cost": Counter(f"from {it.reused_from}" for it in started if it.reused_from),
    }
    for title, counts in groups.items():
        if counts:
            yield f"{title}: {causes(counts)}"


def _advice(plan: Plan, started: Collection[Result], status: SweepStatus) -> Iterator[str]:
    if any(cell.model and cell.model.is_mock for cell in plan.cells):
        yield "Mock models test the set-up. Their scores say nothing about a harness or a model."
    if status.state != "done":
        yield from stopped_advice(plan, status)
    elif unscored := [result for result in started if result.reward is None]:
        yield f"To see why: sweepyard show {plan.name} {unscored[0].trial}"
        if any(result.outcome is Outcome.GRADER_ERROR for result in unscored):
            yield f"Once the tests are fixed: sweepyard regrade {plan.name} --name NEW -p TASKS"
        yield f"To try those again as they are: sweepyard retry {plan.name}"
    yield f"For intervals and comparisons: sweepyard report {plan.name}"


def stopped_advice(plan: Plan, status: SweepStatus) -> Iterator[str]:
    yield f"The sweep is {status.state}. {status.reason or ''}".strip()
    spent = plan.budget_usd and status.spent_usd >= plan.budget_usd
    yield f"To go on: sweepyard resume {plan.name}{' --budget USD' if spent else ''}"
