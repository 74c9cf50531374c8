"""Search: names and errors at once, and transcripts for a moment with each request."""

import re
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.transcripts.conversation import in_order, threads_of, words_of
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.addresses import Address, slug
from sweepyard.orchestrator.web.background import Wait
from sweepyard.orchestrator.web.pages import navigation, values
from sweepyard.orchestrator.web.pages.archived_trial import passage
from sweepyard.orchestrator.web.pages.trial_lists import filter_fields, filtered, trial_row
from sweepyard.orchestrator.web.search_index import LOG_SEARCHED, skim, words_in
from sweepyard.orchestrator.web.site import KnownTask, Site
from sweepyard.orchestrator.web.snapshot import Snapshot

_BATCH, _LOOKED_UP_AT_ONCE = 16, 1000
_MOST_HITS = 50
_MOST_TERMS = 20
_TITLES_SEARCHED = 500
_CONTEXT = 80


class _Query:
    """Words that must all be there, in any order and case. A phrase in quotes is one of them."""

    def __init__(self, typed: str) -> None:
        terms = (
            quoted or word for quoted, word in re.findall(r'(?<!\S)"([^"]+)"(?!\S)|(\S+)', typed)
        )
        self.terms = [plain for term in terms if (plain := _plain(term).lower())][:_MOST_TERMS]
        self.phrase = " ".join(self.terms)
        self.words = words_in(self.phrase.encode(errors="replace"))

    def matches(self, *texts: str | None) -> bool:
        whole = _plain(" ".join(filter(None, texts))).lower()
        return all(term in whole for term in self.terms)

    def may_be_in(self, stored: bytes) -> bool:
        lowered = stored.lower()
        return all(word in lowered for word in self.words)

    def closeness(self, text: str) -> tuple[bool, int]:
        lowered = text.lower()
        return self.phrase in lowered, sum(term in lowered for term in self.terms)

    def excerpt(self, text: str) -> str:
        found = (text.lower().find(term) for term in (self.phrase, *self.terms))
        at = next((at for at in found if at >= 0), 0)
        start, end = max(0, at - _CONTEXT), at + len(self.phrase) + _CONTEXT
        return "..." * bool(start) + text[start:end] + "..." * (end < len(text))


def results(site: Site, here: Address) -> p.Page:
    sweep, query = here.get("sweep"), _Query(here.get("q"))
    trials = site.sweep(slug(sweep)).trials if sweep else site.snapshot.trials
    fields = [p.Field("q", hint="Words"), p.Field("sweep", list(site.snapshot.sweeps))]
    form = p.Form([*fields, *filter_fields(trials)], "Search")
    if not query.terms:
        summary = "Names, errors, and all that agents said and were told. Quote a phrase."
        return p.Page("Search", [], summary, form=form)

    trials, sections = filtered(trials, here), []
    if not here.get("after"):
        found = {"names": _in_names(site, query), "trials": _in_results(trials, query)}
        rows = {key: list(islice(hits, _MOST_HITS)) for key, hits in found.items()}
        sections = [p.Section(key, p.Table(hits)) for key, hits in rows.items() if hits]
    trials = trials.filter(pl.col("attempts") > 0)
    hits, searched = _in_transcripts(site, here, trials, query)
    more = searched < len(trials)
    note = f"Searched {searched:,} of {len(trials):,} transcripts."
    empty = "Nothing so far. The search is not finished." if more else "No transcript matches."
    sections.append(p.Section("transcripts", p.Table(hits, empty), note=note))
    further = p.Link("Search further", here.where(after=searched)) if more else None
    return p.Page("Search", sections, form=form, next=further, continues=more)


def prepare(site: Site, earlier: Snapshot, wait: Wait) -> None:
    """Reads ahead what a search would have to, of whatever is new since `earlier`."""
    if site.snapshot.sweeps.keys() - earlier.sweeps:
        _titles(site, wait)
    for name, sweep in site.snapshot.sweeps.items():
        if sweep is not (before := earlier.sweeps.get(name)):
            known = before.trials if before else sweep.trials.clear()
            same = ["trial", "attempt", "outcome"]
            site.search_index.add(
                sweep.trials.join(known, same, "anti", maintain_order="left"), wait
            )


def _titles(site: Site, wait: Wait = lambda: None) -> Iterator[str | None]:
    """Of the first tasks, in the order of `site.tasksets`."""

    def title(task: KnownTask) -> str | None:
        wait()
        return described.title if (described := site.describe_task(task.content)) else None

    tasks = (task for of_set in site.tasksets.values() for task in of_set.values())
    return iter(in_parallel(site.archive.store, title, islice(tasks, _TITLES_SEARCHED)))


