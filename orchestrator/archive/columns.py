"""Results as the columns of a polars frame, made with no Python for each trial."""

import io
from collections.abc import Iterable
from contextlib import suppress

import polars as pl

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.index import Snapshot
from sweepyard.orchestrator.archive.store import Store, in_parallel
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result, Seconds

_IDENTITY = ["taskset", "task", "harness", "model", "repeat"]
_FIGURES = pl.Map(pl.String, pl.Float64)
_COUNTS = ("calls", "input_tokens", "cached_input_tokens", "output_tokens")
_PROVENANCE = (
    "harness_version", "model", "judge", "task_digest", "bundle_digest", "image", "image_digest",
    "network", "worker", "sweepyard_version", "user_model", "platform",
)  # fmt: skip
_RESULT = pl.Schema(
    {
        "format": pl.Int64(),
        **dict.fromkeys(("sweep", "trial", "harness", "model", "taskset", "task"), pl.String()),
        "repeat": pl.Int64(),
        "mock": pl.Boolean(),
        "outcome": pl.String(),
        "reward": pl.Float64(),
        "rewards": _FIGURES,
        "attempts": pl.Int64(),
        **dict.fromkeys(("attempt", "started_at", "error", "effort", "reused_from"), pl.String()),
        **dict.fromkeys(("evidence", "flags", "dropped"), pl.List(pl.String)),
        "usage": pl.Struct({**dict.fromkeys(_COUNTS, pl.Int64), "cost_usd": pl.Float64}),
        "spent_usd": pl.Float64(),
        "seconds": pl.Struct(dict.fromkeys(Seconds.model_fields, pl.Float64)),
        "provenance": pl.Struct(
            {**dict.fromkeys(_PROVENANCE, pl.String), "emulated": pl.Boolean, "limits": _FIGURES}
        ),
    }
)


def save_frame(store: Store, plan: Plan, sealed: Snapshot) -> None:
    """As Parquet, which reads over ten times as fast. It is good for as long as the seal is."""
    stale = list(store.keys(layout.frames(plan.name)))
    with suppress(ValueError):  # Readers will pass over such an index too.
        whole_frame(plan, parse_lines(sealed.lines)).write_parquet(parquet := io.BytesIO())
        store.write(_saved_key(plan, sealed.segments[0]), parquet.getvalue())
    in_parallel(store, store.delete, stale)


def frame_of(results: Iterable[Result]) -> pl.DataFrame:
    """A Result's fields as columns, with its task's `category` and `difficulty` where known.

    `usage` and `provenance` are spread out, the latter's `model` as `provider_model`, and so is
    `seconds`, as `queue_seconds` and so on. `running_seconds` leaves out the queue. `rewards` and
    `limits` are maps.
    """
    unknown = pl.lit(None, pl.String)
    return _flat(nested_frame(results).with_columns(category=unknown, difficulty=unknown))


def parse_lines(lines: bytes) -> pl.DataFrame:
    """Raises ValueError for lines that are not results."""
    try:
        frame = pl.read_ndjson(lines, schema=_RESULT) if lines else pl.DataFrame(schema=_RESULT)
        started_at = pl.col("started_at").str.to_datetime("%+", time_unit="us", time_zone="UTC")
        frame = frame.with_columns(started_at, pl.col("evidence", "dropped").fill_null([]))
    except pl.exceptions.PolarsError as error:
        raise ValueError(error) from error
    if not (frame["format"].fill_null(0) == 1).all():
        raise ValueError("A result is in another format.")
    return frame.drop("format")


def nested_frame(results: Iterable[Result]) -> pl.DataFrame:
    """As `parse_lines` gives it, with `usage`, `seconds` and `provenance` still as structs."""
    return parse_lines(b"\n".join(result.model_dump_json().encode() for result in results))


def _saved_key(plan: Plan, seal: str) -> str:
    return f"{layout.frames(plan.name)}{seal.rpartition('/')[2].partition('.')[0]}.parquet"


def saved_frame(store: Store, plan: Plan, seal: str) -> pl.DataFrame | None:
    """None too if it is damaged, or another release gave it other columns."""
    try:
        frame = pl.read_parquet(store.read(_saved_key(plan, seal)))
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return None
    return frame if frame.schema == frame_of(()).schema and _is_sound(frame, plan) else None


def whole_frame(plan: Plan, started: pl.DataFrame) -> pl.DataFrame:
    """From the nested frame of the trials that have started, the flat one of all."""
    trials = _trials(plan)
    unstarted = trials.join(started, _IDENTITY, how="anti", nulls_equal=True)
    ids = pl.Series("trial", (plan.trial(number).id for number in unstarted["number"]), pl.String)
    blank = nested_frame([Result.of(plan.name, plan.trial(0))]).drop(*_IDENTITY, "mock", "trial")
    pending = unstarted.with_columns(ids).join(blank, how="cross").select(started.columns)
    facts = trials.drop("number", "mock")
    whole = pl.concat([started, pending])
    whole = _flat(whole.join(facts, _IDENTITY, nulls_equal=True, maintain_order="right"))
    if not _is_sound(whole, plan):
        raise ValueError("These are not the plan's results.")
    return whole


def _is_sound(frame: pl.DataFrame, plan: Plan) -> bool:
    """Whether it has what reports and pages take for granted. polars checks only the types."""
    checks = (
        pl.len() == plan.size,
        pl.col("sweep") == plan.name,
        pl.col("trial").str.contains(r"^[A-Za-z0-9._-]+$"),
        pl.col("outcome").is_in([outcome.value for outcome in Outcome]),
        pl.col("mock", "attempts", "flags", "calls").is_not_null(),
    )
    return all(frame.select(pl.all_horizontal(checks).all(ignore_nulls=False)).row(0))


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
    running = pl.sum_horizontal(pl.col("seconds").struct.field("setup", "agent", "grade"))
    return frame.with_columns(
        running.round(3).alias("running_seconds"),
        pl.col("seconds").name.suffix_fields("_seconds"),
        pl.col("provenance").struct.rename_fields([*provenance, "emulated", "limits"]),
    ).unnest("usage", "seconds", "provenance")
