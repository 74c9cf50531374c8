"""Why a trial failed, as far as its record shows. No model is asked."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sweepyard.orchestrator.archive.files import Listing
from sweepyard.orchestrator.dialects.messages import Message, ToolCall
from sweepyard.orchestrator.dialects.payload import as_text
from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.orchestrator.transcripts.conversation import Exchange, Thread, in_order
from sweepyard.orchestrator.wording import counted

_BY_OUTCOME = {
    Outcome.TIMEOUT: "ran out of time",
    Outcome.OUT_OF_MEMORY: "ran out of memory",
    Outcome.OVER_BUDGET: "reached a limit on calls, tokens or cost",
    Outcome.CRASHED: "crashed",
    Outcome.BROKE_GRADER: "broke the tests",
    Outcome.TAMPERED: "tampered with what the tests run on",
}
_LOOP_FROM = 4
"""Trying a command a second or third time is ordinary."""
OVERFLOW = re.compile(
    r"context[ _](length|window|size)|prompt is too long|input token count|maximum context", re.I
)
_FAILED_TEST = re.compile(
    r"^(?:FAILED|ERROR) (\S+::\S+)"  # pytest
    r"|^(?:FAIL|ERROR): (\w+) \("  # unittest
    r"|^\s*--- FAIL: (\S+)"  # go test
    r"|^test (\S+) \.\.\. FAILED",  # cargo test
    re.M,
)
COLOUR_CODES = re.compile(r"\x1b\[[\d;]*m")


class Cause(NamedTuple):
    name: str
    """The same for every trial that it befell, and fit to follow "It"."""
    detail: str = ""


class Check(NamedTuple):
    name: str
    passed: bool | None
    detail: str


def causes_of(attempt: Attempt, threads: Sequence[Thread], listing: Listing) -> list[Cause]:
    """Any number may hold at once."""
    agents = (thread for thread in threads if thread.kind in ("main", "subagent"))
    exchanges = [exchange for _, exchange in in_order(agents)]
    ending = [Cause(_BY_OUTCOME[attempt.outcome])] if attempt.outcome in _BY_OUTCOME else []
    last_failure = exchanges[-1].failure if exchanges else None
    if Flag.PROMPT_TRUNCATED in attempt.flags or OVERFLOW.search(last_failure or ""):
        ending = [Cause("ran out of context")]
    found = [*ending, *_loops(threads), *_malformed(exchanges)]
    if changes_are_known(attempt) and attempt.change and not attempt.change.deleted:
        found += [Cause("changed no file")] * all(file.named for file in listing.work)
    return found


def changes_are_known(attempt: Attempt) -> bool:
    return not {Flag.ARTIFACTS_CUT, Flag.SANDBOX_DIED} & set(attempt.flags)


def checks_of(attempt: Attempt) -> list[Check]:
    """Graders agree on no shape, but most give a list of objects, often under `checks`."""

    def first(check: dict[str, Any], *keys: str) -> Any:
        return next((check[key] for key in keys if check.get(key) is not None), None)

    listed = attempt.checks.get("checks") if isinstance(attempt.checks, dict) else attempt.checks
    return [
        Check(
            as_text(first(check, "label", "name", "id")),
            None if (passed := first(check, "pass", "passed", "ok")) is None else bool(passed),
            as_text(first(check, "detail", "message")),
        )
        for check in (listed if isinstance(listed, list) else ())
        if isinstance(check, dict)
    ]


def failing_checks(attempt: Attempt, grader_log: str) -> list[str]:
    """From the grader's own account, or else from what the usual test runners print."""
    names = [check.name for check in checks_of(attempt) if check.passed is False]
    names = names or list(map("".join, _FAILED_TEST.findall(COLOUR_CODES.sub("", grader_log))))
    return [name[:200] for name in dict.fromkeys(names) if name]


def _loops(threads: Sequence[Thread]) -> Iterator[Cause]:
    def action(reply: Message) -> object:
        """A harness with no tools takes its commands from the text."""
        return [(it.name, it.named_arguments) for it in reply.all(ToolCall)] or reply.text.strip()

    runs = (
        len(list(run))
        for thread in threads
        if thread.kind in ("main", "subagent")
        for _, run in groupby(action(each.reply) for each in thread.exchanges if each.reply)
    )
    if (longest := max(runs, default=0)) >= _LOOP_FROM:
        yield Cause("repeated one command", f"{longest:,} times running")


def _malformed(exchanges: Sequence[Exchange]) -> Iterator[Cause]:
    count = 0
    for exchange in exchanges:
        tools = {tool.name: tool for tool in exchange.tools}
        for call in exchange.reply.all(ToolCall) if exchange.reply and tools else ():
            is_json = call.named_arguments != {"input": call.arguments}
            # A tool with no schema takes free text, as a patch tool does.
            count += call.name not in tools or bool(tools[call.name].parameters and not is_json)
    if count:
        yield Cause("made malformed tool calls", counted(count, "call"))
