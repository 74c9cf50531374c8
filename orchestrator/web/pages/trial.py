"""A trial's page, and the pages of the files that it left."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sweepyard.orchestrator.analysis.differences import mocks_in
from sweepyard.orchestrator.analysis.unscored import remedy
from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import FULL_MARKS
from sweepyard.orchestrator.transcripts.causes import causes_of, failing_checks
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.addresses import Address, named
from sweepyard.orchestrator.web.pages import (
    annotations,
    attempt_details,
    changes,
    explanations,
    fleet,
    navigation,
    side_by_side,
    values,
)
from sweepyard.orchestrator.web.pages.archived_trial import CALLS_ON_A_PAGE, ArchivedTrial
from sweepyard.orchestrator.web.pages.commands import command_for_trial
from sweepyard.orchestrator.web.pages.conversation import thread_sections
from sweepyard.orchestrator.web.pages.files import LARGEST_READ, file_block
from sweepyard.orchestrator.web.pages.trial_lists import LIST_QUERY, as_listed, trial_row
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.wording import entry_label, listed

_OTHERS_SHOWN = 30
_WITHHELD = "This trial ran the task's reference solution, so its work is not published."
_NOT_ENDED = {
    values.RUNNING: "It is running now.",
    Outcome.PENDING: "It has not run yet.",
    Outcome.SKIPPED: "It was skipped, since the sweep's question was answered without it.",
}


def overview(site: Site, here: Address, sweep: str, trial_id: str) -> p.Page:
    it = ArchivedTrial.find(site, sweep, trial_id, here.get("attempt"))
    it.read_all()
    live = None if it.chosen else fleet.live_attempt(site, it)
    row = _as_shown(it) | (live.figures if isinstance(live, fleet.Live) else {})
    figures = trial_row(row)
    shown, pages = navigation.paged(here, len(it.calls), CALLS_ON_A_PAGE)
    task, variables = site.describe_task(it.trial.task.digest), site.disclosure.variables
    command = command_for_trial(it.sweep.plan, it.trial, task, with_variables=variables)
    keys = ("result", "outcome", "reward", "calls", "tokens", "cost_usd", "time")
    sections = [
        p.Section("result", p.Facts({key: figures[key] for key in keys}, prominent=True), title=""),
        *([live.section()] if isinstance(live, fleet.Live) else []),
        p.Section("evidence", _evidence(it), note="What each control showed."),
        *annotations.of_trial(it),
        *attempt_details.grading(it),
        *changes.changed_files(it),
        *attempt_details.timeline(it, it.calls[shown]),
        *thread_sections(it.threads, {call.seq for call in it.calls[shown]}, it.call_address),
        p.Section("logs", attempt_details.logs(it)),
        p.Section("provenance", attempt_details.provenance(it)),
        p.Section("command", command, "Run it again"),
        *_other_trials(it),
    ]
    neighbours = _neighbours(it, here)
    attempts = {it.row["attempt"]: "Result"} | {
        each.id: f"{number}: {each.outcome}"
        for number, each in enumerate(it.attempts, 1)
        if each.id != it.row["attempt"]
    }
    *above, trials = it.trail
    return p.Page(
        it.title,
        [section for section in sections if section.blocks],
        summary=it.label,
        trail=[*above, trials._replace(address=trials.address.coming_from(here, LIST_QUERY))],
        answer=[" ".join(_verdict(it, row))],
        warnings=[*([live] if isinstance(live, str) else []), *_warnings(it)],
        choices=navigation.choice(here, "Attempt", "attempt", attempts),
        previous=pages["previous"] or neighbours["previous"],
        next=pages["next"] or neighbours["next"],
        changing=it.sweep.changing and it.row["reward"] is None,
    )


def kept_file(
    site: Site, here: Address, sweep: str, trial_id: str, path_slug: str, *, verifier: bool
) -> p.Page:
    it = ArchivedTrial.find(site, sweep, trial_id, here.get("attempt"))
    files = it.listing.verifier if verifier else it.listing.work
    path = named("file", path_slug, (each.path for each in files))
    block = file_block(path, it.files.artifact(path, LARGEST_READ, verifier=verifier) or b"")
    sections = [p.Section("file", block, "")]
    if not verifier and (diff := changes.diffs_by_path(it.patch).get(path)):
        sections = [
            p.Section("diff", p.Text(diff, language="diff")),
            p.Section("file", block),
        ]
    summary = "As the tests wrote it in /logs/verifier" if verifier else "As the agent left it"
    return p.Page(path, sections, summary, [*it.trail, p.Link(it.title, it.address())])


def _as_shown(it: ArchivedTrial) -> dict[str, Any]:
    """The trial's row, or that of the earlier attempt that was asked for."""
    if not (it.chosen and (attempt := it.attempt)):
        return it.row
    return (
        it.row | dict(attempt) | dict(attempt.usage) | {"running_seconds": attempt.seconds.running}
    )


