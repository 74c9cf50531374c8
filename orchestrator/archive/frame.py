"""A sweep's results as a polars frame, read from the index with no Python for each trial."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING

import polars as pl

from orchestrator.archive import layout
from orchestrator.archive.index import Index, Row, Snapshot
from orchestrator.archive.store import Store, in_parallel
from orchestrator.spec.plan import Plan
from orchestrator.spec.result import Result, Seconds

if TYPE_CHECKING:
    from orchestrator.archive.sweeps import Archive

_IDENTITY = ["taskset", "task", "harness", "model", "repeat"]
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


def sweep_frame(archive: "Archive", plan: Plan, *, indexed_only: bool = False) -> pl.DataFrame:
    """`frame_of` every trial, in the plan's order.

    `indexed_only` never reads a trial's own files, and so lags a running sweep by some seconds.
    """
    seal = archive.sealed_as(plan.name)
    if seal and (saved := _saved(archive.store, plan, seal)) is not None:
        return saved
    snapshot = Index(archive.store, plan.name).read()
    frame = _parse(snapshot.lines)
    if not snapshot.sealed:
        if not indexed_only:
            scored = frame.filter(pl.col("reward").is_not_null())["trial"]
            frame = pl.concat([frame, _of(archive.unindexed(plan, set(scored)))])
        ranked = frame.sort(pl.col("reward").is_not_null(), "attempts", maintain_order=True)
        frame = ranked.unique("trial", keep="last")
    return _whole(plan, frame)


def save_frame(store: Store, plan: Plan, sealed: Snapshot) -> None:
    """As Parquet, which reads over ten times as fast. It is good for as long as the seal is."""
    stale = list(store.keys(layout.frames(plan.name)))
    _whole(plan, _parse(sealed.lines)).write_parquet(parquet := io.BytesIO())
    store.write(_saved_key(plan, sealed.segments[0]), parquet.getvalue())
    in_parallel(store, store.delete, stale)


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


def _saved_key(plan: Plan, seal: str) -> str:
    return f"{layout.frames(plan.name)}{seal.rpartition('/')[2].partition('.')[0]}.parquet"


def _saved(store: Store, plan: Plan, seal: str) -> pl.DataFrame | None:
    """None too if it is damaged, or another release gave it other columns."""
    try:
        frame = pl.read_parquet(store.read(_saved_key(plan, seal)))
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return None
    return frame if frame.height == plan.size and frame.schema == frame_of(()).schema else None


def _whole(plan: Plan, started: pl.DataFrame) -> pl.DataFrame:
    trials = _trials(plan)
    unstarted = trials.join(started, _IDENTITY, how="anti", nulls_equal=True)
    ids = pl.Series("trial", (plan.trial(number).id for number in unstarted["number"]), pl.String)
    blank = _of([Result.of(plan.name, plan.trial(0))]).drop(*_IDENTITY, "mock", "trial")
    pending = unstarted.with_columns(ids).join(blank, how="cross").select(started.columns)
    facts = trials.drop("number", "mock")
    whole = pl.concat([started, pending])
    return _flat(whole.join(facts, _IDENTITY, nulls_equal=True, maintain_order="right"))


def _trials(plan: Plan) -> pl.DataFrame:
    """In the order of `Plan.trial`."""
    tasks = pl.DataFrame(
        [(task.taskset, task.name, task.category, task.difficulty) for task in plan.tasks],
        dict.fromkeys(("taskset", "task", "category", "difficulty"), pl.String),
        orient="row",
    )
    cells = pl.DataFrame(
        [
            (cell.harness.label, cell.model_label, bool(cell.model and cell.model.is_mock))
            for cell in plan.cells
        ],
        {"harness": pl.String, "model": pl.String, "mock": pl.Boolean},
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
