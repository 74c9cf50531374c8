"""From trials to one score for each entry and task, which is the unit of every statistic."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from sweepyard.orchestrator.analysis.intervals import Floats, Scale
from sweepyard.orchestrator.archive.frame import (
    ANNOTATED,
    annotated_frame,
    annotation_keys,
    sweep_frame,
)
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.where import TRUTHS
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import FULL_MARKS
from sweepyard.orchestrator.wording import entry_label

Rows = NDArray[np.intp]

REWARD = "reward"
TASK = ("taskset", "task")
CELL = ("harness", "model", "kept_apart")
IS_AGENT = pl.col("model").is_not_null()
"""False for `oracle` and `nop`, which are controls."""
SKIPPED = pl.col("outcome") == Outcome.SKIPPED.value
UNSCORED = pl.col("score").is_null() & ~SKIPPED
"""A skipped trial was not wanted, so it has not failed to get a score."""


class By(StrEnum):
    CELL = auto()
    HARNESS = auto()
    MODEL = auto()

    @property
    def partner(self) -> str:
        """What a harness ran with, or a model."""
        return "harness" if self is By.MODEL else "model"


class Entry(Frozen):
    """What is ranked: a harness with a model, or either alone."""

    harness: str | None = None
    model: str | None = None
    sweep: str | None = Field(default=None, exclude_if=lambda sweep: sweep is None)
    """Set when sweeps ran this entry under different conditions, and so are not pooled."""

    @property
    def label(self) -> str:
        names = entry_label(self.harness, self.model)
        return f"{names} in {self.sweep}" if self.sweep else names


def metrics(trials: pl.DataFrame) -> list[str]:
    keys = trials["rewards"].map.keys().explode().drop_nulls().unique()
    annotated = (key for key in annotation_keys(trials) if _numbers(trials, key) is not None)
    return [REWARD, *sorted({*keys, *annotated} - {REWARD})]


def _numbers(trials: pl.DataFrame, key: str) -> pl.Series | None:
    """An annotation's values, with yes as 1 and no as 0. None if it holds other text."""
    values = trials[ANNOTATED + key]
    if values.dtype != pl.String:
        return values
    truths = {word: str(number) for word, number in TRUTHS.items()}
    numbers = values.replace(truths).cast(pl.Float64, strict=False)
    return numbers if numbers.is_finite().sum() == values.count() else None


def frame_for(archive: Archive, sweep: str, metric: str) -> pl.DataFrame:
    """A sweep's trials, with its annotations if the metric may name one."""
    return (sweep_frame if metric == REWARD else annotated_frame)(
        archive, archive.sweep_plan(sweep)
    )


def with_score(trials: pl.DataFrame, metric: str) -> pl.DataFrame:
    """Adds `score`, which is null for a trial that has no reward or lacks this metric."""
    numbers = None
    if metric in annotation_keys(trials) and (numbers := _numbers(trials, metric)) is None:
        raise BadInput(f"The annotation {metric!r} holds text. A metric must be a number.")
    if metric != REWARD and metric not in (known := metrics(trials)):
        raise BadInput(
            f"No trial has a reward named {metric!r}.{did_you_mean(metric, known)} "
            f"There are: {', '.join(known)}."
        )
    given = pl.col(REWARD) if metric == REWARD else pl.col("rewards").map.get(pl.lit(metric))
    # Breaking the grader, or tampering with it, must not be a way out of the average.
    forfeit = pl.col("outcome").is_in([each for each in Outcome if each.scored and not each.graded])
    score = pl.when(forfeit).then(0.0).when(pl.col(REWARD).is_not_null()).then(given)
    if numbers is not None:
        # Its author has seen the trial, so it stands even where the reward was forfeited.
        annotated = pl.when(pl.col(REWARD).is_not_null()).then(numbers)
        return trials.with_columns(score=pl.coalesce(annotated, score))
    return trials.with_columns(score=score)


def filled(trials: pl.DataFrame, score: float | pl.Expr) -> pl.DataFrame:
    """As if each trial that failed to get a score had got this one."""
    return trials.with_columns(score=pl.when(UNSCORED).then(score).otherwise("score"))


def without_copies(trials: pl.DataFrame) -> pl.DataFrame:
    """Keeps one of a trial and those that reuse it: the original if it is here, or the first."""
    if trials["reused_from"].is_null().all():
        return trials
    is_copy = pl.col("reused_from").is_not_null()
    run = [pl.coalesce("reused_from", "sweep"), "attempt"]
    only_copies = is_copy.all().over(run) & pl.struct(run).is_first_distinct()
    return trials.filter(~is_copy | only_copies)


def unscored_by_cause(trials: pl.DataFrame, key: str) -> dict[Any, dict[str, int]]:
    """For each value of a column that has trials with no score."""
    cause = pl.when(pl.col(REWARD).is_null()).then("outcome").otherwise(pl.lit("metric_missing"))
    return _count_causes(trials.filter(UNSCORED), key, cause)


def cut_short_by_cause(trials: pl.DataFrame, key: str) -> dict[Any, dict[str, int]]:
    """Likewise for the scored trials that did not complete, such as by timeout."""
    unfinished = pl.col("score").is_not_null() & (pl.col("outcome") != Outcome.COMPLETED.value)
    return _count_causes(trials.filter(unfinished), key, pl.col("outcome"))