def _verdict(it: ArchivedTrial, row: dict[str, Any]) -> Iterator[str]:
    outcome, reward = row["outcome"], row["reward"]
    if outcome in _NOT_ENDED:
        yield _NOT_ENDED[outcome]
    elif reward is None:
        yield f"{explanations.NO_REWARD[outcome]}, so there is no reward."
        if not it.chosen:
            command = remedy(it.sweep.name, [outcome])
            yield f"The trial is left out of the means. To run it again: `{command}`"
    elif reward >= FULL_MARKS:
        yield f"Passed, with a reward of {reward:.3g}."
    else:
        yield f"{'Partly passed' if reward > 0 else 'Failed'}, with a reward of {reward:g}."
        yield from _why_it_failed(it)
    if row["reused_from"]:
        yield f"It was reused from {row['reused_from']}, which paid for it."


def _why_it_failed(it: ArchivedTrial) -> Iterator[str]:
    if it.withheld or not (attempt := it.attempt):
        return
    for cause in causes_of(attempt, it.threads, it.listing):
        yield f"It {cause.name}{f' ({cause.detail})' if cause.detail else ''}."
    checks = failing_checks(attempt, it.logs.get(layout.GRADER_LOG, ""))
    if checks and it.site.disclosure.graders:
        yield f"Failing checks: {listed(checks, 3)}."


def _evidence(it: ArchivedTrial) -> list[p.Block]:
    """It may quote the tests, whatever the outcome."""
    if not (it.attempt and it.shows_reasons and it.site.disclosure.graders):
        return []
    return [p.Text(sentence) for sentence in it.attempt.evidence]


def _warnings(it: ArchivedTrial) -> Iterator[str]:
    if attempt := it.attempt:
        if attempt.error and it.shows_reasons:
            yield attempt.error
        for flag in attempt.flags:
            meaning = explanations.FLAGS.get(flag)
            yield f"Flagged {flag}{f': {meaning}' if meaning else ''}."
    yield from mocks_in(it.sweep.trials.slice(it.trial.number, 1))
    if it.withheld:
        yield _WITHHELD
    elif not it.site.disclosure.graders:
        yield "This site leaves out graders and their output."


def _neighbours(it: ArchivedTrial, here: Address) -> navigation.Neighbours:
    """In the list that led here, with its filters and its order."""
    trials = as_listed(it.sweep.in_order, here)
    if (at := trials["trial"].index_of(it.trial.id)) is None:
        return {"previous": None, "next": None}

    def to(number: int) -> p.Link | None:
        if not 0 <= number < len(trials):
            return None
        trial, task, harness, model = trials["trial", "task", "harness", "model"].row(number)
        address = addresses.trial(it.sweep.name, trial).coming_from(here, LIST_QUERY)
        return p.Link(f"{task}, {entry_label(harness, model)}", address)

    return {"previous": to(at - 1), "next": to(at + 1)}


def _other_trials(it: ArchivedTrial) -> Iterator[p.Section]:
    task, mine = it.trial.task, (it.sweep.name, it.trial.id)
    others = it.sweep.trials.filter(
        pl.col("trial") != it.trial.id, taskset=task.taskset, task=task.name
    )
    gap = (pl.col("reward") - (it.row["reward"] or 0)).abs()
    telling = [gap > 0, *(pl.col(key).eq_missing(it.row[key]) for key in ("harness", "model")), gap]
    others = others.sort(telling, descending=True, nulls_last=True, maintain_order=True)
    rows: list[p.Record] = []
    for other in others.head(_OTHERS_SHOWN).to_dicts():
        pair = side_by_side.address_of(mine, (it.sweep.name, other["trial"]))
        compare = {"compare": values.link("Side by side", pair)} if it.site.live else {}
        rows.append({**trial_row(other), **compare})
    if rows:
        note = "Those with another reward come first, and of those, the ones of this harness."
        yield p.Section("other_trials", p.Table(rows), "Other trials of this task", note)
