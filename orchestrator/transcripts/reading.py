"""A call's bodies as messages."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from orchestrator.spec.call import Call
from orchestrator.transcripts.dialects import DIALECTS, Dialect
from orchestrator.transcripts.messages import Message, Tool, ToolResult


class Reader:
    """Parses each item of a history once, however many calls send it again.

    It knows an item by its identity, since the call log gives equal items as one object.
    """

    def __init__(self) -> None:
        self._parsed: dict[tuple[int, int], tuple[Any, list[Message]]] = {}
        self._joined: dict[tuple[int, int], Message] = {}

    def request(self, call: Call) -> tuple[list[Message], list[Message]]:
        """The system prompt, and the history after it."""
        dialect, body = DIALECTS[call.api], _body(call.request)
        beside = tuple(dialect.system(body))
        history = self._messages(dialect, dialect.history(body))
        start = next((n for n, each in enumerate(history) if each.role != "system"), len(history))
        return [Message("system", beside)] * bool(beside) + history[:start], history[start:]

    def tools(self, call: Call) -> list[Tool]:
        return DIALECTS[call.api].tools(_body(call.request))

    def reply(self, call: Call) -> Message | None:
        dialect = DIALECTS[call.api]
        items = dialect.reply(_body(call.response))
        if not items or call.status >= 400:
            return None
        parts = (part for item in items for part in dialect.message(item).parts)
        return Message("assistant", tuple(parts))

    def _messages(self, dialect: Dialect, items: Iterable[Any]) -> list[Message]:
        messages: list[Message] = []
        for item in items:
            identity = id(dialect), id(item)
            if identity not in self._parsed:
                self._parsed[identity] = item, _results_apart(dialect.message(item))
            for message in self._parsed[identity][1]:
                if message.role == "assistant" and messages and messages[-1].role == "assistant":
                    messages[-1] = self._join(messages[-1], message)
                else:
                    messages.append(message)
        return messages

    def _join(self, first: Message, second: Message) -> Message:
        identity = id(first), id(second)
        if identity not in self._joined:
            self._joined[identity] = replace(first, parts=first.parts + second.parts)
        return self._joined[identity]


def _body(body: Any) -> dict[str, Any]:
    return body if isinstance(body, dict) else {}


def _results_apart(message: Message) -> list[Message]:
    """Anthropic and Gemini put the tools' results in the user's message."""
    results = [Message("tool", (result,)) for result in message.all(ToolResult)]
    rest = tuple(part for part in message.parts if not isinstance(part, ToolResult))
    return [*results, replace(message, parts=rest)] if rest else results
