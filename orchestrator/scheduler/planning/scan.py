"""A plan in which a model reads a sweep's transcripts. Each of its tasks is one of those trials."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from sweepyard.orchestrator.archive.annotations import Annotation, Annotations, check_key
from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning import leaks, refusals
from sweepyard.orchestrator.scheduler.planning.cells import plan_model
from sweepyard.orchestrator.scheduler.planning.model_facts import with_facts
from sweepyard.orchestrator.scheduler.planning.planner import check_models
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.harness import Harness
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.plan import FULL_MARKS, Cell, Origin, Plan, PlannedTask
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.spec.scan import USUAL_QUESTIONS, ScanQuestion
from sweepyard.orchestrator.spec.sweep import Sweep

SCAN_KEYS = ("limit", "effort", "budget", "max_concurrent")
"""The keys of a sweep that a scan takes, beside its one model."""
_LONGEST_QUESTION = 2000


def questions_of(
    ask: str | None, key: str | None, choices: Sequence[str] = ()
) -> tuple[ScanQuestion, ...]:
    """The user's own, or else the usual ones."""
    if ask is None and key is None and not choices:
        return USUAL_QUESTIONS
    if not (ask and ask.strip() and key):
        raise BadInput("Give both a question and a key for its answers: --ask QUESTION --as KEY.")
    if len(ask) > _LONGEST_QUESTION:
        raise BadInput(f"A question may have {_LONGEST_QUESTION:,} characters. Shorten it.")
    check_key(key)
    plain = (" ".join(each.lower().split()).rstrip(".") for each in choices)
    distinct = tuple(dict.fromkeys(filter(None, plain)))
    if choices and len(distinct) < 2:
        raise BadInput("Give at least two choices, each with its own --choice.")
    return (ScanQuestion(key=key, text=ask.strip(), choices=distinct),)


def scan_plan(
    archive: Archive,
    name: str,
    questions: tuple[ScanQuestion, ...],
    selection: TrialFilter,
    asked: Sweep,
    settings: Settings,
) -> Plan:
    """The same request gives the same name, so that it takes up where it stopped.

    The plan has no tasks if other scans have got all the answers from this reader.
    """
    sweep = archive.sweep_plan(name)
    (entry,) = asked.models
    reader = plan_model(entry, asked.effort)
    check_models([reader], settings, dollar_limit=bool(asked.budget))
    results, known = archive.results(sweep, pending=False), Annotations(archive.store, name).read()
    _require_free_keys(questions, results, known)
    picked = _pick(sweep, results, selection.checked(archive, [sweep]))[: asked.limit]

    origin = Origin(kind="scan", sweep=name, questions=questions)
    request = f"{origin.fingerprint()} {reader.fingerprint()} {selection!r} {asked.limit}"
    scan_name = f"{name}@scan-{hashlib.sha256(request.encode()).hexdigest()[:8]}"
    earlier = archive.find_plan(scan_name)
    begun = [cell.model for cell in earlier.cells if cell.model] if earlier else []
    (reader,) = with_facts([reader], settings, earlier=begun)
    tasks = {task.name: task for task in (earlier.tasks if earlier else ())}
    digests = {(task.taskset, task.name): task.digest for task in sweep.tasks}
    for it in _unanswered(picked, questions, reader, known):
        digest = digests[it.taskset, it.task]
        tasks[it.trial] = PlannedTask(taskset=name, name=it.trial, digest=digest, image_key="scan")
    plan = Plan(
        name=scan_name,
        created_at=datetime.now(UTC),
        cells=(Cell(harness=Harness(label="scan"), model=reader),),
        tasks=tuple(tasks.values()),
        budget_usd=asked.budget,
        max_concurrent=asked.max_concurrent,
        origin=origin,
    )
    secrets = leaks.known_secrets(settings)
    refusals.refuse(refusals.shared_ids(plan), leaks.secrets_in_plan(plan, secrets))
    return plan


def _pick(sweep: Plan, results: Sequence[Result], selection: TrialFilter) -> list[Result]:
    readable = [it for it in results if it.reward is not None and it.usage.calls]
    if not readable:
        raise BadInput(
            f"Sweep {sweep.name!r} has no transcript to read: no trial that called a model has a "
            "reward yet."
        )
    if not (picked := [it for it in readable if selection.wants(vars(it))]):
        raise BadInput(f"The filters leave none of the {len(readable):,} transcripts. Loosen them.")
    return picked


def _require_free_keys(
    questions: Sequence[ScanQuestion],
    results: Sequence[Result],
    known: Mapping[str, Sequence[Annotation]],
) -> None:
    for it in questions:
        if it.key == "reward" or any(it.key in result.rewards for result in results):
            raise BadInput(f"The grader already gives a figure named {it.key!r}. Use another key.")
        if any(each.question != it.text for each in known.get(it.key, ())):
            raise BadInput(
                f"The annotation {it.key!r} already holds something other than answers to this "
                "question. Ask it under another key, with --ask and --as."
            )


def _unanswered(
    results: Sequence[Result],
    questions: Sequence[ScanQuestion],
    reader: Model,
    known: Mapping[str, Sequence[Annotation]],
) -> list[Result]:
    answered = {
        (key, each.trial)
        for key, annotations in known.items()
        for each in annotations
        if each.labelled_by == reader.label
    }
    return [
        result
        for result in results
        for passed in [(result.reward or 0) >= FULL_MARKS]
        if any(
            it.is_for(passed=passed) and (it.key, result.trial) not in answered for it in questions
        )
    ]
