"""A sweep's trials: as a list, and as a grid of tasks against harnesses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from sweepyard.orchestrator.analysis.differences import mocks_in
from sweepyard.orchestrator.analysis.task_scores import REWARD, TASK, with_score
from sweepyard.orchestrator.analysis.unscored import remedy
from sweepyard.orchestrator.archive.frame import ANNOTATED, LABELLED_BY, annotation_keys, rows_where
from sweepyard.orchestrator.archive.where import Where
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.plan import FULL_MARKS
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.page import Field, Form, Page, Record, Section, Table, Value
from sweepyard.orchestrator.web.pages import explanations, fleet, navigation, values
from sweepyard.orchestrator.web.pages.navigation import EXACT_FILTERS, FILTERS
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import counted, entry_label, shortened

LIST_QUERY = (*FILTERS, "sort", "by", "metric", "pool")
NO_REWARD = pl.col("outcome").is_in(list(explanations.NO_REWARD))
"""Trials that ended with none, unlike those that are pending or skipped."""

ENDING_FILTERS = ("result", "outcome", "where")

_ROWS = 100
_MOST_VALUES = 20
_GAP = " ... "
_GRID_CELLS = 2000
_RESULTS = {
    "passed": pl.col("reward") >= FULL_MARKS,
    "failed": pl.col("reward") < FULL_MARKS,
    "no reward": NO_REWARD,
    "flagged": pl.col("flags").list.len() > 0,
    "reused": pl.col("reused_from").is_not_null(),
}
_SORTS = {
    **{
        name: pl.col(name)
        for name in ("harness", "model", "outcome", "reward", "calls", "cost_usd")
    },
    "trial": pl.col("task_order"),
    "result": pl.col("reward"),
    "tokens": pl.col("input_tokens") + pl.col("output_tokens"),
    "time": pl.col("running_seconds"),
    "flags": pl.col("flags").list.len(),
    "reason": pl.col("error"),
}


def listing(site: Site, here: Address, sweep: Sweep) -> Page:
    everything = fleet.trials_now(site, sweep)
    trials = as_listed(everything, here)
    shown, neighbours = navigation.paged(here, len(trials), _ROWS)
    unscored = trials.filter(NO_REWARD)["outcome"]
    rows = [
        {
            **trial_row(it, here),
            **({"reason": _reason(site, it)} if len(unscored) else {}),
            **dict(_annotations(site, here, sweep, it)),
        }
        for it in trials[shown].to_dicts()
    ]
    note = ""
    if command := remedy(sweep.name, unscored.unique()):
        note = f"Trials with no reward are left out of the means. To run them again: `{command}`"
    if any(LABELLED_BY + key in trials.columns for key in Where(here.all("where")).annotations):
        note = f"This list is filtered by model-labelled answers. {note}".strip()
    section = Section("trials", Table(rows, "No trial matches.", paged=True), "", note)
    page = sweep_page(here, sweep, everything, counted(len(trials), "trial"), [section])
    return replace(page, **neighbours)


def grid(site: Site, here: Address, sweep: Sweep) -> Page:
    everything = with_score(fleet.trials_now(site, sweep), metric := here.get("metric", REWARD))
    # A filter on how trials ended picks tasks. Leaving the other trials out would bend the means.
    trials = filtered(everything, without_endings(here))
    cells = trials.group_by("harness", "model").agg(pl.mean("score"))
    cells = cells.sort(
        "score", "harness", "model", descending=[True, False, False], nulls_last=True
    )
    entries = {entry_label(harness, model): (harness, model) for harness, model, _ in cells.rows()}
    tasks = _sorted_tasks(here, filtered(trials, here), trials, entries)
    size = max(10, _GRID_CELLS // max(10, len(entries)))
    shown, neighbours = navigation.paged(here, len(tasks), size)

    table: dict[tuple[str, str], dict[str, Value | None]] = {}
    of_several_sets = tasks["taskset"].n_unique() > 1
    for taskset, task in tasks[shown].iter_rows():
        name = values.task(taskset, task)
        name = name._replace(text=f"{taskset} / {task}") if of_several_sets else name
        table[taskset, task] = {"task": name, **dict.fromkeys(entries)}
    scores = (
        trials.join(tasks[shown], TASK, how="semi")
        .sort("score", "repeat", nulls_last=True)
        .group_by(*TASK, "harness", "model")
        .agg(pl.mean("score"), pl.first("trial", "outcome"))
    )
    for taskset, task, harness, model, mean, worst, outcome in scores.iter_rows():
        cell = values.heat(mean, addresses.trial(sweep.name, worst), outcome)
        table[taskset, task][entry_label(harness, model)] = cell
    note = f"Mean {metric} over all of a task's repeats. A cell opens its lowest trial."
    matrix = Table(list(table.values()), "No trial matches.", matrix=True, paged=True)
    sections = [Section("grid", matrix, "", note)]
    page = sweep_page(here, sweep, everything, counted(len(tasks), "task"), sections)
    return replace(page, form=Form(filter_fields(everything, several=True)), **neighbours)


def as_listed(trials: pl.DataFrame, here: Address) -> pl.DataFrame:
    """Takes a sweep's trials `in_order`."""
    trials = filtered(trials, here)
    if sort := navigation.sort_of(here, _SORTS):
        return trials.sort(
            _SORTS[sort[0]], descending=sort[1], nulls_last=True, maintain_order=True
        )
    return trials


