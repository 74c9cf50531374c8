"""What is happening now: queues, workers and running trials."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.call_log import calls_so_far
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.scheduler.status import FleetStatus, SweepStatus
from sweepyard.orchestrator.spec.call import Call, Usage
from sweepyard.orchestrator.spec.names import SCAN_NAME
from sweepyard.orchestrator.transcripts.conversation import in_order, threads_of
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.page import Block, Facts, Page, Record, Section, Table, Text, Value
from sweepyard.orchestrator.web.pages import values
from sweepyard.orchestrator.web.pages.archived_trial import LOG_TAIL, ArchivedTrial
from sweepyard.orchestrator.web.pages.conversation import turns
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import counted

_RUNNING_SHOWN = 100
_LATEST_CALLS = 50


def overview(site: Site) -> Page:
    try:
        with connect(site.settings) as fleet:
            status = fleet.status()
    except BadInput as error:
        return Page("Fleet", [], warnings=[str(error)], changing=True)
    alive = [worker for worker in status.workers if worker.health != "silent"]
    slots = values.progress(len(status.running), sum(worker.slots for worker in alive))
    rate = sum(each.trials_per_minute for each in status.sweeps if each.state == "running")
    totals: Record = {
        "workers": len(alive),
        "busy_slots": slots._replace(bar=None),
        "queued": sum(each.queued for each in status.sweeps),
        "trials_a_minute": round(rate),
    }
    queues: list[Record] = [
        {"sweep": each.name, "model": model, "queued": count, "cap": status.throttled.get(model)}
        for each in status.sweeps
        for model, count in each.queued_by_model.items()
        if count
    ]
    workers: list[Record] = [
        {
            "worker": each.name,
            "health": values.badge(each.health, "good" if each.health == "ok" else "warn"),
            "busy": values.progress(each.busy, each.slots),
            "problem": values.sentence(each.problem),
        }
        for each in status.workers
    ]
    sections = [
        Section("totals", Facts(totals, prominent=True), title=""),
        Section("sweeps", Table(list(map(_sweep_row, status.sweeps)), "No sweep is running.")),
        Section("queues", Table(queues, "Nothing is queued."), half=True),
        Section("workers", Table(workers, "No worker is alive."), half=True),
        _running(status),
    ]
    return Page("Fleet", sections, warnings=list(_troubles(status)), changing=True)


def status_now(site: Site, *sweeps: Sweep) -> FleetStatus | str:
    """Empty if none of these can be running. A string says why the fleet is out of reach."""
    if not (site.live and any(sweep.changing for sweep in sweeps)):
        return FleetStatus()
    try:
        with connect(site.settings) as fleet:
            return fleet.status()
    except BadInput as error:
        return str(error)


def state_of(sweep: Sweep, status: FleetStatus | str) -> str:
    """The archive knows only that a sweep is unfinished. The fleet knows whether it runs."""
    open_sweeps = () if isinstance(status, str) else status.sweeps
    runs = any((each.name, each.state) == (sweep.name, "running") for each in open_sweeps)
    return "running" if runs and sweep.status == "unfinished" else sweep.status


def spent_on(sweep: Sweep, status: FleetStatus | str) -> float | None:
    """The fleet has also counted what running trials have spent."""
    if (recorded := sweep.trials["spent_usd"]).has_nulls():
        return None
    open_sweeps = () if isinstance(status, str) else status.sweeps
    return max(
        [float(recorded.sum()), *(it.spent_usd for it in open_sweeps if it.name == sweep.name)]
    )


def trials_now(site: Site, sweep: Sweep) -> pl.DataFrame:
    """`sweep.in_order`, with `running` for the outcome of those that are."""
    status = status_now(site, sweep)
    running = () if isinstance(status, str) else status.running
    if not (ids := [each.trial for each in running if each.sweep == sweep.name]):
        return sweep.in_order
    runs = pl.col("trial").is_in(ids) & pl.col("reward").is_null()
    outcome = pl.when(runs).then(pl.lit(values.RUNNING)).otherwise("outcome")
    return sweep.in_order.with_columns(outcome=outcome)


def running_in(site: Site, sweep: Sweep, status: FleetStatus | str) -> Iterator[Section]:
    if not (site.live and sweep.changing):
        return
    if isinstance(status, str):
        yield Section("fleet", Text(status))
        return
    rows = [_sweep_row(each) for each in status.sweeps if each.name == sweep.name]
    yield Section("fleet", Table(rows, "No worker in reach is running this sweep."))
    if running := tuple(each for each in status.running if each.sweep == sweep.name):
        yield _running(FleetStatus(running=running), shown=5)


class Live(NamedTuple):
    """What a running attempt has done so far."""

    phase: str
    seconds: float
    calls: list[Call]
    log: str

    @property
    def figures(self) -> dict[str, object]:
        """In place of those in the trial's row."""
        usage = sum((call.usage for call in self.calls if call.role == "agent"), Usage())
        return dict(usage) | {
            "outcome": values.RUNNING,
            "running_seconds": self.seconds,
            "attempts": 1,
        }

    def section(self) -> Section:
        latest = in_order(threads_of(self.calls))[-_LATEST_CALLS:]
        blocks: list[Block] = [*turns((exchange for _, exchange in latest), lambda _: None)]
        blocks.append(Text(self.log, layout.HARNESS_LOG, language=""))
        return Section("running", blocks, "Running now", f"In its {self.phase} phase.")


