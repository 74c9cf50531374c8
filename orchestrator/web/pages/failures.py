"""Why a sweep's trials failed."""

from dataclasses import replace

import polars as pl

from sweepyard.orchestrator.transcripts.failures import MOST_READ, Group
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.pages import navigation, values
from sweepyard.orchestrator.web.pages.trial_lists import (
    ENDING_FILTERS,
    filtered,
    sweep_page,
    trial_row,
    without_endings,
)
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import counted, share

_TRIALS_SHOWN = 200


def by_cause(site: Site, here: Address, sweep: Sweep) -> p.Page:
    trials = filtered(sweep.in_order, without_endings(here))
    for cell in sweep.plan.cells:
        if cell.runs_solution and not site.disclosure.solutions:
            trials = trials.remove(harness=cell.harness.label, model=cell.model_label or "")
    seconds = navigation.seconds_allowed(here) if site.live else float("inf")
    found = site.failure_reader.failures(
        sweep.name, trials, seconds=seconds, checks=site.disclosure.graders
    )
    note = f"Read {found.read:,} of {counted(found.failed, 'failed trial')}"
    if found.unread:
        note += ", and still reading: ask for this page again"
    elif found.read < found.failed:
        note += f": a sample of {MOST_READ} for each entry"
    note += ". A trial may have several causes. A share is of all the entry's scored trials."
    rows = [_row(here, sweep, group) for group in found.groups]
    sections = [p.Section("causes", p.Table(rows, "No agent's trial has failed."), "", note)]
    if cause := here.get("cause"):
        ids = [trial for group in found.groups if group.cause == cause for trial in group.trials]
        chosen = trials.filter(pl.col("trial").is_in(ids)).head(_TRIALS_SHOWN).to_dicts()
        sections.append(
            p.Section("trials", p.Table(list(map(trial_row, chosen))), f"Cause: {cause}")
        )
    page = sweep_page(here, sweep, sweep.trials, counted(found.failed, "failed trial"), sections)
    assert page.form
    fields = [field for field in page.form.fields if field.name not in ENDING_FILTERS]
    return replace(page, answer=found.contrasts, form=p.Form(fields), working=bool(found.unread))


def _row(here: Address, sweep: Sweep, group: Group) -> p.Record:
    all_of_them = here.live(harness=group.harness, model=group.model, cause=group.cause, ms=None)
    count, example = len(group.trials), group.trials[0]
    return {
        "entry": group.label,
        "cause": values.sentence(group.cause),
        "trials": p.Value(count, f"{count:,}", all_of_them._replace(fragment="trials"), "number"),
        "share": p.Value(
            group.share, share(group.share), None, "filled", (0, group.share, group.share)
        ),
        "example": p.Value(
            example, example.partition("__")[0], addresses.trial(sweep.name, example)
        ),
    }
