"""A handle on one sweep. Every call blocks, and none needs an event loop."""

import io
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, Self

import polars as pl

from sweepyard.orchestrator.analysis.exit_status import Check, check_sweep
from sweepyard.orchestrator.analysis.regression import DEFAULT_MARGIN, Regression, compare_sweeps
from sweepyard.orchestrator.analysis.report import Question, Report, report_on
from sweepyard.orchestrator.analysis.task_scores import REWARD
from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations, annotation_of
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.frame import annotated_frame, flat_frame
from sweepyard.orchestrator.archive.selection import TrialFilter, find_trial
from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.trees import Caps
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.formats.user_files import validate
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.scheduler.planning.fork import fork_plan
from sweepyard.orchestrator.scheduler.planning.planner import (
    check_access,
    check_resumption,
    make_plan,
    plan_warnings,
)
from sweepyard.orchestrator.scheduler.planning.regrade import REGRADE_KEYS, regrade_plan
from sweepyard.orchestrator.scheduler.planning.request import Request, request_of
from sweepyard.orchestrator.scheduler.planning.scan import questions_of, scan_plan
from sweepyard.orchestrator.scheduler.planning.token_servers import try_token_servers
from sweepyard.orchestrator.scheduler.status import SweepStatus
from sweepyard.orchestrator.settings import Settings, load_settings
from sweepyard.orchestrator.spec import sweep as spec
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.decision import Decision
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.transcripts import pulling
from sweepyard.orchestrator.transcripts.conversation import Thread, threads_of
from sweepyard.orchestrator.transcripts.exports import FORMATS
from sweepyard.orchestrator.transcripts.pulling import Pulled
from sweepyard.orchestrator.transcripts.sequences import Rollout, TokenSequence, rollout_of
from sweepyard.orchestrator.units import MB
from sweepyard.training import Batch, Group, RolloutPool

__all__ = [
    "Annotation", "ArchiveUnavailable", "BadInput", "Batch", "Call", "Check", "Decision", "Group",
    "Outcome", "Plan", "Pulled", "Regression", "Report", "Result", "Rollout", "RolloutPool",
    "Sweep", "SweepStatus", "Thread", "TokenSequence", "compare", "launch", "rollout_pool",
    "sweeps",
]  # fmt: skip

_NOT_FOR_A_POOL = ("repeats", "policy_version", "budget", "until", "against", "fail_under", "reuse")
_LOGS = {"harness": layout.HARNESS_LOG, "grader": layout.GRADER_LOG}

Entry = str | os.PathLike[str] | Mapping[str, object]
Entries = Entry | Sequence[Entry]


def launch(
    file: str | os.PathLike[str] | None = None,
    *,
    harnesses: Entries | None = None,
    models: Entries | None = None,
    tasks: Entries | None = None,
    name: str | None = None,
    repeats: int | None = None,
    budget: float | None = None,
    **more: object,
) -> "Sweep":
    """Starts a sweep and returns at once. Each keyword is a key of the sweep file, and wins."""
    given = {"harnesses": harnesses, "models": models, "tasks": tasks, "name": name}
    asked = validate(spec.Sweep, given | {"repeats": repeats, "budget": budget} | more, "launch()")
    request, settings = request_of(Path(file) if file else None, asked), load_settings()
    with connect(settings, start=True) as fleet:
        plan = _checked_plan(request, settings, fleet.archive, stacklevel=3)
        fleet.submit(plan)
    return Sweep(plan.name)


@contextmanager
def rollout_pool(
    file: str | os.PathLike[str] | None = None, **keys: object
) -> Iterator[RolloutPool]:
    """For a trainer. It takes what `launch` takes, and keeps the workers warm until it is left."""
    asked = validate(spec.Sweep, {"tokens": True} | keys, "rollout_pool()")
    request, settings = request_of(Path(file) if file else None, asked), load_settings()
    for key in _NOT_FOR_A_POOL:
        if getattr(request.sweep, key) != spec.Sweep.model_fields[key].default:
            hint = " Give submit() its group_size, policy_version and budget."
            raise BadInput(
                f"rollout_pool() takes no {key!r}, since it starts no sweep itself.{hint}"
            )
    with connect(settings, start=True) as fleet:
        plan = _checked_plan(request, settings, fleet.archive, stacklevel=4)
        with closing(RolloutPool(fleet, plan, settings)) as pool:
            yield pool


def _checked_plan(request: Request, settings: Settings, archive: Archive, stacklevel: int) -> Plan:
    noted: list[str] = []
    plan = make_plan(request, settings, archive.store, noted.append)
    check_access(plan, settings)
    try_token_servers(plan, settings)
    for warning in (*noted, *plan_warnings(plan, settings, archive)):
        warnings.warn(warning, stacklevel=stacklevel)
    return plan


def sweeps() -> list[str]:
    """The names of the archive's sweeps."""
    return Archive.at(load_settings().archive).sweeps()


