"""A fleet's status as lines of text, for `status` and the live display."""

from collections.abc import Iterator
from itertools import islice

from sweepyard.orchestrator.cli.views.tables import table_lines
from sweepyard.orchestrator.scheduler.status import FleetStatus, SweepStatus, WorkerStatus
from sweepyard.orchestrator.spec.build import Build
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.wording import causes, counted, dollars, duration, listed

_BAR = 24
_BUILDS_SHOWN = _WAITS_SHOWN = 3
_LONG_SETUP_SECONDS = 15


def fleet_lines(status: FleetStatus, rows: int) -> Iterator[str]:
    """Shows at most `rows` workers, and as many trials."""
    if not status.sweeps and not status.workers:
        yield "Nothing is running. `sweepyard list` shows the archive's sweeps."
    for sweep in status.sweeps:
        yield f"{sweep.name} ({sweep.state}): {progress(sweep)}"
        yield from (
            f"  {line}" for line in (*_queues(sweep), *_question(sweep), *_troubles(sweep, status))
        )
    for model, cap in status.throttled.items():
        yield printable(f"Rate limits hold {model} to {cap} trials at once.")
    workers: list[list[object]] = [
        [each.name, each.health, each.busy, each.slots, " ".join(each.providers), each.problem]
        for each in status.workers
    ]
    yield from _table(["Worker", "Health", ">Busy", ">Slots", "Keys", "Problem"], workers, rows)
    yield from _running(status, rows)


def sweep_lines(status: FleetStatus, rows: int) -> Iterator[str]:
    """For a status of one sweep."""
    sweep = status.sweeps[0]
    filled = _BAR * (sweep.done + sweep.skipped) // sweep.total
    yield f"[{'#' * filled:.<{_BAR}}] {progress(sweep)}"
    yield from islice(_question(sweep), 1)
    yield from _troubles(sweep, status)
    yield from _running(status, rows)


def progress(sweep: SweepStatus) -> str:
    budget = f" of {dollars(sweep.budget_usd)}" if sweep.budget_usd else ""
    parts = [
        f"{sweep.done:,}/{sweep.total:,} done",
        sweep.unscored and f"{sweep.unscored:,} with no reward",
        sweep.skipped and f"{sweep.skipped:,} skipped",
        sweep.running and f"{sweep.running:,} running",
        sweep.queued and f"{sweep.queued:,} queued",
        (sweep.spent_usd or budget) and f"{dollars(sweep.spent_usd)}{budget} spent",
        sweep.seconds_left and f"{sweep.trials_per_minute:,.1f}/min",
        sweep.seconds_left
        and f"{'at most ' if sweep.decision else ''}{duration(sweep.seconds_left)} left",
    ]
    return ", ".join(str(part) for part in parts if part)


def _question(sweep: SweepStatus) -> Iterator[str]:
    """The first line is enough for the live display."""
    if not (decision := sweep.decision):
        return
    yield printable(" ".join(filter(None, (_standing(decision), decision.note))))
    for each in decision.dropped:
        after = counted(each.after_trials, "trial")
        yield printable(
            f"Dropped {each.label} after {after}, {each.at.astimezone():%Y-%m-%d %H:%M}"
        )
    if sweep.skipped:
        worth = f", about {dollars(decision.skipped_usd)}" if decision.skipped_usd else ""
        yield f"Saved: {counted(sweep.skipped, 'trial')}{worth}"


def _standing(decision: Decision) -> str:
    if decision.best:
        return f"Best, to within {decision.margin:g}: {decision.best.label}."
    if decision.verdict:
        return f"Verdict against {decision.against}: {decision.verdict.replace('_', ' ')}."
    if decision.until == "verdict":
        return f"No early verdict against {decision.against}."
    return f"Still in: {listed([each.label for each in decision.playing], most=12)}."


def _troubles(sweep: SweepStatus, status: FleetStatus) -> Iterator[str]:
    # A worker that was counted as lost may have come back.
    if failures := {cause: count for cause, count in sweep.errors.items() if count > 0}:
        yield printable(f"Failed attempts: {causes(failures)}")
    yield from holdups(sweep, status)


def holdups(sweep: SweepStatus, status: FleetStatus, *, last_lines: bool = True) -> Iterator[str]:
    if sweep.reason:
        yield printable(f"{sweep.state.capitalize()}: {sweep.reason}")
    if sweep.state != "running":
        return
    if all(worker.health == "silent" for worker in status.workers):
        yield "No worker is alive: the sweep is queued until `sweepyard worker` starts one."
        return
    if sweep.blocked:
        yield printable(f"Waiting: {sweep.blocked}")
    waits = [f"{each.name}: {wait}" for each in _preparing(sweep, status) for wait in each.waiting]
    yield from map(printable, waits[:_WAITS_SHOWN])
    if builds := builds_of(sweep, status):
        for build in builds:
            yield printable(build.heading)
            if last_lines and build.last_line:
                yield printable(f"  {build.last_line}")
            yield f"  Its whole log: {build.log_command}"
    elif not waits and any(
        (each.sweep, each.phase) == (sweep.name, "setup") and each.age_seconds > _LONG_SETUP_SECONDS
        for each in status.running
    ):
        yield "Still setting up: fetching an image or a harness, or starting the task's services."


def builds_of(sweep: SweepStatus, status: FleetStatus) -> list[Build]:
    """The first few of those that its trials may be waiting for."""
    builds = (build for each in _preparing(sweep, status) for build in each.builds)
    return list(islice(builds, _BUILDS_SHOWN))


def _preparing(sweep: SweepStatus, status: FleetStatus) -> list[WorkerStatus]:
    """The workers where its trials are being set up or graded."""
    waiting = (each for each in status.running if each.phase in ("setup", "grade"))
    workers = {each.worker for each in waiting if each.sweep == sweep.name}
    return [each for each in status.workers if each.name in workers]


def _queues(sweep: SweepStatus) -> Iterator[str]:
    if depths := [
        f"{count:,} {model}" for model, count in sweep.queued_by_model.items() if count > 0
    ]:
        yield printable(f"Queued by model: {', '.join(depths)}")


def _running(status: FleetStatus, rows: int) -> Iterator[str]:
    headers = ["Trial", "Phase", ">Age", ">Spent", "Sweep", "Worker"]
    trials: list[list[object]] = [
        [t.trial, t.phase, duration(t.age_seconds), dollars(t.spent_usd), t.sweep, t.worker]
        for t in status.running
    ]
    return _table(headers, trials, rows)


def _table(headers: list[str], rows: list[list[object]], limit: int) -> Iterator[str]:
    if rows:
        yield ""
        yield from table_lines(headers, rows[:limit])
    if rows[limit:]:
        yield f"and {len(rows) - limit:,} more"
