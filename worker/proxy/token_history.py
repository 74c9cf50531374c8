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
        length, continues, follows = 0, False, None
        for number, earlier in self._latest.items():
            common = _common_length(prompt, earlier, least=length)
            if common and (common, common == len(earlier)) >= (length, continues):
                length, continues, follows = common, common == len(earlier), number
        if follows is not None and continues:
            del self._latest[follows]
        elif len(self._latest) == _REMEMBERED:
            del self._latest[next(iter(self._latest))]
        self._latest[seq] = prompt + _as_text(sample.sampled_ids)
        shared = len(sample.prompt_ids) - prompt.count(b",", length)
        return CallTokens.model_construct(  # The ids were checked as they were read.
            follows=follows,
            shared=shared,
            new_prompt_ids=sample.prompt_ids[shared:],
            sampled_ids=sample.sampled_ids,
            logprobs=sample.logprobs,
        )


def _as_text(ids: list[int]) -> bytes:
    return orjson.dumps(ids)[1:-1] + b"," if ids else b""


def _common_length(prompt: bytes, earlier: bytes, least: int) -> int:
    """Up to the end of the last id that the two share. 0 if that would be below `least`."""
    if prompt.startswith(earlier):
        return len(earlier)
    view = memoryview(earlier)
    if not prompt.startswith(view[:least]):
        return 0
    sizes = range(len(earlier) + 1)
    differs_at = bisect_left(sizes, True, key=lambda size: not prompt.startswith(view[:size]))
    return earlier.rfind(b",", 0, differs_at - 1) + 1
