"""The parts of a trial's page that tell how an attempt went, beside its conversation."""

import json
from collections.abc import Iterator, Sequence

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.transcripts.causes import COLOUR_CODES, Check, checks_of
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.pages import values
from sweepyard.orchestrator.web.pages.archived_trial import LOG_TAIL, ArchivedTrial
from sweepyard.orchestrator.wording import duration

_PHASES = {"setup": "", "agent": "busy", "grade": "tool"}
_FILES_SHOWN = 200


def timeline(it: ArchivedTrial, calls: Sequence[Call]) -> Iterator[p.Section]:
    if not (attempt := it.attempt):
        return
    spans, start = [], 0.0
    for phase, look in _PHASES.items():
        seconds = getattr(attempt.seconds, phase)
        spans.append(p.Span("Phases", f"{phase} {duration(seconds)}", start, seconds, look))
        start += seconds
    spans += (
        p.Span(
            "Calls" if call.role == "agent" else p.in_words(call.role),
            f"call {call.seq}, {duration(call.seconds)}",
            max(0, (call.started_at - attempt.started_at).total_seconds()),
            call.seconds,
            "bad" if call.error or call.status >= 400 else "good",
            it.call_address(call.seq),
        )
        for call in calls
        if call.role != "agent" or not attempt.regraded  # The agent's were made in another sweep.
    )
    yield p.Section("timeline", p.Timeline(spans))


def grading(it: ArchivedTrial) -> Iterator[p.Section]:
    if not (attempt := it.attempt):
        return
    rewards = {key: values.score(value) for key, value in attempt.rewards.items()}
    blocks: list[p.Block] = [p.Facts(rewards)] if rewards else []
    if attempt.checks is not None and it.site.disclosure.graders:
        if rows := [_check(each) for each in checks_of(attempt)]:
            blocks.append(p.Table(rows))
        account = json.dumps(attempt.checks, indent=2, ensure_ascii=False)
        blocks.append(p.Text(account, "The grader's full account", "json", folded=bool(rows)))
    if layout.GRADER_LOG in it.logs:
        blocks.append(_log(it, layout.GRADER_LOG, folded=len(blocks) > 1 or attempt.reward == 1))
    if written := it.listing.verifier[:_FILES_SHOWN]:
        files: list[p.Record] = [
            {
                "written_by_the_tests": values.link(path, it.address("verifier", path)),
                "size": values.size(size),
            }
            for path, size, _ in written
        ]
        blocks.append(p.Table(files))
    note = "The figures that the grader gave." if rewards else ""
    yield p.Section("grading", blocks, note=note, half=True)


def logs(it: ArchivedTrial) -> list[p.Block]:
    completed = bool(it.calls) and it.row["outcome"] == Outcome.COMPLETED
    return [_log(it, name, folded=completed) for name in it.logs if name != layout.GRADER_LOG]


def provenance(it: ArchivedTrial) -> p.Facts:
    facts: dict[str, p.Cell] = {
        "trial": it.trial.id,
        "task": values.task(it.trial.task.taskset, it.trial.task.name),
        "harness": values.harness(it.row["harness"]),
    }
    if attempt := it.attempt:
        facts |= {"attempt": attempt.id, "started": values.moment(attempt.started_at)}
        facts["spent_in_all_usd"] = values.dollars(it.row["spent_usd"])
        for key, value in attempt.provenance.model_dump(exclude_defaults=True).items():
            pairs = value.items() if isinstance(value, dict) else ()
            facts[key] = p.Value(
                value,
                ", ".join(f"{k} = {v}".removesuffix(".0" * isinstance(v, float)) for k, v in pairs)
                or str(value),
            )
    return p.Facts(facts)


def _log(it: ArchivedTrial, name: str, *, folded: bool) -> p.Text:
    text = it.logs[name]
    label = f"The end of {name}" if len(text.encode()) >= LOG_TAIL else name
    return p.Text(COLOUR_CODES.sub("", text), label, language="", folded=folded)


def _check(check: Check) -> p.Record:
    results = {True: values.badge("pass", "good"), False: values.badge("fail", "bad"), None: None}
    return {
        "check": values.sentence(check.name),
        "result": results[check.passed],
        "detail": values.sentence(check.detail[:300]),
    }
