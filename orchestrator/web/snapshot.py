"""The archive's sweeps in memory, so that no page waits for the index to be read."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from sweepyard.orchestrator.analysis.report import Question, Report, build_report
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.columns import frame_of
from sweepyard.orchestrator.archive.frame import sweep_frame, with_annotations
from sweepyard.orchestrator.archive.store import ArchiveUnavailable, in_parallel
from sweepyard.orchestrator.archive.sweeps import Archive, SweepState
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.wording import naturally

_FRESH_FOR = 1.0
_BREAK = 30.0
_PATIENCE, _PATIENCE_AFTER_A_BREAK = 0.1, 3.0


class Sweep:
    def __init__(
        self,
        plan: Plan,
        state: SweepState,
        trials: pl.DataFrame,
        seal: str | None,
        decision: Decision | None,
        annotator: Annotations,
    ) -> None:
        self.annotator, self.annotations, self.bare_trials = annotator, annotator.read(), trials
        trials = with_annotations(trials, self.annotations)
        self.name, self.plan, self.state = plan.name, plan, state
        self.trials, self.seal, self.decision = trials, seal, decision
        outcomes = trials["outcome"].filter(trials["reward"].is_null())
        unscored = outcomes.filter(outcomes != Outcome.SKIPPED)
        self.skipped = len(outcomes) - len(unscored)
        self.status = state.progress(unscored.unique(), sealed=bool(seal), decision=decision)
        self.changing = not seal and state.status == "active" and not unscored.is_empty()
        pending = int((unscored == Outcome.PENDING).sum())
        self.ended, self.unscored = len(trials) - pending - self.skipped, len(unscored) - pending
        self._reports: dict[Question, Report] = {}

    @cached_property
    def in_order(self) -> pl.DataFrame:
        """The trials by task, with task-2 before task-10. `task_order` numbers the tasks so."""
        names = sorted({task.name for task in self.plan.tasks}, key=naturally)
        order = pl.col("task").cast(pl.Enum(names)).to_physical()
        trials = self.trials.with_columns(task_order=order)
        return trials.sort("taskset", "task_order", maintain_order=True)

    def annotation(self, key: str, trial: str, attempt: str | None) -> Annotation | None:
        return self._annotations.get((key, trial, attempt or ""))

    @cached_property
    def _annotations(self) -> dict[tuple[str, str, str], Annotation]:
        every = ((key, each) for key, found in self.annotations.items() for each in found)
        return {(key, each.trial, each.attempt): each for key, each in every}

    def report(self, question: Question) -> Report:
        if question not in self._reports:
            self._reports[question] = build_report(
                self.trials, [self.plan], question, {self.name: self.decision}
            )
        return self._reports[question]


@dataclass(frozen=True)
class Snapshot:
    sweeps: Mapping[str, Sweep] = field(default_factory=dict)
    """Newest first."""
    unreadable: tuple[str, ...] = ()

    @cached_property
    def trials(self) -> pl.DataFrame:
        return pl.concat([frame_of([]), *(each.bare_trials for each in self.sweeps.values())])


def read_snapshot(archive: Archive, names: list[str], earlier: Snapshot) -> Snapshot:
    """Reads again only what may have changed."""

    def read(name: str) -> Sweep | str | None:
        try:
            return _read_sweep(archive, name, earlier.sweeps.get(name))
        except BadInput as error:
            return str(error)

    found = in_parallel(archive.store, read, names)
    sweeps = [each for each in found if isinstance(each, Sweep)]
    sweeps.sort(key=lambda sweep: sweep.plan.created_at, reverse=True)
    unreadable = tuple(each for each in found if isinstance(each, str))
    snapshot = Snapshot({sweep.name: sweep for sweep in sweeps}, unreadable)
    return earlier if snapshot == earlier else snapshot


def _read_sweep(archive: Archive, name: str, earlier: Sweep | None) -> Sweep | None:
    seal, state, decision = now = (
        archive.sealed_as(name),
        archive.state(name),
        archive.decision(name),
    )
    before = earlier and (earlier.seal, earlier.state, earlier.decision)
    annotator = earlier.annotator if earlier else Annotations(archive.store, name)
    as_before = (
        earlier if earlier and before == now and earlier.annotations is annotator.read() else None
    )
    if as_before and seal:
        return as_before
    if not (plan := archive.find_plan(name)):
        return None
    trials = sweep_frame(archive, plan)
    if as_before and as_before.plan == plan and as_before.bare_trials.equals(trials):
        return as_before
    sweep = Sweep(plan, state, trials, seal, decision, annotator)
    sweep.report(Question())
    return sweep


class Watcher:
    """Reads the archive when asked for a page, so an idle dashboard costs no requests."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(1)
        self._reading: Future[None] | None = None
        self._snapshot = read_snapshot(archive, archive.sweeps(), Snapshot())
        self._fresh_until = time.monotonic() + _FRESH_FOR
        self.outage: str | None = None
        """Why the latest reading failed."""

    def latest(self, *, certain: bool = False) -> Snapshot:
        """Unless `certain`, gives the last snapshot rather than wait long for the next."""
        with self._lock:
            overdue, patience = time.monotonic() - self._fresh_until, 0.0
            if not self._reading or self._reading.done():
                if overdue < 0 and not certain:
                    return self._snapshot
                self._reading = self._reader.submit(self._read)
                patience = _PATIENCE_AFTER_A_BREAK if overdue > _BREAK else _PATIENCE
            reading = self._reading
        if wait([reading], None if certain else patience).done:
            reading.result()
        return self._snapshot

    def _read(self) -> None:
        began = time.monotonic()
        try:
            self._snapshot = read_snapshot(self._archive, self._archive.sweeps(), self._snapshot)
            self.outage = None
        except ArchiveUnavailable as error:
            self.outage = str(error)
        ended = time.monotonic()
        # A big running sweep must not keep a core busy.
        self._fresh_until = ended + max(_FRESH_FOR, min(ended - began, _BREAK))
