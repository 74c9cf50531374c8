"""An attempt's calls as the threads of a conversation.

The wire has no thread ids. A call belongs to the thread whose last request it extends or, where
the harness has edited the history, to the thread whose reply it answers.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from sweepyard.orchestrator.dialects.messages import (
    Message,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from sweepyard.orchestrator.dialects.payload import as_object, as_text
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.transcripts.reading import Reader

# Bounds the search when very many threads open, or are answered, in the same words.
_CANDIDATES = 32
_SHORTEST_BRIEF = 12
_Speaker = Literal["judge", "user", "scan"]
_OTHER_SPEAKERS: dict[str, _Speaker] = {role: role for role in get_args(_Speaker)}


@dataclass(frozen=True)
class Exchange:
    call: Call
    sent: tuple[Message, ...]
    """What this request added to its thread."""
    reply: Message | None
    """None if the call failed."""
    system: list[Message]
    history: list[Message]
    """With `system`, all that the model was given."""
    tools: list[Tool]
    rewritten: bool = False
    """The harness changed or dropped some of what came before, as compaction does."""

    @property
    def failure(self) -> str | None:
        """Why there is no reply, or only the start of one."""
        call = self.call
        if self.reply:
            return call.error
        return call.error or f"Status {call.status}: {as_text(call.response)[:1000]}"


@dataclass(eq=False)
class Thread:
    number: int
    """From 1, in order of the first call."""
    kind: Literal["main", "subagent", "side"] | _Speaker = "main"
    """Each fresh start of the harness is another `main`. `side` is for titles and the like."""
    exchanges: list[Exchange] = field(default_factory=list)
    started_by: tuple[int, ToolCall] | None = None
    """For a sub-agent: the `seq` of the call that asked for it, and the tool call in its reply."""

    @property
    def is_agents(self) -> bool:
        return self.kind not in _OTHER_SPEAKERS

    @property
    def messages(self) -> list[Message]:
        return [
            message
            for exchange in self.exchanges
            for message in (*exchange.sent, exchange.reply)
            if message
        ]


class _Threader:
    def __init__(self) -> None:
        self.threads: list[Thread] = []
        self._reader = Reader()
        self._by_key: dict[int, deque[Thread]] = defaultdict(lambda: deque(maxlen=_CANDIDATES))
        self._by_response: dict[str, tuple[Thread, Exchange]] = {}
        self._with_tools: deque[Thread] = deque(maxlen=_CANDIDATES)

    def add(self, call: Call) -> None:
        system, history = self._reader.request(call)
        history = self._stored_history(call) + history
        fits = (_fit(thread, call, system, history) for thread in self._candidates(call, history))
        fit = max(filter(None, fits), key=lambda fit: fit.closeness, default=None)
        introduced = fit and _opening(fit.thread.exchanges[-1].system) == _opening(system)
        sent = (*(() if introduced else system), *history[fit.new_from if fit else 0 :])
        reply, tools = self._reader.reply(call), self._reader.tools(call)
        exchange = Exchange(call, sent, reply, system, history, tools, bool(fit and fit.rewritten))
        thread = fit.thread if fit else self._start(exchange)
        thread.exchanges.append(exchange)
        for message in filter(None, (*history[:1], reply)):
            if thread not in self._by_key[message.key]:
                self._by_key[message.key].append(thread)
        if response_id := _field(call.response, "id"):
            self._by_response[response_id] = thread, exchange

    def _stored_history(self, call: Call) -> list[Message]:
        """What the Responses API kept on the provider's side."""
        found = self._by_response.get(_field(call.request, "previous_response_id"))
        return [*found[1].history, *filter(None, [found[1].reply])] if found else []

    def _candidates(self, call: Call, history: list[Message]) -> list[Thread]:
        answered = _last_reply(history)
        keys = [each.key for each in history[:1] + history[answered : answered + 1]]
        found = {thread for key in keys for thread in self._by_key.get(key, ())}
        return [thread for thread in found if thread.exchanges[0].call.role == call.role]

    def _start(self, first: Exchange) -> Thread:
        thread = Thread(len(self.threads) + 1)
        if role := _OTHER_SPEAKERS.get(first.call.role):
            thread.kind = role
        elif first.tools:
            thread.started_by = _brief_for(first, self._with_tools)
            thread.kind = "subagent" if thread.started_by else "main"
            if thread.kind == "main" or len(self._with_tools) < _CANDIDATES:
                self._with_tools.append(thread)
        elif self._with_tools:
            thread.kind = "side"
        self.threads.append(thread)
        return thread


