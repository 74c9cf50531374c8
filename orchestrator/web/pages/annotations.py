"""Annotations: a sweep's by entry, and a trial's with the words that each rests on."""

from collections.abc import Iterator

from sweepyard.orchestrator.analysis.annotated import Annotated, EntryValues
from sweepyard.orchestrator.analysis.report import Question
from sweepyard.orchestrator.archive.annotations import Annotation
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.pages import navigation, values
from sweepyard.orchestrator.web.pages.archived_trial import ArchivedTrial, passage
from sweepyard.orchestrator.web.pages.commands import command_for_scan
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep

_UNCHECKED = "A model gave these answers. Their quotes are checked, and their judgement is not."


def by_entry(site: Site, here: Address, sweep: Sweep) -> p.Page:
    found = sweep.report(Question()).annotations
    sections = [_section(sweep, each) for each in found]
    if site.live and not found and (command := command_for_scan(sweep.plan)):
        note = "A model can read the transcripts, and say why each trial passed or failed."
        sections.append(p.Section("scan", command, "Scan this sweep", note))
    return p.Page(
        sweep.name,
        sections,
        summary="What was learnt about its trials later. It changes no reward."
        if found
        else "It has no annotations.",
        trail=[navigation.SWEEPS],
        tabs=navigation.sweep_tabs(here, sweep.name),
        changing=sweep.changing,
    )


def of_trial(it: ArchivedTrial) -> Iterator[p.Section]:
    """A reader saw the grader's log and the solution, so a site may have to leave out its words."""
    shows_words = it.site.disclosure.graders and not it.withheld
    rows: list[p.Record] = []
    for key in it.sweep.annotations:
        if found := it.sweep.annotation(key, it.trial.id, it.files.attempt):
            row: dict[str, p.Cell] = {"annotation": key, "value": values.annotation(found.value)}
            words = _words(it, found) if shows_words else {}
            rows.append({**row, **words, "labelled_by": found.labelled_by or "you"})
    if rows:
        by_model = any(row["labelled_by"] != "you" for row in rows)
        title = "Model-labelled annotations" if by_model else None
        yield p.Section("annotations", p.Table(rows), title, _UNCHECKED * by_model)


def _words(it: ArchivedTrial, found: Annotation) -> p.Record:
    quoted: p.Cell = found.speaker
    if found.call and found.quote:
        address = passage(it.address(), found.call, found.quote)
        quoted = p.Value(found.call, f"{found.speaker}, call {found.call}", address)
    return {
        "reason": values.sentence(found.reason),
        "quote": values.sentence(found.quote),
        "from": quoted,
    }


def _section(sweep: Sweep, annotated: Annotated) -> p.Section:
    def row(entry: EntryValues) -> p.Record:
        trials = addresses.sweep(sweep.name).below("trials")
        trials = trials.where(harness=entry.harness, model=entry.model)
        counts = {
            value + " " * (value in ("entry", "in_all")): p.Value(
                count,
                f"{count:,}",
                trials.where(where=f"{annotated.key}={value}") if count else None,
                "number" + " quiet" * (not count),
            )
            for value, count in entry.counts.items()
        }
        figures = counts or {"mean": values.score(entry.mean)}
        return {"entry": entry.label, **figures, "in_all": entry.trials}

    question = sweep.annotations[annotated.key][0].question
    note = " ".join(filter(None, (f"These are {annotated.source}.", question)))
    table = p.Table(list(map(row, annotated.entries)))
    return p.Section(f"annotation_{annotated.key}", table, annotated.key, note)
