"""Picking some of a sweep's trials."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, NamedTuple, Self

from sweepyard.orchestrator.archive.annotations import Annotations
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.where import Where
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.spec.flag import ONLY_INFORM
from sweepyard.orchestrator.spec.plan import Cell, Plan, Trial
from sweepyard.orchestrator.wording import causes, counted

_CHOICES_SHOWN = 10

Labels = tuple[str, str | None]
"""A harness's and a model's."""


@dataclass(frozen=True)
class TrialFilter:
    """Harnesses, models and tasks are globs. An empty field lets everything through."""

    harnesses: Sequence[str] = ()
    models: Sequence[str] = ()
    tasks: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    min_reward: float | None = None
    exclude_flagged: bool = False
    where: Sequence[str] = ()
    """Conditions on annotations. They hold only in the filter that `checked` returns."""
    _annotated: Callable[[Mapping[str, Any]], bool] | None = field(default=None, repr=False)

    def checked(self, archive: Archive, plans: Sequence[Plan]) -> Self:
        """Ready for these sweeps' trials. A name that matches nothing is a slip, and is refused."""
        cells = [cell for plan in plans for cell in plan.cells]
        for kind, globs, names in (
            ("harness", self.harnesses, {cell.harness.label for cell in cells}),
            ("model", self.models, {cell.model_label or "" for cell in cells}),
            ("task", self.tasks, {task.name for plan in plans for task in plan.tasks}),
        ):
            for glob in globs:
                if not any(answers_to(name, [glob]) for name in names):
                    raise BadInput(f"No {kind} matches {glob!r}.{did_you_mean(glob, names)}")
        return (
            replace(self, _annotated=_test_of(Where(self.where), archive, plans))
            if self.where
            else self
        )

    def wants(self, result: Mapping[str, Any]) -> bool:
        """Takes the fields of a Result, or a row of a frame."""
        assert self._annotated or not self.where, "use the filter that `checked` returns"
        named = ((self.harnesses, "harness"), (self.models, "model"), (self.tasks, "task"))
        reward, least = result["reward"], self.min_reward
        return (
            all(answers_to(result[key] or "", globs) for globs, key in named if globs)
            and (not self.outcomes or result["outcome"] in self.outcomes)
            and (least is None or (reward is not None and reward >= least))
            and not (self.exclude_flagged and doubtful(result["flags"]))
            and (not self._annotated or self._annotated(result))
        )

    def dropped_for_flags(self, results: Iterable[Mapping[str, Any]]) -> str | None:
        """A note for the user."""
        if not self.exclude_flagged:
            return None
        otherwise = replace(self, exclude_flagged=False)
        wanted = (each for each in results if each["flags"] and otherwise.wants(each))
        dropped = list(filter(None, (doubtful(each["flags"]) for each in wanted)))
        flags = causes(Counter(chain.from_iterable(dropped)))
        return f"Left out {counted(len(dropped), 'flagged trial')}: {flags}." if dropped else None


def _test_of(
    where: Where, archive: Archive, plans: Sequence[Plan]
) -> Callable[[Mapping[str, Any]], bool]:
    values = {
        (key, plan.name, each.trial, each.attempt): each.value
        for plan in plans
        for key, annotations in Annotations(archive.store, plan.name).read().items()
        for each in annotations
    }
    where.require_among({key for key, *_ in values})
    return lambda it: all(
        where.allows(key, values.get((key, it["sweep"], it["trial"], it["attempt"])))
        for key in where.annotations
    )


def doubtful(flags: Iterable[str]) -> list[str]:
    """Those that cast doubt on a score."""
    return [flag for flag in flags if flag not in ONLY_INFORM]


class Arm(NamedTuple):
    """The entries that one label picks."""

    named: tuple[str, ...]
    """What the label names: `harness`, `model` or both."""
    entries: list[Labels]


def arms_of(entries: Sequence[Labels]) -> dict[str, Arm]:
    """By the label that picks each: a harness, a model, or HARNESS+MODEL."""
    return (
        {f"{h}+{m}": Arm(("harness", "model"), [(h, m)]) for h, m in entries if m}
        | {m: Arm(("model",), [it for it in entries if it[1] == m]) for _, m in entries if m}
        | {h: Arm(("harness",), [it for it in entries if it[0] == h]) for h, _ in entries}
    )


def find_arms(sweep: str, entries: Sequence[Labels], labels: str) -> list[Arm]:
    """`labels` is what follows `SWEEP:`, which is one label, or labels and globs with commas."""
    arms, found = arms_of(entries), dict[str, Arm]()
    for label in [labels] if labels in arms else map(str.strip, labels.split(",")):
        # Or `codex*` would also pick each `codex+MODEL`.
        alike = (name for name, arm in arms.items() if "+" in label or len(arm.named) == 1)
        names = [label] if label in arms else [name for name in alike if fnmatchcase(name, label)]
        if not names:
            raise BadInput(
                f"Sweep {sweep} has no harness or model labelled {label!r}."
                f"{did_you_mean(label, arms)} It has: {', '.join(arms)}."
            )
        found |= {name: arms[name] for name in names}
    return list(found.values())


def cells_of_side(plan: Plan, labels: str) -> list[Cell]:
    """All of them if `labels` is empty."""
    cells = {(cell.harness.label, cell.model_label): cell for cell in plan.cells}
    if not labels:
        return list(plan.cells)
    picked = {entry for arm in find_arms(plan.name, list(cells), labels) for entry in arm.entries}
    return [cell for entry, cell in cells.items() if entry in picked]


def answers_to(name: str, globs: Iterable[str]) -> bool:
    """`org/name` also answers to `name`."""
    forms = (name, name.rpartition("/")[2])
    return any(form == glob or fnmatchcase(form, glob) for glob in globs for form in forms)


def find_trial(plan: Plan, wanted: str) -> Trial:
    """By its id, its task's name, or any part of its id that no other trial's has."""
    partly = []
    for trial in plan.trials():
        if trial.id == wanted:
            return trial
        if wanted in trial.id or wanted == trial.task.name:
            partly.append(trial)
    found = [trial for trial in partly if trial.task.name == wanted] or partly
    if len(found) == 1:
        return found[0]
    if not found:
        hint = did_you_mean(wanted, {task.name for task in plan.tasks})
        listing = f"`sweepyard results {plan.name}` lists them."
        raise BadInput(f"Sweep {plan.name!r} has no trial {wanted!r}.{hint} {listing}")
    choices = "".join(f"\n  {trial.id}" for trial in found[:_CHOICES_SHOWN])
    raise BadInput(f"{len(found)} trials match {wanted!r}. Name one, such as:{choices}")
