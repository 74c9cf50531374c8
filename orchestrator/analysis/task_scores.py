"""From trials to one score for each entry and task, which is the unit of every statistic."""

from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field

from orchestrator.analysis.intervals import Floats, Scale
from orchestrator.errors import BadInput, did_you_mean
from orchestrator.spec.frozen import Frozen
from orchestrator.spec.outcome import Outcome

REWARD = "reward"
FULL_MARKS = 1 - 1e-9
TASK = ("taskset", "task")
CELL = ("harness", "model", "kept_apart")


class By(StrEnum):
    CELL = auto()
    HARNESS = auto()
    MODEL = auto()


class Entry(Frozen):
    """What is ranked: a harness with a model, or either alone."""

    harness: str | None = None
    model: str | None = None
    sweep: str | None = Field(default=None, exclude_if=lambda sweep: sweep is None)
    """Set when sweeps ran this entry under different conditions, and so are not pooled."""

    @property
    def label(self) -> str:
        names = " + ".join(name for name in (self.harness, self.model) if name) or "no model"
        return f"{names} in {self.sweep}" if self.sweep else names


def metrics(trials: pl.DataFrame) -> list[str]:
    keys = trials["rewards"].map.keys().explode().drop_nulls().unique()
    return [REWARD, *sorted(set(keys) - {REWARD})]


def with_score(trials: pl.DataFrame, metric: str) -> pl.DataFrame:
    """Adds `score`, which is null for a trial that has no reward or lacks this metric."""
    if metric != REWARD and metric not in (known := metrics(trials)):
        raise BadInput(
            f"No trial has a reward named {metric!r}.{did_you_mean(metric, known)} "
            f"There are: {', '.join(known)}."
        )
    given = pl.col(REWARD) if metric == REWARD else pl.col("rewards").map.get(pl.lit(metric))
    # Breaking the grader must not be a way out of the average.
    forfeit = pl.when(pl.col("outcome") == Outcome.BROKE_GRADER.value).then(0.0)
    score = pl.when(pl.col(REWARD).is_not_null()).then(pl.coalesce(given, forfeit))
    return trials.with_columns(score=score)


def unscored_by_cause(trials: pl.DataFrame, key: str) -> dict[Any, dict[str, int]]:
    """For each value of a column that has trials with no score."""
    cause = pl.when(pl.col(REWARD).is_null()).then("outcome").otherwise(pl.lit("metric_missing"))
    return _count_causes(trials.filter(pl.col("score").is_null()), key, cause)


def cut_short_by_cause(trials: pl.DataFrame, key: str) -> dict[Any, dict[str, int]]:
    """Likewise for the scored trials that did not complete, such as by timeout."""
    unfinished = pl.col("score").is_not_null() & (pl.col("outcome") != Outcome.COMPLETED.value)
    return _count_causes(trials.filter(unfinished), key, pl.col("outcome"))


def _count_causes(trials: pl.DataFrame, key: str, cause: pl.Expr) -> dict[Any, dict[str, int]]:
    causes: dict[Any, dict[str, int]] = {}
    for value, name, count in trials.group_by(key, cause=cause).len().sort("cause").iter_rows():
        causes.setdefault(value, {})[name] = count
    return causes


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
    by_cell: pl.DataFrame
    """One row for each harness, model and task that has a score."""
    scale: Scale

    @classmethod
    def of(cls, trials: pl.DataFrame, by: By = By.CELL) -> Self:
        """Takes trials with `score` and `kept_apart`."""
        keys = list(CELL) if by is By.CELL else [by.value, "kept_apart"]
        entries = trials.select(keys).unique().sort(keys).with_row_index("row")
        tasks = trials.select(*TASK, "category", "difficulty").unique(TASK, keep="last")
        tasks = tasks.sort(TASK).with_row_index("column")
        trials = trials.join(entries, on=keys, nulls_equal=True)
        trials = trials.join(tasks.select(*TASK, "column"), on=TASK)
        score = pl.col("score")
        by_cell = (
            trials.filter(score.is_not_null())
            .group_by("row", "column", *(key for key in CELL if key not in keys))
            .agg(
                *(pl.first(key) for key in keys),
                mean=score.mean(),
                scored=pl.len(),
                passed=(score >= FULL_MARKS).sum(),
                variance=score.var(ddof=0),
                spread=score.max() - score.min(),
            )
        )
        named = entries.drop("row").rename({"kept_apart": "sweep"}).iter_rows(named=True)
        return cls([Entry(**each) for each in named], tasks, trials, by_cell, scale_of(trials))

    @cached_property
    def means(self) -> Floats:
        """Entries by tasks. An entry of several cells weighs them equally on each task."""
        means = self.by_cell.group_by("row", "column").agg(pl.col("mean").mean())
        matrix = np.full((len(self.entries), len(self.tasks)), np.nan)
        matrix[means["row"].to_numpy(), means["column"].to_numpy()] = means["mean"].to_numpy()
        return matrix