def count_by_name(trials: pl.DataFrame, key: str, column: str) -> dict[Any, dict[str, int]]:
    """Likewise for the trials that have each name in a column of lists."""
    having = trials.select(key, column).filter(pl.col(column).list.len() > 0)
    return _count_causes(having.explode(column), key, pl.col(column))


def _count_causes(trials: pl.DataFrame, key: str, cause: pl.Expr) -> dict[Any, dict[str, int]]:
    causes: dict[Any, dict[str, int]] = {}
    for value, name, count in trials.group_by(key, cause=cause).len().sort("cause").iter_rows():
        causes.setdefault(value, {})[name] = count
    return causes


def mean_if_known(figure: pl.Expr, among: pl.Expr) -> pl.Expr:
    """Null if any is. The trials whose cost is unknown may well be the dearest."""
    return pl.when(~(among & figure.is_null()).any()).then(pl.when(among).then(figure).mean())


def scale_of(trials: pl.DataFrame) -> Scale:
    """From 0 to 1, widened to hold any score outside."""
    scores = trials["score"].drop_nulls().to_numpy()
    return Scale(float(scores.min(initial=0)), float(scores.max(initial=1)))


@dataclass(frozen=True)
class TaskScores:
    """The scored trials of one ranking. `row` numbers the entries and `column` the tasks."""

    entries: list[Entry]
    tasks: pl.DataFrame
    trials: pl.DataFrame
    scale: Scale
    by: By

    @classmethod
    def of(cls, trials: pl.DataFrame, by: By = By.CELL) -> Self:
        """Takes trials with `score`, `kept_apart` and `was_dropped`."""
        keys = list(CELL) if by is By.CELL else [by.value, "kept_apart"]
        entries = trials.select(keys).unique().sort(keys).with_row_index("row")
        tasks = trials.select(*TASK, "category", "difficulty").unique(TASK, keep="last")
        tasks = tasks.sort(TASK).with_row_index("column")
        trials = trials.join(entries, on=keys, nulls_equal=True)
        trials = trials.join(tasks.select(*TASK, "column"), on=TASK)
        named = entries.drop("row").rename({"kept_apart": "sweep"}).iter_rows(named=True)
        return cls([Entry(**each) for each in named], tasks, trials, scale_of(trials), by)

    @cached_property
    def by_cell(self) -> pl.DataFrame:
        """One row for each harness, model and task that has a score."""
        score = pl.col("score")
        partner = [] if self.by is By.CELL else [self.by.partner]
        return (
            self.trials.filter(score.is_not_null())
            .group_by("row", "column", *partner)
            .agg(
                *(pl.first(key) for key in CELL if key not in partner),
                mean=score.mean(),
                scored=pl.len(),
                passed=(score >= FULL_MARKS).sum(),
                variance=score.var(ddof=0),
                spread=score.max() - score.min(),
            )
        )

    @cached_property
    def bounds(self) -> "tuple[TaskScores, TaskScores] | None":
        """As if each unscored trial had got the lowest score, and the highest. None with none."""
        if not self.trials.select(UNSCORED.any()).item():
            return None
        low, high = (replace(self, trials=filled(self.trials, end)) for end in self.scale)
        return low, high

    @cached_property
    def dropped(self) -> dict[int, int]:
        """The rows that a sweep dropped before they were whole, with how many trials each ran."""
        rows = self.trials.group_by("row").agg(pl.col("was_dropped").all(), run=(~SKIPPED).sum())
        return dict(rows.filter("was_dropped").select("row", "run").rows())

    @cached_property
    def order(self) -> list[int]:
        """The rows, best first. A dropped entry's mean is over other tasks, so it comes after."""
        means = np.nan_to_num(_known_mean(self.means.T), nan=-np.inf).tolist()
        rows = range(len(self.entries))
        return sorted(rows, key=lambda row: (-self.dropped.get(row, np.inf), -means[row]))

    @cached_property
    def agents(self) -> set[int]:
        """The rows that are not controls."""
        return set(self.trials.select("row", "model").filter(IS_AGENT)["row"].unique())

    @cached_property
    def means(self) -> Floats:
        """Entries by tasks. An entry of several cells weighs them equally on each task."""
        return _known_mean(self._by_partner)

    def differences(self, first: Rows, second: Rows, theirs: "TaskScores") -> Floats:
        """Pairs of entries by tasks. Two harnesses meet on the models that both have a score with.

        Otherwise the one whose weakest model had an outage would win. Two that have no model in
        common are taken as they ran. Likewise for two models. `theirs` has the second's scores.
        """
        alike = _known_mean(self._by_partner[:, first] - theirs._by_partner[:, second])
        have_met = np.isfinite(alike).any(axis=1, keepdims=True)
        return np.where(have_met, alike, self.means[first] - theirs.means[second])

    @cached_property
    def _by_partner(self) -> Floats:
        """Partners by entries by tasks. Cells have no partners to tell apart."""
        partner = pl.col(self.by.partner).rank("dense").fill_null(0)
        cells = self.by_cell.with_columns(partner=0 if self.by is By.CELL else partner)
        places = cells.select("partner", "row", "column").to_numpy().T
        means = np.full((places[0].max(initial=0) + 1, len(self.entries), len(self.tasks)), np.nan)
        means[tuple(places)] = cells["mean"].to_numpy()
        return means


@np.errstate(invalid="ignore")
def _known_mean(layers: Floats) -> Floats:
    return np.asarray(np.nansum(layers, axis=0) / np.isfinite(layers).sum(axis=0))
