"""An attempt's threads, as turns on a page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from sweepyard.orchestrator.dialects import messages as m
from sweepyard.orchestrator.dialects.payload import as_text
from sweepyard.orchestrator.transcripts.conversation import Exchange, Thread
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.page import Link, Picture, Section, Text, Turn
from sweepyard.orchestrator.web.pages.files import picture
from sweepyard.orchestrator.wording import shortened

_TITLES = {
    "main": "Conversation",
    "subagent": "Sub-agent",
    "side": "Side call",
    "judge": "Judge",
    "scan": "Reader",
    "user": "Simulated user",
}
_LONGEST_TEXT = 20_000
_FOLD_FROM = 1_500

CallAddress = Callable[[int], Address | None]


def thread_sections(
    threads: Sequence[Thread], shown: set[int], call_address: CallAddress
) -> Iterator[Section]:
    """With the calls whose `seq` is in `shown`."""
    for thread in sorted(threads, key=lambda thread: thread.kind not in ("main", "subagent")):
        exchanges = [each for each in thread.exchanges if each.call.seq in shown]
        if not exchanges:
            continue
        note = ""
        if thread.started_by:
            note = f"Started by {thread.started_by[1].name} in call {thread.started_by[0]}."
        key = "conversation" if thread.number == _first_main(threads) else f"thread_{thread.number}"
        yield Section(key, [*turns(exchanges, call_address)], _TITLES[thread.kind], note)


def turns(exchanges: Iterable[Exchange], call_address: CallAddress) -> list[Turn]:
    found: list[Turn] = []
    for exchange in exchanges:
        call = exchange.call
        its = [Turn("system", [Text("The harness rewrote the history here.")])] * exchange.rewritten
        its += (Turn(message.role, list(_blocks(message))) for message in exchange.sent)
        reply = list(_blocks(exchange.reply)) if exchange.reply else []
        if exchange.failure:
            reply.append(_cut(exchange.failure, f"Failed, with status {call.status}", ""))
        address = call_address(call.seq)
        its.append(Turn("assistant", reply, address and Link(f"Call {call.seq}", address)))
        found += (replace(turn, key=f"{call.seq}.{n}") for n, turn in enumerate(its))
    return found


def _first_main(threads: Sequence[Thread]) -> int | None:
    return next((thread.number for thread in threads if thread.kind == "main"), None)


def _blocks(message: m.Message) -> Iterator[Text | Picture]:
    for part in message.parts:
        if message.role == "system" and isinstance(part, m.Text):
            yield _cut(part.text, "System prompt", folded=True)
        else:
            yield from _part(part)


def _part(part: m.Part) -> Iterator[Text | Picture]:
    match part:
        case m.Text(text) if text.strip():
            is_long = len(text) > 2 * _FOLD_FROM
            yield _cut(text.strip(), f"{len(text):,} characters" if is_long else "")
        case m.Reasoning(text):
            yield _cut(text, "Reasoning", folded=True)
        case m.Image():
            yield picture(part.content()) or Text(str(part))
        case m.ToolCall(_, name):
            yield _cut(_arguments(part), name or "Tool call", "")
        case m.ToolResult(_, content, is_error):
            text = m.plain([each for each in content if not isinstance(each, m.Image)])
            yield _cut(text, "Error" if is_error else "Result", "", len(text) > _FOLD_FROM)
            for image in (each for each in content if isinstance(each, m.Image)):
                yield from _part(image)
        case m.Other(kind, json):
            yield _cut(json, kind or "Other", "", folded=True)


def _arguments(call: m.ToolCall) -> str:
    """Without JSON's escapes, which make a script unreadable."""
    named = {name: as_text(value) for name, value in call.named_arguments.items()}
    if len(named) == 1:
        return next(iter(named.values()))
    return "\n".join(f"{name}: {value}" for name, value in named.items())


def _cut(text: str, label: str, language: str | None = None, folded: bool = False) -> Text:
    text = shortened(text, _LONGEST_TEXT, "\n[{:,} more characters are in the raw call]\n")
    return Text(text, label, language, folded)