def live_attempt(site: Site, it: ArchivedTrial) -> Live | str | None:
    """None if the trial is not running. A string says why the fleet is out of reach."""
    if not (site.live and it.sweep.changing and it.row["reward"] is None):
        return None
    try:
        with connect(site.settings) as fleet:
            if not (tail := fleet.tail(it.sweep.name, it.trial.id)):
                return None
            ages = {each.attempt: each.age_seconds for each in fleet.status().running}
    except BadInput as error:
        return str(error)
    log = tail.files[layout.HARNESS_LOG][-LOG_TAIL:].decode(errors="replace")
    return Live(tail.phase, ages.get(tail.attempt, 0), calls_so_far(tail.files[layout.CALLS]), log)


def _sweep(name: str) -> Value:
    """A scan has no pages of its own, and leads to its answers."""
    if scan := SCAN_NAME.fullmatch(name):
        return values.link(name, addresses.sweep(scan["sweep"]).below("annotations"))
    return values.sweep(name)


def _sweep_row(sweep: SweepStatus) -> Record:
    return {
        "sweep": _sweep(sweep.name),
        "state": values.status(sweep.state),
        "done": values.progress(sweep.done, sweep.total - sweep.skipped),
        "running": sweep.running,
        "queued": sweep.queued,
        "failed_attempts": values.causes(sweep.errors),
        "spent_usd": values.dollars(sweep.spent_usd),
        "budget_usd": None if sweep.budget_usd is None else values.dollars(sweep.budget_usd),
        "time_left": values.duration(sweep.seconds_left),
    }


def _running(status: FleetStatus, shown: int = _RUNNING_SHOWN) -> Section:
    rows: list[Record] = [
        {
            "trial": each.trial
            if SCAN_NAME.fullmatch(each.sweep)
            else values.link(each.trial, addresses.trial(each.sweep, each.trial)),
            "worker": each.worker,
            "phase": values.badge(each.phase, "busy"),
            "age": values.duration(each.age_seconds),
            "spent_usd": values.dollars(each.spent_usd),
        }
        for each in status.running[:shown]
    ]
    note = f"{counted(len(status.running), 'trial')}, oldest first." if rows else ""
    return Section("running", Table(rows, "No trial is running."), note=note)


def _troubles(status: FleetStatus) -> Iterator[str]:
    for sweep in status.sweeps:
        yield from (f"{sweep.name}: {each}" for each in (sweep.reason, sweep.blocked) if each)
