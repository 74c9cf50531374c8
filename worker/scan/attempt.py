"""One attempt at reading a transcript: fetch it, ask the reader, and store the answers."""

import asyncio
from functools import partial

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.files import AttemptFiles, packed_task
from sweepyard.orchestrator.archive.records import read_record
from sweepyard.orchestrator.archive.store import Store, Unreadable
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.plan import FULL_MARKS, PlannedTask
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.transcripts.causes import COLOUR_CODES, checks_of
from sweepyard.orchestrator.transcripts.conversation import threads_of
from sweepyard.worker.assignment import Assignment
from sweepyard.worker.graders.grade import Grade
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.proxy.proxy import Proxy
from sweepyard.worker.record.recorder import AttemptRecorder
from sweepyard.worker.scan.reader import Reader
from sweepyard.worker.scan.turns import Turn, turns_of

_UNKNOWN_WINDOW = 32_000
_LARGEST_WINDOW = 128_000
"""Models read worse near the end of a larger one, and some charge more there."""
_BYTES_FOR_EACH_TOKEN = 1.5
"""A token is about 3 bytes of code, and half the window is for the task, questions and reply."""
_GRADER_LOG_TAIL = 4000
_FEWEST_UNCACHED = 100


async def scan(
    assignment: Assignment, recorder: AttemptRecorder, store: Store, proxy: Proxy
) -> None:
    """Its reward is the share of the questions that got an answer which counts."""
    plan, trial, model = assignment.plan, assignment.trial, assignment.trial.cell.model
    assert plan.origin
    assert model
    result, instruction, turns = await asyncio.to_thread(_fetch, store, trial.task)
    passed = (result.reward or 0) >= FULL_MARKS
    questions = [each for each in plan.origin.questions if each.is_for(passed=passed)]
    grant = Grant(
        sweep=plan.name,
        model=None,
        reader=model,
        credentials=assignment.credentials,
        meter=assignment.reporter,
        calls_path=assignment.folder / layout.CALLS,
        scrubber=recorder.scrubber,
    )
    async with proxy.session(grant) as session:
        recorder.session = session
        recorder.log.enter("agent")
        await session.check_model(sends_tools=False)
        ending = (
            f"The agent {'passed' if passed else 'failed'}, with a reward of {result.reward:g}. "
            f"Its run ended as `{result.outcome}`."
        )
        reader = Reader(partial(session.ask, "scan"), _room(model), instruction, ending)
        answers = await reader.read(turns, questions)

    annotations, scrub = Annotations(store, result.sweep), recorder.scrubber.scrub_text
    for question in questions:
        if not (answer := answers.get(question.key)):
            why = reader.dropped.get(question.key, "the reader could not tell")
            recorder.evidence.append(f"There is no answer to {question.key}: {why}.")
            continue
        annotation = Annotation(
            trial=result.trial,
            attempt=result.attempt,
            value=scrub(answer.value),
            labelled_by=model.label,
            question=question.text,
            reason=scrub(answer.reason),
            quote=answer.quoted.text,
            speaker=answer.quoted.role,
            call=answer.quoted.call,
        )
        await asyncio.to_thread(annotations.add, question.key, [annotation])
    if (plan.size - 1 - trial.number) % max(_FEWEST_UNCACHED, plan.size // 20) == 0:
        await asyncio.to_thread(annotations.cache)
    answered = {each.key: float(each.key in answers) for each in questions}
    recorder.grade = Grade(len(answers) / len(questions), answered)


def _room(model: Model) -> int:
    window = min(model.context_window or _UNKNOWN_WINDOW, _LARGEST_WINDOW)
    return int(window * _BYTES_FOR_EACH_TOKEN)


def _fetch(store: Store, wanted: PlannedTask) -> tuple[Result, str, list[Turn]]:
    """The trial's result, its task's instruction, and its transcript with the grader's words."""
    key = layout.result(wanted.taskset, wanted.name)
    try:
        if not (result := read_record(store, Result, key)):
            raise Unreadable(store, key, "it is missing")
        files = AttemptFiles.of(store, result)
        turns, attempt = list(turns_of(threads_of(files.calls()))), files.record()
    except Unreadable as error:
        raise Fault(Outcome.SETUP_ERROR, str(error)) from error
    if not turns:
        raise Fault(Outcome.SETUP_ERROR, f"The archive has no transcript of {wanted.name}.")
    checks = checks_of(attempt) if attempt else []
    failed = (f"Failed: {it.name} {it.detail}" for it in checks if it.passed is False)
    log = COLOUR_CODES.sub("", files.log(layout.GRADER_LOG, _GRADER_LOG_TAIL))
    said = (log, "\n".join(failed)[:_GRADER_LOG_TAIL])
    turns += (Turn("grader", text.strip()) for text in said if text.strip())
    task = packed_task(store, wanted.digest)
    prompts = [prompt for step in (task.steps if task else ()) for prompt in step.prompts]
    return result, "\n\n".join(prompts), turns
