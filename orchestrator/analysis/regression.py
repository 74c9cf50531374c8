"""Whether one side is worse than another: a non-inferiority test on paired tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cache

import numpy as np
import polars as pl

from sweepyard.orchestrator.analysis import differences, unscored
from sweepyard.orchestrator.analysis.pairing import Difference, Side, side_by_side
from sweepyard.orchestrator.analysis.tables import Table
from sweepyard.orchestrator.analysis.task_scores import (
    REWARD,
    SKIPPED,
    TASK,
    UNSCORED,
    filled,
    frame_for,
    scale_of,
    unscored_by_cause,
    with_score,
    without_copies,
)
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.wording import counted, interval, naturally, score

DEFAULT_MARGIN = 0.05
_GROWTH = np.geomspace(1, 50, 400)
"""How many times larger a sweep it is reasonable to advise."""


class Verdict(StrEnum):
    NO_WORSE = auto()
    WORSE = auto()
    UNDECIDED = auto()

    @property
    def exit_status(self) -> int:
        return {Verdict.NO_WORSE: 0, Verdict.WORSE: 1, Verdict.UNDECIDED: 3}[self]


class SideSummary(Frozen):
    name: str
    mean: float | None
    """Over the paired tasks."""
    scored: int
    unscored: int
    unscored_by_cause: dict[str, int]
    mock: bool


class TaskChange(Frozen):
    taskset: str
    task: str
    base: float
    new: float
    base_trials: int
    new_trials: int

    @property
    def change(self) -> float:
        return round(self.new - self.base, 9)


class Regression(Frozen):
    verdict: Verdict
    summary: str
    metric: str
    margin: float
    fixed_tasks: bool
    base: SideSummary
    new: SideSummary
    difference: float | None
    """New less base."""
    ci95: tuple[float, float] | None
    difference_range: tuple[float, float] | None
    """The least and the most that trials with no reward could make it. Null if there are none."""
    tasks: int
    warnings: list[str]
    changes: list[TaskChange]
    """Largest fall first."""
    unchanged: list[TaskChange]

    def __str__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        rows = [(it.taskset, it.task, score(it.base), score(it.new)) for it in self.changes]
        notes = [self.summary, *(f"Warning: {each}" for each in self.warnings)]
        return Table(notes, ("Task set", "Task that changed", self.base.name, self.new.name), rows)


def compare_sweeps(
    archive: Archive,
    base: str,
    new: str,
    margin: float = DEFAULT_MARGIN,
    metric: str = REWARD,
    *,
    fixed_tasks: bool = False,
) -> Regression:
    """Each side is SWEEP[:LABELS]."""
    trials_of = cache(lambda sweep: frame_for(archive, sweep, metric))
    sides = Side.pick(base, trials_of), Side.pick(new, trials_of)
    answer = check_regression(*sides, margin, metric, fixed_tasks=fixed_tasks)
    return with_early_verdict(answer, archive.decision(sides[1].sweep))


def with_early_verdict(answer: Regression, decision: Decision | None) -> Regression:
    """A sweep that stopped on this very question has a verdict that allows for its stopping."""
    if not decision or not decision.verdict or decision.reopened or ":" in answer.new.name:
        return answer
    asked = (answer.base.name, answer.margin, answer.metric, answer.fixed_tasks)
    if asked != (decision.against, decision.margin, REWARD, True):
        return answer
    verdict = Verdict(decision.verdict)
    summary = (
        f"{verdict.replace('_', ' ').capitalize()}: the sweep stopped once that was clear on these "
        f"tasks, at a margin of {decision.margin:g}."
    )
    return answer.model_copy(update={"verdict": verdict, "summary": summary})


def check_regression(
    base: Side,
    new: Side,
    margin: float = DEFAULT_MARGIN,
    metric: str = REWARD,
    *,
    fixed_tasks: bool = False,
) -> Regression:
    both, keys = side_by_side(base, new)
    both = with_score(both, metric)
    span = scale_of(both).span
    if not 0 <= margin < span:
        raise BadInput(f"The margin must be from 0 to below {span:g}. For 3 points, write 0.03.")
    matched = _on_both_sides(both, keys)
    if matched.is_empty():
        raise BadInput(
            f"{base.name} and {new.name} have no trials with the same {', '.join(keys)}. "
            "Compare sweeps of the same tasks, and pick the arms of each with SWEEP:LABEL,LABEL."
        )
    fresh = without_copies(matched)
    shared = _on_both_sides(fresh.filter(~SKIPPED), keys)
    found = Difference.of(shared, keys, scale_of(shared))
    extremes = _extremes(shared, keys, found)
    sides = [
        _summarise(base, shared.filter(new=False), found.tasks["base"]),
        _summarise(new, shared.filter(new=True), found.tasks["new"]),
    ]
    verdict, summary = _Gate(margin, fixed_tasks).decide(found, extremes, sides)
    tasks = [TaskChange(**row) for row in found.tasks.to_dicts()]
    tasks.sort(key=lambda it: (it.change, naturally(it.task), it.taskset))
    return Regression(
        verdict=verdict,
        summary=summary,
        metric=metric,
        margin=margin,
        fixed_tasks=fixed_tasks,
        base=sides[0],
        new=sides[1],
        difference=found.mean,
        ci95=found.interval(fixed_tasks=fixed_tasks),
        difference_range=_range(extremes),
        tasks=len(tasks),
        warnings=[
            *_warnings(both, matched, fresh, keys),
            *(unscored.assumed_bounds(found.scale) if extremes else ()),
        ],
        changes=[each for each in tasks if each.change],
        unchanged=[each for each in tasks if not each.change],
    )


def _on_both_sides(trials: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return trials.filter(pl.col("new").n_unique().over(keys) == 2)


def _extremes(trials: pl.DataFrame, keys: list[str], found: Difference) -> list[Difference]:
    """The worst and the best that trials with no reward could do for the new side."""
    if trials.filter(UNSCORED).is_empty():
        return []
    scale = found.scale
    fills = (pl.when("new").then(one).otherwise(other) for one, other in (scale, scale[::-1]))
    return [Difference.of(filled(trials, fill), keys, scale) for fill in fills]


def _range(extremes: Sequence[Difference]) -> tuple[float, float] | None:
    means = [each.mean for each in extremes if each.mean is not None]
    return (means[0], means[1]) if means else None


@dataclass(frozen=True)
class _Gate:
    margin: float
    fixed_tasks: bool

    def verdict(self, found: Difference) -> Verdict:
        low, high = found.interval(fixed_tasks=self.fixed_tasks) or (-np.inf, np.inf)
        if low >= -self.margin:
            return Verdict.NO_WORSE
        return Verdict.WORSE if high < -self.margin else Verdict.UNDECIDED

    def decide(
        self, found: Difference, extremes: Sequence[Difference], sides: Sequence[SideSummary]
    ) -> tuple[Verdict, str]:
        """A side must neither pass nor fail through the trials that did not run."""
        verdict = self.verdict(found)
        if all(self.verdict(each) is verdict for each in extremes):
            return verdict, self._told(verdict, found)
        missing = counted(sum(side.unscored for side in sides), "trial")
        commands = (unscored.remedy(s.name.partition(":")[0], s.unscored_by_cause) for s in sides)
        advice = " and ".join(f"`{each}`" for each in dict.fromkeys(commands) if each)
        return Verdict.UNDECIDED, (
            f"Undecided: {missing} with no reward could change the verdict. "
            "The difference could be anywhere from "
            f"{interval(_range(extremes), signed=True)}.{f' Run {advice}.' if advice else ''}"
        )

    def _told(self, verdict: Verdict, found: Difference) -> str:
        difference, ends = found.mean, found.interval(fixed_tasks=self.fixed_tasks)
        if difference is None or ends is None:
            return "Undecided: no task has a score of its own on both sides."
        (low, high), told = ends, found.scale.told
        way = f"{'down' if difference < 0 else 'up'} by {told(abs(difference))}"
        change = f"the new side is {way if round(difference, 3) else 'level'}"
        change += " on these tasks" if self.fixed_tasks else ""
        allowed = f"the margin of {told(self.margin)}"
        if verdict is Verdict.NO_WORSE:
            return f"No worse: {change}, and any fall is within {allowed}."
        if verdict is Verdict.WORSE:
            return f"Worse: {change}, clearly more than {allowed}."
        doubt = f"could be down by as much as {told(-low)}, which is past {allowed}"
        if difference < -self.margin:
            least = f"could be down by as little as {told(-high)}, which is within {allowed}"
            doubt = least if high < 0 else "may not be down at all"
        return " ".join([f"Undecided: {change}, but {doubt}.", *self._advice(found)])

    def _advice(self, found: Difference) -> Iterator[str]:
        """Only what would narrow this interval enough: tasks, or on fixed tasks, repeats."""
        growth = self._growth_needed(found, fixed_tasks=self.fixed_tasks)
        if growth is None:
            yield "The difference is too near the margin for a larger sweep to tell."
        elif self.fixed_tasks:
            repeats = math.ceil(found.repeats * growth)
            yield f"If the difference holds, about {repeats:,} repeats on each side would tell."
        else:
            more = math.ceil(len(found.tasks) * (growth - 1))
            yield f"If the difference holds, about {counted(more, 'more task')} would tell."
        if not self.fixed_tasks and self._growth_needed(found, fixed_tasks=True):
            yield "To ask about these tasks alone, use --fixed-tasks."

    def _growth_needed(self, found: Difference, *, fixed_tasks: bool) -> float | None:
        low, high = found.intervals(_GROWTH, fixed_tasks=fixed_tasks)
        return next(iter(_GROWTH[(low >= -self.margin) | (high < -self.margin)].tolist()), None)


def _summarise(side: Side, trials: pl.DataFrame, task_means: pl.Series) -> SideSummary:
    causes = unscored_by_cause(trials, "new")
    return SideSummary(
        name=side.name,
        mean=task_means.mean(),
        scored=trials["score"].count(),
        unscored=trials["score"].null_count(),
        unscored_by_cause=next(iter(causes.values()), {}),
        mock=trials["mock"].any(),
    )


def _warnings(
    both: pl.DataFrame, matched: pl.DataFrame, fresh: pl.DataFrame, keys: list[str]
) -> Iterator[str]:
    yield from differences.differing_conditions(matched, [key for key in TASK if key in keys])
    if alone := len(both) - len(matched):
        yield f"{alone:,} trials have no counterpart on the other side, and are left out."
    yield from differences.copies_left_out(len(matched) - len(fresh))
    if skipped := len(fresh.filter(SKIPPED)):
        yield (
            f"A sweep stopped early and skipped {counted(skipped, 'trial')}. The interval does not "
            "allow for the stop having been chosen by the results."
        )
    yield from differences.mocks_in(matched)