def _in_names(site: Site, query: _Query) -> Iterator[p.Record]:
    for name in filter(query.matches, site.snapshot.sweeps):
        yield {"name": values.sweep(name), "kind": "sweep"}
    for name in filter(query.matches, site.snapshot.trials["harness"].unique().sort()):
        yield {"name": values.harness(name), "kind": "harness"}
    for sweep, model in site.snapshot.trials["sweep", "model"].unique(maintain_order=True).rows():
        if query.matches(model):
            trials = addresses.sweep(sweep).below("trials").where(model=model)
            yield {"name": values.link(model, trials), "kind": f"model in {sweep}"}
    titles = _titles(site)
    for task in (task for of_set in site.tasksets.values() for task in of_set.values()):
        title = next(titles, None)
        if query.matches(f"{task.taskset}/{task.name}", task.category, title):
            yield {"name": values.task(task.taskset, task.name), "kind": f"task in {task.taskset}"}


def _in_results(trials: pl.DataFrame, query: _Query) -> Iterator[p.Record]:
    """By a trial's id, or by why it ended as it did."""
    reasons = pl.concat_str(
        "error", pl.col("evidence").list.join(" "), separator=" ", ignore_nulls=True
    )
    text = reasons.str.replace_all(r"\s+", " ").str.to_lowercase()
    wanted = pl.all_horizontal(text.str.contains(term, literal=True) for term in query.terms)
    # Every id has its task's name in it, so a name alone would list all of the task's trials.
    if re.search("__|[0-9a-f]{8}", query.phrase):
        wanted |= pl.col("trial").str.to_lowercase().str.contains(query.phrase, literal=True)
    for trial in trials.with_columns(reasons=reasons).filter(wanted).head(_MOST_HITS).to_dicts():
        yield _named(trial) | {"match": values.sentence(query.excerpt(_plain(trial["reasons"])))}


def _in_transcripts(
    site: Site, here: Address, trials: pl.DataFrame, query: _Query
) -> tuple[list[p.Record], int]:
    searched = navigation.whole_number(here, "after", 0)
    deadline = time.monotonic() + navigation.seconds_allowed(here)
    hits: list[p.Record] = []
    while len(ahead := trials.slice(searched, _LOOKED_UP_AT_ONCE)):
        rows, end = site.search_index.candidates(ahead, query.words), searched + len(ahead)
        while rows:
            batch, rows = ahead[rows[:_BATCH]].to_dicts(), rows[_BATCH:]
            hits += filter(None, in_parallel(site.archive.store, partial(_hit, site, query), batch))
            if rows and (time.monotonic() > deadline or len(hits) >= _MOST_HITS):
                return hits, searched + rows[0]
        searched = end
        if time.monotonic() > deadline or len(hits) >= _MOST_HITS:
            break
    return hits, searched


def _hit(site: Site, query: _Query, trial: dict[str, Any]) -> p.Record | None:
    files = AttemptFiles(site.archive.store, trial["sweep"], trial["trial"], trial["attempt"])
    if (stored := skim(files)) is not None and not query.may_be_in(stored):
        return None
    log = files.log(layout.GRADER_LOG, LOG_SEARCHED)
    try:
        pieces = [(seq, _plain(text)) for seq, text in (*_pieces(files), (None, log))]
    except BadInput:
        return None  # Its own page says that it is damaged.
    if not query.matches(*(text for _, text in pieces)):
        return None
    seq, text = max(pieces, key=lambda piece: query.closeness(piece[1]))
    page, row = addresses.trial(trial["sweep"], trial["trial"]), _named(trial)
    opened = passage(page, seq, query.phrase)
    row["trial"] = p.as_value(row["trial"])._replace(link=opened)
    call = seq and p.Value(
        seq, f"call {seq}", page.below("calls", seq)._replace(context=opened.context)
    )
    return row | {"call": call or "the grader's log", "match": values.sentence(query.excerpt(text))}


def _pieces(files: AttemptFiles) -> Iterator[tuple[int, str]]:
    """Each message, and each set of tools that was offered, with the number of its call."""
    offered: list[str] = []
    for _, exchange in in_order(threads_of(files.calls())):
        for message in filter(None, (*exchange.sent, exchange.reply)):
            yield exchange.call.seq, words_of(message)
        if exchange.failure:
            yield exchange.call.seq, exchange.failure
        if (names := [tool.name for tool in exchange.tools]) != offered:
            yield exchange.call.seq, f"Tools: {', '.join(offered := names)}"


def _named(trial: dict[str, Any]) -> dict[str, p.Cell]:
    row = trial_row(trial)
    return {
        "sweep": trial["sweep"],
        **{key: row[key] for key in ("trial", "harness", "model", "reward")},
    }


def _plain(text: str) -> str:
    return " ".join(text.split())
