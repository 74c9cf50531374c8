"""A transcript as a reader is shown it: lines of JSON, in parts that fit its window."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from sweepyard.orchestrator.transcripts.conversation import Thread, in_order, words_of

SHORTEST_QUOTE = 8
"""In characters. Less could be found in any transcript."""

# A model's server may take these for the marks between messages, even inside of one.
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c]|/?s>|(start|end)_of_turn>|[be]os>)|\[(?=/?INST\])")


class Turn(NamedTuple):
    role: str
    text: str
    call: int | None = None

    @property
    def line(self) -> str:
        """JSON escapes quotes and line breaks, so no text can end its turn or begin another."""
        text = orjson.dumps({"role": self.role, "text": self.text}).decode()
        escaped = _CONTROL_TOKEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        return re.sub("[\x85\u2028\u2029]", r"\\n", escaped)

    @property
    def size(self) -> int:
        return len(self.line.encode()) + 1

    def holds(self, quote: str) -> bool:
        """Word for word, however the words are spaced."""
        quote, text = " ".join(quote.split()), " ".join(self.text.split())
        return bool(quote) and (quote == text or (len(quote) >= SHORTEST_QUOTE and quote in text))


def turns_of(threads: Iterable[Thread]) -> Iterator[Turn]:
    """The work of the agent and its sub-agents, each message once."""
    for thread, exchange in in_order(it for it in threads if it.kind in ("main", "subagent")):
        whose, seq = "sub-agent's " * (thread.kind == "subagent"), exchange.call.seq
        for message in filter(None, (*exchange.sent, exchange.reply)):
            if text := words_of(message).strip():
                yield Turn(whose + message.role, text, seq)
        if exchange.failure:
            yield Turn("error", exchange.failure, seq)


def in_parts(turns: Iterable[Turn], room: int) -> list[Sequence[Turn]]:
    """Each of at most `room` bytes. A turn that is longer is cut up, and none of it is left out."""
    parts: list[list[Turn]] = []
    left = 0
    for piece, size in (each for turn in turns for each in _pieces(turn, room)):
        if size > left:
            parts.append([])
            left = room
        parts[-1].append(piece)
        left -= size
    return list(parts)


def _pieces(turn: Turn, room: int) -> Iterator[tuple[Turn, int]]:
    if (size := turn.size) <= room or len(turn.text) < 2:
        yield turn, size
        return
    step = max(1, len(turn.text) // (size // room + 1))
    for start in range(0, len(turn.text), step):
        yield from _pieces(turn._replace(text=turn.text[start : start + step]), room)
