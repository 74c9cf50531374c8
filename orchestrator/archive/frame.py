"""A sweep's results as a polars frame, read from its index."""

import json
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from sweepyard.orchestrator.archive import columns
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.index import Index, Snapshot
from sweepyard.orchestrator.archive.sweeps import NOT_RUN, Archive
from sweepyard.orchestrator.archive.where import Where
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan

ANNOTATED = "annotations."
"""Starts the name of each annotation's column."""
LABELLED_BY = "labelled_by."
"""Starts the name of the column that says which model gave an annotation."""
# A grader may name a figure for each of its tests. Past this they stay in one cell, as JSON.
_MOST_REWARD_COLUMNS = 100


def sweep_frame(archive: Archive, plan: Plan) -> pl.DataFrame:
    """`columns.frame_of` every trial, in the plan's order."""
    frame, decision = _as_indexed(archive, plan), archive.decision(plan.name)
    entries = ((cell.harness.label, cell.model_label) for cell in plan.cells)
    stopped = [number for number, it in enumerate(entries) if decision and decision.skips(*it)]
    if not stopped:
        return frame
    cell = pl.int_range(pl.len()) % len(plan.cells)
    skipped = cell.is_in(stopped) & pl.col("outcome").is_in([each.value for each in NOT_RUN])
    outcome = pl.when(skipped).then(pl.lit(Outcome.SKIPPED.value)).otherwise("outcome")
    return frame.with_columns(outcome=outcome)


def annotated_frame(archive: Archive, *plans: Plan) -> pl.DataFrame:
    frames = (
        with_annotations(sweep_frame(archive, plan), Annotations(archive.store, plan.name).read())
        for plan in plans
    )
    return pl.concat(frames, how="diagonal_relaxed")


def with_annotations(
    frame: pl.DataFrame, annotations: Mapping[str, Sequence[Annotation]]
) -> pl.DataFrame:
    """Adds a column for each key, and where models gave its values, one that names them."""
    for key, found in annotations.items():
        values, models = [it.value for it in found], [it.labelled_by for it in found]
        kind = pl.String if any(isinstance(each, str) for each in values) else pl.Float64
        added = [
            pl.Series("trial", [each.trial for each in found], pl.String),
            pl.Series("attempt", [each.attempt for each in found], pl.String),
            pl.Series(ANNOTATED + key, values, kind, strict=False),
            *([pl.Series(LABELLED_BY + key, models, pl.String)] if any(models) else []),
        ]
        frame = frame.join(pl.DataFrame(added), ["trial", "attempt"], "left", maintain_order="left")
    return frame


def annotation_keys(frame: pl.DataFrame) -> list[str]:
    return [name.removeprefix(ANNOTATED) for name in frame.columns if name.startswith(ANNOTATED)]


def rows_where(frame: pl.DataFrame, conditions: Iterable[str]) -> pl.DataFrame:
    where = Where(conditions)
    where.require_among(annotation_keys(frame))
    for key in where.annotations:
        column = frame[ANNOTATED + key]
        allowed = [value for value in column.unique() if where.allows(key, value)]
        frame = frame.filter(
            column.is_in(pl.Series(allowed, dtype=column.dtype).implode(), nulls_equal=True)
        )
    return frame


def flat_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """With no list or map, as CSV needs it. Each key of `rewards` gets a column."""
    keys = frame["rewards"].map.keys().explode().drop_nulls().unique().sort()
    if len(keys) <= _MOST_REWARD_COLUMNS:
        figures = {f"rewards.{key}": pl.col("rewards").map.get(pl.lit(key)) for key in keys}
        frame = frame.with_columns(**figures).drop("rewards")
    as_json = (
        pl.Series(name, [None if it is None else json.dumps(it) for it in frame[name]], pl.String)
        for name in ("rewards", "limits")
        if name in frame.columns
    )
    return frame.with_columns(*as_json, pl.col("flags", "dropped", "evidence").list.join(" "))


def _as_indexed(archive: Archive, plan: Plan) -> pl.DataFrame:
    seal = archive.sealed_as(plan.name)
    if seal and (saved := columns.saved_frame(archive.store, plan, seal)) is not None:
        return saved

    def completed(snapshot: Snapshot) -> pl.DataFrame:
        frame, has_reward = columns.parse_lines(snapshot.lines), pl.col("reward").is_not_null()
        if not snapshot.sealed:
            unindexed = archive.unindexed(plan, set(frame.filter(has_reward)["trial"]))
            frame = pl.concat([frame, columns.nested_frame(unindexed)])
            ranked = frame.sort(has_reward, "attempts", maintain_order=True)
            frame = ranked.unique("trial", keep="last")
        return columns.whole_frame(plan, frame)

    return Index(archive.store, plan.name).read(completed)