def threads_of(calls: Iterable[Call]) -> list[Thread]:
    """Those of every role. Leaves out controls and auxiliary calls."""
    threader = _Threader()
    for call in sorted(calls, key=lambda call: call.seq):
        if call.role in ("agent", *_OTHER_SPEAKERS) and not call.auxiliary:
            threader.add(call)
    _mark_side_calls([thread for thread in threader.threads if thread.kind == "main"])
    return threader.threads


def in_order(threads: Iterable[Thread]) -> list[tuple[Thread, Exchange]]:
    pairs = ((thread, exchange) for thread in threads for exchange in thread.exchanges)
    return sorted(pairs, key=lambda pair: pair[1].call.seq)


def words_of(message: Message) -> str:
    """All that it says, with its reasoning and its tool calls, as plain text."""

    def of(part: Part) -> str:
        if isinstance(part, ToolCall):
            return "\n".join((part.name, *map(as_text, part.named_arguments.values())))
        return part.text if isinstance(part, Text | Reasoning | ToolResult) else str(part)

    return "\n".join(map(of, message.parts))


@dataclass(frozen=True)
class _Fit:
    thread: Thread
    new_from: int
    rewritten: bool
    closeness: tuple[int, bool, int]


def _fit(thread: Thread, call: Call, system: list[Message], history: list[Message]) -> _Fit | None:
    last = thread.exchanges[-1]
    shared = _shared(last.history, history)
    answered = _last_reply(history)
    same_system = [each.key for each in system] == [each.key for each in last.system]
    replies = (each.reply.key for each in reversed(thread.exchanges) if each.reply)
    answers_it = answered >= 0 and history[answered].key in replies
    repeats_it = same_system and call.round == last.call.round
    if shared == len(last.history) and (repeats_it or answered >= 0):
        echoed = shared < len(history) and history[shared].role == "assistant"
        answered_before = bool(last.reply and last.reply.parts and not last.failure)
        new_from = shared + (echoed and last.reply is not None)
        rewritten = not same_system or (answered_before and not echoed)
    elif answers_it:
        new_from, rewritten = max(shared, answered + 1), True
    else:
        return None
    return _Fit(thread, new_from, rewritten, (shared, answers_it, last.call.seq))


def _opening(system: list[Message]) -> list[str]:
    """Another role opens in other words. A date or a listing further down changes all the time."""
    return [message.text[:100] for message in system[:1]]


def _shared(earlier: list[Message], later: list[Message]) -> int:
    for count, (one, other) in enumerate(zip(earlier, later, strict=False)):
        if one is not other and one.key != other.key:
            return count
    return min(len(earlier), len(later))


def _last_reply(history: list[Message]) -> int:
    return next((n for n in reversed(range(len(history))) if history[n].role == "assistant"), -1)


def _brief_for(first: Exchange, threads: Iterable[Thread]) -> tuple[int, ToolCall] | None:
    """The tool call, still unanswered, that has the most of this opening in an argument."""
    opening = "\n".join(message.text for message in first.sent if message.role != "assistant")
    briefs = [
        (len(argument), last.call.seq, tool_call)
        for last in (thread.exchanges[-1] for thread in threads)
        if last.reply and last.call.round == first.call.round
        for tool_call in last.reply.all(ToolCall)
        for argument in tool_call.named_arguments.values()
        if isinstance(argument, str)
        and len(argument.strip()) >= _SHORTEST_BRIEF
        and argument.strip() in opening
        and last.system != first.system
    ]
    return max(briefs, key=lambda brief: brief[0])[1:] if briefs else None


def _mark_side_calls(threads: list[Thread]) -> None:
    """Tells a title from the work of a harness that has no tools, which takes hindsight."""
    plain = [thread for thread in threads if not thread.exchanges[0].tools]
    longest = max(plain, key=_length, default=None)
    for thread in plain:
        apart = longest and thread.exchanges[0].system != longest.exchanges[0].system
        if apart or len(plain) < len(threads):
            thread.kind = "side"


def _length(thread: Thread) -> int:
    last = thread.exchanges[-1]
    return sum(len(message.text) for message in (*last.system, *last.history))


def _field(body: object, name: str) -> str:
    return as_text(as_object(body).get(name))
