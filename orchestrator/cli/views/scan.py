"""A scan on a terminal: what it would read, and what it found."""

from collections import Counter
from collections.abc import Collection, Iterator

import click

from sweepyard.orchestrator.archive.annotations import Annotations
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.views.closing import stopped_advice, unscored_notes
from sweepyard.orchestrator.cli.views.plan_summary import headline
from sweepyard.orchestrator.cli.views.tables import print_json, print_table
from sweepyard.orchestrator.scheduler.status import SweepStatus
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.units import total
from sweepyard.orchestrator.wording import causes, counted, dollars

_VALUES_SHOWN = 8


def print_scan_plan(archive: Archive, plan: Plan, *, as_json: bool) -> None:
    assert plan.origin
    unread = plan.size - sum(row.scored for row in archive.rows(plan).values())
    if as_json:
        print_json({"scan": plan.name, "unread": unread, "questions": plan.origin.questions})
        return
    asked = (f"{it.key}, of {it.about} trials: {it.text}" for it in plan.origin.questions)
    last = f"{counted(unread, 'transcript')} would be read. Nothing was started."
    click.echo(printable("\n".join((headline(plan), *asked, last))))


def print_answers(archive: Archive, plan: Plan, *, as_json: bool) -> None:
    """All that the sweep has for the scan's questions, whichever scan asked them."""
    assert plan.origin
    sweep, every = plan.origin.sweep, Annotations(archive.store, plan.origin.sweep).read()
    answers = {it.key: every.get(it.key, []) for it in plan.origin.questions}
    if as_json:
        print_json(answers)
        return
    counts = {key: Counter(str(it.value) for it in found) for key, found in answers.items()}
    rows = (
        (key, its.total(), causes(dict(its.most_common(_VALUES_SHOWN))) if its else None)
        for key, its in counts.items()
    )
    print_table(("Annotation", ">Trials", "Model-labelled answers"), rows)
    click.echo(f"\nFor each entry's answers: sweepyard report {sweep}")
    click.echo(f"To list trials by an answer: sweepyard results {sweep} --where KEY=VALUE")


def print_reading(plan: Plan, started: Collection[Result], status: SweepStatus) -> None:
    click.echo(printable("\n".join(_notes(plan, started, status))) + "\n")


def _notes(plan: Plan, started: Collection[Result], status: SweepStatus) -> Iterator[str]:
    read = [result for result in started if result.reward is not None]
    spent = dollars(total(result.spent_usd for result in started))
    yield f"Read {len(read):,} of {counted(plan.size, 'transcript')}. Spent: {spent}."
    unanswered = Counter(note for it in read if it.reward != 1 for note in it.evidence)
    yield from (
        f"In {counted(count, 'transcript')}: {note}" for note, count in unanswered.most_common()
    )
    yield from unscored_notes(started, plan.size - len(started), "Not read")
    if status.state != "done":
        yield from stopped_advice(plan, status)
    elif len(read) < plan.size:
        yield f"To try those again: sweepyard retry {plan.name}"