def without_endings(here: Address) -> Address:
    """Less the filters on how trials went, which would bend a mean or a share."""
    return here.where(**dict.fromkeys(ENDING_FILTERS))


def filtered(trials: pl.DataFrame, here: Address) -> pl.DataFrame:
    tests = [pl.col(name).is_in(here.all(name)) for name in EXACT_FILTERS if here.get(name)]
    if task := here.get("task").strip().lower():
        tests.append(pl.col("task").str.to_lowercase().str.contains(task, literal=True))
    if result := here.get("result"):
        if result not in _RESULTS:
            raise BadInput(f"`result` must be one of: {', '.join(_RESULTS)}.")
        tests.append(_RESULTS[result])
    return rows_where(trials.filter(*tests) if tests else trials, here.all("where"))


def filter_fields(trials: pl.DataFrame, *, several: bool = False) -> list[Field]:
    options = {name: trials[name].unique().drop_nulls().sort().to_list() for name in EXACT_FILTERS}
    return [
        Field("task", hint="Part of its name"),
        *(
            Field(name, found, several=several and name in ("harness", "model"))
            for name, found in options.items()
            if len(found) > 1
        ),
        Field("result", list(_RESULTS)),
        *([Field("where", conditions)] if (conditions := _conditions(trials)) else []),
    ]


def _conditions(trials: pl.DataFrame) -> dict[str, list[str]]:
    """For each annotation that has few values."""
    found = {
        key: trials[ANNOTATED + key].drop_nulls().unique().sort() for key in annotation_keys(trials)
    }
    return {
        key: [f"{key}{sign}{value}" for sign in ("=", "!=") for value in its]
        for key, its in found.items()
        if 0 < len(its) <= _MOST_VALUES
    }


def _annotations(
    site: Site, here: Address, sweep: Sweep, trial: dict[str, Any]
) -> Iterator[tuple[str, Value | None]]:
    """Those that the list is filtered by. A reason may quote the tests or the solution."""
    for key in Where(here.all("where")).annotations:
        shown = None
        if found := sweep.annotation(key, trial["trial"], trial["attempt"]):
            shown = values.annotation(found.value)
            if found.reason and site.live:
                text = f"{shown.text}: {shortened(found.reason, 160, _GAP)}"
                shown = shown._replace(text=text, look="long")
        yield f"annotation_{key}", shown


def trial_row(trial: dict[str, Any], here: Address = addresses.HOME) -> Record:
    """The trial's page keeps the filters of the list at `here`."""
    address = addresses.trial(trial["sweep"], trial["trial"]).coming_from(here, LIST_QUERY)
    outcome, used = (
        values.outcome(trial["outcome"]),
        (trial["input_tokens"], trial["output_tokens"]),
    )
    row = {
        "trial": Value(trial["trial"], f"{trial['task']} #{trial['repeat']}", address),
        "harness": trial["harness"],
        "model": values.model(trial["model"], trial["mock"]),
        "result": values.result(trial["reward"]),
        "outcome": outcome._replace(text=outcome.text + ", reused" * bool(trial["reused_from"])),
        "reward": values.score(trial["reward"]),
        "calls": Value(trial["calls"], f"{trial['calls']:,}", look="number"),
        "tokens": values.tokens(None if None in used else sum(used)),
        "cost_usd": values.dollars(trial["cost_usd"]),
        "time": values.duration(trial["running_seconds"]),
        "flags": Value(trial["flags"], ", ".join(trial["flags"]), look="quiet"),
    }
    if not trial["attempts"]:  # Nothing is recorded yet, which is not the same as none.
        row |= {key: row[key]._replace(text="-") for key in ("calls", "tokens", "cost_usd", "time")}
    return row


def sweep_page(
    here: Address, sweep: Sweep, trials: pl.DataFrame, count: str, sections: list[Section]
) -> Page:
    """A tab of a sweep that takes the filters."""
    named = (key for key in FILTERS if here.get(key) and key != "where")
    filters = ", ".join(
        [*(f"{key} {' or '.join(here.all(key))}" for key in named), *here.all("where")]
    )
    return Page(
        sweep.name,
        sections,
        summary=f"{count} with {filters}" if filters else count,
        trail=[navigation.SWEEPS],
        tabs=navigation.sweep_tabs(here, sweep.name),
        warnings=mocks_in(sweep.trials),
        form=Form(filter_fields(trials)),
        changing=sweep.changing,
    )


def _sorted_tasks(
    here: Address,
    picked: pl.DataFrame,
    trials: pl.DataFrame,
    entries: dict[str, tuple[str, str | None]],
) -> pl.DataFrame:
    tasks = picked.select(TASK).unique(maintain_order=True)
    if not (sort := navigation.sort_of(here, ["task", *entries])):
        return tasks
    if sort[0] == "task":
        return tasks.reverse() if sort[1] else tasks
    harness, model = entries[sort[0]]
    its = trials.filter(pl.col("model").eq_missing(model), harness=harness)
    means = tasks.join(
        its.group_by(TASK).agg(pl.mean("score")), TASK, "left", maintain_order="left"
    )
    return means.sort("score", descending=sort[1], nulls_last=True, maintain_order=True).select(
        TASK
    )


def _reason(site: Site, trial: dict[str, Any]) -> Value | None:
    """An error may quote the tests, so a published site has only what the outcome means."""
    if not (meaning := explanations.NO_REWARD.get(trial["outcome"])):
        return None
    error = (trial["error"] or "").strip().partition("\n")[0] if site.live else ""
    return values.sentence(shortened(error, 120, _GAP) or meaning)
