"""Plans, attempts and results, over a store."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.index import Index, Row, Snapshot, is_sealed
from sweepyard.orchestrator.archive.records import read_record
from sweepyard.orchestrator.archive.store import Store, Unreadable, in_parallel, open_store
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.names import NAME, SCAN_NAME
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan, Trial
from sweepyard.orchestrator.spec.result import Attempt, Result

# Below this, parsing the index takes a reader less time than polars takes to import.
_PARQUET_FROM_BYTES = 10_000_000

NOT_RUN = frozenset({Outcome.PENDING, Outcome.CANCELLED})


class SweepState(Frozen):
    """What the sweep was last told to do. `active` says nothing of whether it has finished."""

    status: Literal["active", "paused", "cancelled"] = "active"
    reason: str | None = None

    def progress(
        self, unscored: Iterable[str], *, sealed: bool, decision: Decision | None = None
    ) -> str:
        """`done`, `unfinished`, `paused` or `cancelled`, given the outcomes that have no reward."""
        if decision and decision.settled and not decision.reopened:
            return "done"
        outcomes = set(map(Outcome, unscored))
        to_run = outcomes & NOT_RUN
        to_retry = any(each.tried_again(transient=True) for each in outcomes)
        ran_to_its_end = sealed and self.status == "active"
        if not to_run and (ran_to_its_end or not to_retry):
            return "done"
        return "unfinished" if self.status == "active" else self.status


def as_decided(result: Result, decision: Decision | None) -> Result:
    """`skipped` is never stored: a trial is skipped for as long as the decision leaves it unrun."""
    if decision and result.outcome in NOT_RUN and decision.skips(result.harness, result.model):
        return result.model_copy(update={"outcome": Outcome.SKIPPED})
    return result


class Archive:
    """Blocking, and safe to share between threads. Any method may raise ArchiveUnavailable."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    def at(cls, address: str) -> "Archive":
        return cls(open_store(address))

    def sweeps(self) -> list[str]:
        """Without their scans."""
        return [name for name in self.store.folders(layout.SWEEPS) if not SCAN_NAME.fullmatch(name)]

    def find_plan(self, sweep: str) -> Plan | None:
        if not (NAME.fullmatch(sweep) or SCAN_NAME.fullmatch(sweep)):
            return None
        plan = read_record(self.store, Plan, layout.plan(sweep))
        if plan and plan.name != sweep:
            raise BadInput(
                f"The archive's folder {sweep!r} holds the sweep {plan.name!r}. Use that name."
            )
        return plan

    def plan(self, sweep: str) -> Plan:
        if plan := self.find_plan(sweep):
            return plan
        hint = did_you_mean(sweep, self.sweeps()) or " `sweepyard list` shows those it has."
        raise BadInput(f"The archive at {self.store.address} has no sweep {sweep!r}.{hint}")

    def sweep_plan(self, sweep: str) -> Plan:
        """As `plan`, for whatever takes its rewards for those of agents."""
        plan = self.plan(sweep)
        if plan.origin and plan.origin.kind == "scan":
            raise BadInput(f"{sweep} is a scan. Its answers are in sweep {plan.origin.sweep!r}.")
        return plan

    def save_plan(self, plan: Plan, *, replaces: Plan | None = None) -> None:
        """Takes a new name, or revises the plan that was read as `replaces`, which is kept."""
        data = plan.model_dump_json().encode()
        if replaces is None:
            if not self.store.create(layout.plan(plan.name), data):
                raise BadInput(f"The archive already has a sweep {plan.name!r}. Use another name.")
            return
        if self.plan(plan.name) != replaces:
            raise BadInput(f"Sweep {plan.name!r} was changed a moment ago. Run this again.")
        earlier = f"{layout.earlier_plans(plan.name)}{replaces.fingerprint()}.json"
        self.store.write(earlier, replaces.model_dump_json().encode())
        self.store.write(layout.plan(plan.name), data)

    def state(self, sweep: str) -> SweepState:
        return read_record(self.store, SweepState, layout.state(sweep)) or SweepState()

    def set_state(self, sweep: str, state: SweepState) -> None:
        """Making a sweep active breaks its seal, as more attempts are to come."""
        self.store.write(layout.state(sweep), state.model_dump_json().encode())
        if state.status == "active":
            self.add_to_index(sweep, ())

    def decision(self, sweep: str) -> Decision | None:
        return read_record(self.store, Decision, layout.decision(sweep))

    def save_decision(self, sweep: str, decision: Decision) -> None:
        self.store.write(layout.decision(sweep), decision.model_dump_json().encode())

    def save_attempt(self, attempt: Attempt, folder: Path | None = None) -> None:
        """Uploads the folder's files and then the record. Safe to repeat."""
        prefix = layout.attempt(attempt.sweep, attempt.trial, attempt.id)
        found = folder.rglob("*") if folder else ()
        files = {str(path.relative_to(folder or "")): path for path in found if path.is_file()}
        files.pop(layout.RECORD, None)
        in_parallel(self.store, lambda name: self.store.upload(prefix + name, files[name]), files)
        self.store.write(prefix + layout.RECORD, attempt.model_dump_json().encode())

    def attempts(self, sweep: str, trial_id: str) -> list[Attempt]:
        """Those that have a record, oldest first."""
        return self._attempts(self.store.keys(layout.trial(sweep, trial_id)))

    def shown_attempt(self, result: Result) -> Attempt:
        """The record of the attempt that a result shows. A pending trial has none."""
        assert result.attempt, "the trial is pending"
        key = layout.record(result.sweep, result.trial, result.attempt)
        if not (attempt := read_record(self.store, Attempt, key)):
            raise Unreadable(self.store, key, "it is missing")
        return attempt

    def commit(self, trial: Trial, attempt: Attempt) -> Result:
        """Makes a saved attempt the trial's result, if it has a reward and the trial has none.

        Returns the result that now stands, for the index. Safe to repeat.
        """
        sweep, key = attempt.sweep, layout.result(attempt.sweep, trial.id)
        keys = set(self.store.keys(layout.trial(sweep, trial.id)))
        if attempt.reward is None or key in keys:
            return self.result(sweep, trial)
        others = keys - {layout.record(sweep, trial.id, attempt.id)}
        result = Result.of(sweep, trial, [*self._attempts(others), attempt])
        created = self.store.create(key, result.model_dump_json().encode())
        return result if created else self.result(sweep, trial)

    def result(self, sweep: str, trial: Trial) -> Result:
        """It has a reward only once that is committed, so a reward once seen never changes."""
        if committed := read_record(self.store, Result, key := layout.result(sweep, trial.id)):
            if (committed.sweep, committed.trial) != (sweep, trial.id):  # Paths are made of them.
                raise Unreadable(self.store, key, "it is another trial's result")
            return committed
        unscored = [each for each in self.attempts(sweep, trial.id) if each.reward is None]
        return Result.of(sweep, trial, unscored)

    def results(self, plan: Plan, *, pending: bool = True) -> list[Result]:
        """One for every trial, in the plan's order."""
        with _collector_paused():
            started, decision = self.started(plan), self.decision(plan.name)
            trials = (trial for trial in plan.trials() if pending or trial.id in started)
            results = (started.get(trial.id) or Result.of(plan.name, trial) for trial in trials)
            return [as_decided(result, decision) for result in results]

    def started(self, plan: Plan) -> dict[str, Result]:
        """The results of the trials that have had an attempt, by trial id."""

        def parsed(snapshot: Snapshot) -> dict[str, Result]:
            rows = self._rows(plan, snapshot)
            results = {trial: Result.model_validate_json(row.json) for trial, row in rows.items()}
            if any(result.sweep != plan.name for result in results.values()):
                raise ValueError("The index has another sweep's result.")
            return results

        return Index(self.store, plan.name).read(parsed)

    def rows(self, plan: Plan) -> dict[str, Row]:
        """As `started`, in less detail and much less time."""
        return Index(self.store, plan.name).read(partial(self._rows, plan))

    def add_to_index(self, sweep: str, results: Iterable[Result]) -> None:
        """One small write. Losing it only makes readers fetch those results one by one."""
        Index(self.store, sweep).append(map(Row.of, results))

    def compact(self, sweep: str) -> None:
        """Merges the index's segments if there are many. Safe beside readers and writers."""
        Index(self.store, sweep).compact()

    def seal(self, plan: Plan) -> None:
        """For when no trial is running: completes the index, so that readers need nothing else."""
        index = Index(self.store, plan.name)
        sealed = index.read(lambda old: index.seal(old, self._completed(plan, old).values()))
        if len(sealed.lines) >= _PARQUET_FROM_BYTES:
            from sweepyard.orchestrator.archive.columns import save_frame

            save_frame(self.store, plan, sealed)

    def sealed_as(self, sweep: str) -> str | None:
        """A token that stays the same for as long as a sealed sweep does. None if not sealed."""
        segments = Index(self.store, sweep).segments()
        return segments[0] if is_sealed(segments) else None

    def unindexed(self, plan: Plan, scored: set[str]) -> list[Result]:
        """The results of started trials other than `scored`, read from the trials' own files."""
        if len(scored) >= plan.size:
            return []
        ids = set(self.store.folders(layout.trials(plan.name))) - scored
        trials = (trial for trial in plan.trials() if trial.id in ids) if ids else ()
        results = in_parallel(self.store, lambda trial: self.result(plan.name, trial), trials)
        return [result for result in results if result.attempts]

    def _rows(self, plan: Plan, snapshot: Snapshot) -> dict[str, Row]:
        return snapshot.rows() if snapshot.sealed else self._completed(plan, snapshot)

    def _completed(self, plan: Plan, snapshot: Snapshot) -> dict[str, Row]:
        rows = snapshot.rows()
        scored = {trial for trial, row in rows.items() if row.scored}
        return rows | {result.trial: Row.of(result) for result in self.unindexed(plan, scored)}

    def _attempts(self, keys: Iterable[str]) -> list[Attempt]:
        records = filter(layout.is_record, keys)
        attempts = filter(None, (read_record(self.store, Attempt, key) for key in records))
        return sorted(attempts, key=lambda attempt: (attempt.started_at, attempt.id))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Results are no garbage, and searching them for it as they pile up doubles their cost."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
