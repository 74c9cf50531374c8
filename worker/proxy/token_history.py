"""Turns each call's token ids into a record that holds only those which are new."""

from bisect import bisect_left
from typing import NamedTuple

import orjson

from sweepyard.orchestrator.spec.call import CallTokens

# An agent seldom has more conversations open. One that is forgotten is only stored again.
_REMEMBERED = 32


class Sample(NamedTuple):
    """What the model read and wrote in one call, or why that is not known exactly."""

    prompt_ids: list[int] = []
    sampled_ids: list[int] = []
    logprobs: list[float] = []
    inexact: str | None = None


class TokenHistory:
    """Ids are kept as text, each with a comma after it, since bytes are the quickest to compare."""

    def __init__(self) -> None:
        self._latest: dict[int, bytes] = {}
        """The prompt and reply of each call that no later one has continued, by its number."""

    def add(self, seq: int, sample: Sample) -> CallTokens:
        if sample.inexact:
            return CallTokens(inexact=sample.inexact)
        prompt = _as_text(sample.prompt_ids)
        length, follows = 0, None
        for number, earlier in reversed(self._latest.items()):
            if _is_closer(prompt, earlier, length):
                length, follows = _common_length(prompt, earlier), number
        whole = prompt + _as_text(sample.sampled_ids)
        if whole[length:].translate(None, b"0123456789,"):
            return CallTokens(inexact="The server gave token ids that are not numbers.")
        if follows is not None and length == len(self._latest[follows]):
            del self._latest[follows]
        elif len(self._latest) == _REMEMBERED:
            del self._latest[next(iter(self._latest))]
        self._latest[seq] = whole
        shared = len(sample.prompt_ids) - prompt.count(b",", length)
        return CallTokens.model_construct(  # To check each id again would take a millisecond.
            follows=follows,
            shared=shared,
            new_prompt_ids=sample.prompt_ids[shared:],
            sampled_ids=sample.sampled_ids,
            logprobs=sample.logprobs,
        )


def _as_text(ids: list[int]) -> bytes:
    return orjson.dumps(ids)[1:-1] + b"," if ids else b""


def _is_closer(prompt: bytes, earlier: bytes, length: int) -> bool:
    """Whether they share an id past `length`, or `earlier` ends there and is shared whole."""
    end = earlier.find(b",", length) + 1 or len(earlier)
    next_agrees = end >= length and prompt.startswith(earlier[length:end], length)
    return next_agrees and prompt.startswith(memoryview(earlier)[:length])


def _common_length(prompt: bytes, earlier: bytes) -> int:
    """Up to the end of the last id that the two share."""
    view, sizes = memoryview(earlier), range(len(earlier) + 1)
    differs_at = bisect_left(sizes, True, key=lambda size: not prompt.startswith(view[:size]))
    return earlier.rfind(b",", 0, differs_at - 1) + 1