def compare(
    base: "Sweep | str",
    new: "Sweep | str",
    *,
    margin: float = DEFAULT_MARGIN,
    metric: str = REWARD,
    fixed_tasks: bool = False,
) -> Regression:
    """Whether `new` is worse than `base`. Each is a sweep, its name, or SWEEP:LABEL."""
    first, second = (side if isinstance(side, str) else side.name for side in (base, new))
    archive = Archive.at(load_settings().archive)
    return compare_sweeps(archive, first, second, margin, metric, fixed_tasks=fixed_tasks)


class _Filters(Frozen):
    harnesses: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    min_reward: float | None = None
    exclude_flagged: bool = False
    where: tuple[str, ...] = ()


class _PullOptions(_Filters):
    max_mb: spec.Count = 1024
    max_files: spec.Count = 200_000


class Sweep:
    def __init__(self, name: str) -> None:
        """Raises BadInput unless the archive has it."""
        self.name = name
        self._settings = load_settings()
        self._archive = Archive.at(self._settings.archive)
        self.plan()

    def __repr__(self) -> str:
        return f"Sweep({self.name!r})"

    def plan(self) -> Plan:
        return self._archive.plan(self.name)

    def status(self) -> SweepStatus:
        with connect(self._settings) as fleet:
            return fleet.status(self.name).sweeps[0]

    def wait(self) -> Self:
        """Until it ends or pauses. Interrupting this leaves the sweep running."""
        with connect(self._settings) as fleet:
            deque(fleet.watch(self.name), maxlen=0)
        return self

    def pause(self) -> Self:
        with connect(self._settings) as fleet:
            fleet.pause(self.name)
        return self

    def cancel(self) -> Self:
        with connect(self._settings) as fleet:
            fleet.cancel(self.name)
        return self

    def resume(
        self, *, retry: bool = False, whole: bool = False, budget: float | None = None
    ) -> Self:
        """With `retry`, runs every trial that has no reward. With `whole`, the skipped ones."""
        budget = validate(spec.Sweep, {"budget": budget}, "resume()").budget
        check_resumption(self.plan(), budget, self._settings)
        with connect(self._settings, start=True) as fleet:
            fleet.resume(self.name, retry=retry, whole=whole, budget=budget)
        return self

    def decision(self) -> Decision | None:
        """Where the question of `until` stands."""
        return self.status().decision

    def check(self) -> Check:
        """Whether it passes `against` and `fail_under`, and what `run` would exit with."""
        if (status := self.status()).state != "done":
            raise BadInput(f"Sweep {self.name!r} is {status.state}. Let it finish first.")
        return check_sweep(self._archive, self.plan(), self.results(), status.decision)

    def results(self) -> list[Result]:
        """One for every trial, pending ones too."""
        return self._archive.results(self.plan())

    def stream(self) -> Iterator[Result]:
        """Each trial's result as it ends, earlier ones first, until the sweep ends or pauses."""
        with connect(self._settings) as fleet:
            yield from fleet.stream(self.name)

    def frame(self, *, nested: bool = False) -> pl.DataFrame:
        """The results and annotations as a table. `nested` keeps its lists and maps."""
        frame = annotated_frame(self._archive, self.plan())
        return frame if nested else flat_frame(frame)

    def report(
        self,
        *,
        by: str = "cell",
        metric: str = REWARD,
        pool: bool = False,
        where: str | Sequence[str] = (),
    ) -> Report:
        """`by` is `cell`, `harness` or `model`. `metric` is in `rewards`, or an annotation."""
        asked = {"by": by, "metric": metric, "pool": pool, "where": where}
        question = validate(Question, asked, "report()")
        return report_on(self._archive, [self.name], question)

    def annotate(self, key: str, values: Mapping[str, object] | Callable[[Result], object]) -> Self:
        """Stores a number or a text for trials: by trial id, or from each result with a reward."""
        results = {result.trial: result for result in self.results()}
        if key == REWARD or any(key in result.rewards for result in results.values()):
            raise BadInput(f"The grader already gives a figure named {key!r}. Use another key.")
        if callable(values):
            values = {name: values(it) for name, it in results.items() if it.reward is not None}
        annotations = []
        for trial, value in values.items():
            if not (result := results.get(trial)) or not result.attempt:
                raise BadInput(f"Sweep {self.name!r} has run no trial with the id {trial!r}.")
            annotations.append(annotation_of(result, value))
        Annotations(self._archive.store, self.name).add(key, annotations)
        return self

    def annotations(self) -> dict[str, list[Annotation]]:
        """By key: your own, and a scan's answers with the words that they rest on."""
        return Annotations(self._archive.store, self.name).read()

    def scan(
        self,
        model: Entry,
        *,
        ask: str | None = None,
        key: str | None = None,
        choices: Sequence[str] = (),
        limit: int | None = None,
        budget: float | None = None,
        max_concurrent: int | None = None,
        **only: object,
    ) -> "Sweep":
        """Starts a model reading the transcripts. Wait on what this returns, and then read this
        sweep's `annotations`. The other keywords pick trials, as those of `pull` do."""
        keys = {"models": model, "limit": limit, "budget": budget, "max_concurrent": max_concurrent}
        asked, questions = validate(spec.Sweep, keys, "scan()"), questions_of(ask, key, choices)
        selection = TrialFilter(**dict(validate(_Filters, only, "scan()")))
        plan = scan_plan(self._archive, self.name, questions, selection, asked, self._settings)
        return self._start(plan) if plan.tasks else self

    def regrade(self, **keys: object) -> "Sweep":
        """Starts grading the archived work again, as a new sweep. It takes REGRADE_KEYS."""
        if unknown := sorted(keys.keys() - REGRADE_KEYS):
            raise BadInput(f"regrade() takes no {unknown[0]!r}, only {', '.join(REGRADE_KEYS)}.")
        asked = validate(spec.Sweep, keys, "regrade()")
        return self._start(regrade_plan(self._archive, self.name, asked, self._settings))

    def fork(
        self,
        trial: Result | str,
        *,
        at: int,
        name: str | None = None,
        models: Entries | None = None,
        repeats: int | None = None,
        budget: float | None = None,
        max_concurrent: int | None = None,
    ) -> "Sweep":
        """Starts a new sweep that replays the trial's replies, and goes on live from call `at`."""
        keys = {"name": name, "models": models, "repeats": repeats, "budget": budget}
        asked = validate(spec.Sweep, keys | {"max_concurrent": max_concurrent}, "fork()")
        wanted = trial if isinstance(trial, str) else trial.trial
        return self._start(fork_plan(self._archive, self.name, wanted, at, asked, self._settings))

    def pull(
        self,
        folder: str | os.PathLike[str],
        format: str = "raw",  # noqa: A002 - as the flag is named
        **only: object,
    ) -> Pulled:
        """Downloads trials as `sweepyard pull` does. The keywords pick some of them."""
        if format not in FORMATS:
            raise BadInput(f"{format!r} is no format of pull(). Use one of {', '.join(FORMATS)}.")
        asked = dict(validate(_PullOptions, only, "pull()"))
        caps = Caps(asked.pop("max_files"), asked.pop("max_mb") * MB)
        export = FORMATS[format](self._archive, Path(folder).expanduser(), caps, False)
        picked, note = pulling.pick([self.name], TrialFilter(**asked), export)
        pulled = pulling.pull(export, picked, lambda _: None)
        for warning in filter(None, (note, *pulled.warnings)):
            warnings.warn(warning, stacklevel=2)
        return pulled

    def patch(self, trial: Result | str) -> str:
        """The agent's changes, whole, for `git apply`. Empty if it changed nothing."""
        return self._whole(trial, layout.PATCH).decode(errors="surrogateescape")

    def log(self, trial: Result | str, of: Literal["harness", "grader"] = "harness") -> str:
        """What the harness or the grader printed."""
        if of not in _LOGS:
            raise BadInput(f"There is no log of {of!r}. Ask for 'harness' or 'grader'.")
        return self._whole(trial, _LOGS[of]).decode(errors="replace")

    def artifacts(self, trial: Result | str, *, verifier: bool = False) -> dict[str, int]:
        """The size of each file that the agent left, or that the tests wrote, by its path."""
        listing = self._files(trial).listing(limit=sys.maxsize)
        return {each.path: each.size for each in (listing.verifier if verifier else listing.work)}

    def artifact(self, trial: Result | str, path: str, *, verifier: bool = False) -> bytes:
        """The content of one of `artifacts`."""
        content = self._files(trial).artifact(path, limit=-1, verifier=verifier)
        if content is None:
            hint = did_you_mean(path, self.artifacts(trial, verifier=verifier))
            raise BadInput(f"That trial has no artifact {path!r}.{hint}")
        return content

    def calls(self, trial: Result | str) -> list[Call]:
        """The recorded requests and replies."""
        return self._files(trial).calls()

    def transcript(self, trial: Result | str) -> list[Thread]:
        """The calls as conversations: the agent's, its sub-agents' and the judge's."""
        return threads_of(self.calls(trial))

    def rollout(self, trial: Result | str) -> Rollout:
        """Its token ids as sequences to train on, for a sweep with `tokens`."""
        result = self._result(trial)
        return rollout_of(result, self.calls(result))

    def _start(self, plan: Plan) -> "Sweep":
        check_access(plan, self._settings)
        with connect(self._settings, start=True) as fleet:
            fleet.submit(plan)
        return Sweep(plan.name)

    def _whole(self, trial: Result | str, name: str) -> bytes:
        with self._files(trial).open(name) or io.BytesIO() as stream:
            return stream.read()

    def _files(self, trial: Result | str) -> AttemptFiles:
        return AttemptFiles.of(self._archive.store, self._result(trial))

    def _result(self, trial: Result | str) -> Result:
        if isinstance(trial, str):
            return self._archive.result(self.name, find_trial(self.plan(), trial))
        return trial
