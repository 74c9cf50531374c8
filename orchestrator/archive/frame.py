"""A sweep's results as a polars frame, read from the index with no Python for each trial."""

from collections.abc import Iterable

import polars as pl

from orchestrator.archive.index import Index, Row
from orchestrator.archive.sweeps import Archive
from orchestrator.spec.plan import Plan
from orchestrator.spec.result import Result, Seconds

_FIGURES = pl.Map(pl.String, pl.Float64)
_COUNTS = ("calls", "input_tokens", "cached_input_tokens", "output_tokens")
_PROVENANCE = (
    "harness_version", "model", "judge", "task_digest", "bundle_digest", "image", "image_digest",
    "network", "worker", "sweepyard_version",
)  # fmt: skip
_RESULT = pl.Schema(
    {
        **dict.fromkeys(("sweep", "trial", "harness", "model", "taskset", "task"), pl.String()),
        "repeat": pl.Int64(),
        "mock": pl.Boolean(),
        "outcome": pl.String(),
        "reward": pl.Float64(),
        "rewards": _FIGURES,
        "attempts": pl.Int64(),
        **dict.fromkeys(("attempt", "started_at", "error"), pl.String()),
        "flags": pl.List(pl.String),
        "usage": pl.Struct({**dict.fromkeys(_COUNTS, pl.Int64), "cost_usd": pl.Float64}),
        "spent_usd": pl.Float64(),
        "seconds": pl.Struct(dict.fromkeys(Seconds.model_fields, pl.Float64)),
        "provenance": pl.Struct({**dict.fromkeys(_PROVENANCE, pl.String), "limits": _FIGURES}),
    }
)


def sweep_frame(archive: Archive, plan: Plan, *, indexed_only: bool = False) -> pl.DataFrame:
    """`frame_of` every trial, in the plan's order.

    `indexed_only` never reads a trial's own files, and so lags a running sweep by some seconds.
    """
    snapshot = Index(archive.store, plan.name).read()
    frame = _parse(snapshot.lines)
    if not snapshot.sealed:
        if not indexed_only:
            scored = frame.filter(pl.col("reward").is_not_null())["trial"]
            frame = pl.concat([frame, _of(archive.unindexed(plan, set(scored)))])
        ranked = frame.sort(pl.col("reward").is_not_null(), "attempts")
        frame = ranked.unique("trial", keep="last")
    trials = _trials(plan)
    identity = ["taskset", "task", "harness", "model", "repeat"]
    unstarted = trials.join(frame, identity, how="anti", nulls_equal=True)["number"]
    frame = pl.concat([frame, _pending(plan, unstarted)])
    ordered = frame.join(trials, identity, nulls_equal=True, maintain_order="right")
    return _flat(ordered.drop("number"))


def frame_of(results: Iterable[Result]) -> pl.DataFrame:
    """A Result's fields as columns, with its task's `category` and `difficulty` where known.

    `usage` and `provenance` are spread out, the latter's `model` as `provider_model`, and so is
    `seconds`, as `queue_seconds` and so on. `rewards` and `limits` are maps.
    """
    unknown = pl.lit(None, pl.String)
    return _flat(_of(results).with_columns(category=unknown, difficulty=unknown))


def _parse(lines: bytes) -> pl.DataFrame:
    return pl.read_ndjson(lines, schema=_RESULT) if lines else pl.DataFrame(schema=_RESULT)


def _of(results: Iterable[Result]) -> pl.DataFrame:
    return _parse(b"\n".join(Row.of(result).json for result in results))


def _pending(plan: Plan, numbers: pl.Series) -> pl.DataFrame:
    return _of(Result.of(plan.name, plan.trial(number)) for number in numbers)


def _trials(plan: Plan) -> pl.DataFrame:
    """In the order of `Plan.trial`."""
    tasks = pl.DataFrame(
        [(task.taskset, task.name, task.category, task.difficulty) for task in plan.tasks],
        dict.fromkeys(("taskset", "task", "category", "difficulty"), pl.String),
        orient="row",
    )
    cells = pl.DataFrame(
        [(cell.harness.label, cell.model_label) for cell in plan.cells],
        dict.fromkeys(("harness", "model"), pl.String),
        orient="row",
    )
    trials = pl.select(repeat=pl.int_range(1, plan.repeats + 1))
    for faster in (tasks, cells):
        trials = trials.join(faster, how="cross", maintain_order="left_right")
    return trials.with_row_index("number")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    provenance = ["provider_model" if name == "model" else name for name in _PROVENANCE]
    return frame.with_columns(
        pl.col("started_at").str.to_datetime("%+", time_unit="us", time_zone="UTC"),
        pl.col("seconds").name.suffix_fields("_seconds"),
        pl.col("provenance").struct.rename_fields([*provenance, "limits"]),
    ).unnest("usage", "seconds", "provenance")
