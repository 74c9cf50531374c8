"""Starts a sweep, follows it to its end, and exits with the status that scripts rely on."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from sweepyard.orchestrator.analysis.exit_status import Check, check_sweep
from sweepyard.orchestrator.cli.views.closing import print_closing
from sweepyard.orchestrator.cli.views.display import sweep_display, working
from sweepyard.orchestrator.cli.views.plan_summary import headline
from sweepyard.orchestrator.cli.views.scan import print_answers, print_reading
from sweepyard.orchestrator.cli.views.status import holdups
from sweepyard.orchestrator.cli.views.tables import print_json
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.client import Fleet
from sweepyard.orchestrator.scheduler.status import SweepStatus
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.wording import counted

INTERRUPTED = 130


def start_and_follow(
    fleet: Fleet, plan: Plan, start: Callable[[], SweepStatus], *, detach: bool, as_json: bool
) -> NoReturn:
    """Ctrl-C cancels the sweep, and waits until its trials have stopped."""
    with _starting(plan, start) as interrupted:
        if detach and not interrupted.is_set():
            _detach(fleet, plan.name, as_json=as_json)
        status = _watch(fleet, plan.name, interrupted)
    _close(fleet, status, as_json=as_json, interrupted=interrupted.is_set())


def run_to_end(fleet: Fleet, plan: Plan) -> list[Result]:
    """For commands that judge the results themselves. Exits only after Ctrl-C."""
    with _starting(plan, lambda: fleet.submit(plan)) as interrupted:
        _watch(fleet, plan.name, interrupted)
    if interrupted.is_set():
        sys.exit(INTERRUPTED)
    return fleet.archive.results(plan)


def follow(fleet: Fleet, name: str, *, as_json: bool) -> NoReturn:
    """Ctrl-C leaves the sweep running."""
    _close(fleet, _watch(fleet, name, threading.Event()), as_json=as_json, interrupted=False)


def _detach(fleet: Fleet, name: str, *, as_json: bool) -> NoReturn:
    status = fleet.status(name)
    for line in (*holdups(status.sweeps[0], status), f"To follow it: sweepyard wait {name}"):
        click.echo(line, err=True)
    if as_json:
        print_json({"sweep": name, "trials": status.sweeps[0].total})
    else:
        click.echo(name)
    sys.exit(0)


def _watch(fleet: Fleet, name: str, interrupted: threading.Event) -> SweepStatus:
    cancelled = False
    with sweep_display() as show:
        for status in fleet.watch(name):
            if interrupted.is_set() and not cancelled:
                cancelled = True
                fleet.cancel(name)
                print("Stopping its trials. Ctrl-C again leaves without waiting.", file=sys.stderr)
            show(status)
    return status.sweeps[0]


def _close(fleet: Fleet, status: SweepStatus, *, as_json: bool, interrupted: bool) -> NoReturn:
    archive = fleet.archive
    plan, decision = archive.plan(status.name), archive.decision(status.name)
    if plan.origin and plan.origin.kind == "scan":
        results = list(archive.started(plan).values())
        if not as_json:
            print_reading(plan, results, status)
        print_answers(archive, plan, as_json=as_json)
    elif as_json:
        results = archive.results(plan)
        print_json(results)
    else:
        results = list(archive.started(plan).values())
        print_closing(plan, results, status, decision)
    if interrupted:
        sys.exit(INTERRUPTED)
    if status.is_refused:
        raise BadInput(status.reason)
    if status.state != "done":
        sys.exit(1)
    check = check_sweep(archive, plan, results, decision)
    _print_check(plan, check, as_json=as_json)
    sys.exit(check.exit_status)


def _print_check(plan: Plan, check: Check, *, as_json: bool) -> None:
    """With --json, stdout holds the results and nothing else."""
    if check.comparison and as_json:
        click.echo(printable(check.comparison.summary), err=True)
    elif check.comparison:
        from sweepyard.orchestrator.cli.views.regression import print_regression

        click.echo()
        print_regression(check.comparison)
    for taskset, entry, mean in check.below:
        line = f"{entry} has a mean of {mean:.4g} on {taskset}, below {plan.gate.fail_under:g}."
        click.echo(printable(f"Failed: {line}"), err=as_json)


@contextmanager
def _starting(plan: Plan, start: Callable[[], SweepStatus]) -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event: an exception could leave a sweep running unwatched."""
    interrupted = threading.Event()

    def hold(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, hold)
    try:
        with working("Starting"):
            status = start()
        click.echo(headline(plan), err=True)
        if kept := status.done - status.done_since_opening:
            how = f"Reused from {plan.reuse}, or kept" if plan.reuse else "Kept from earlier"
            click.echo(f"{how}, and not run again: {counted(kept, 'trial')}.", err=True)
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
