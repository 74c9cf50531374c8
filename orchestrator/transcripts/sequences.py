"""A trial's token ids as sequences to train on.

A call joins a sequence only if all of that sequence's ids begin its prompt. So each sampled token
stands after exactly what the model read before it, and is in one sequence alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import eq
from typing import Literal

from sweepyard.orchestrator.spec.call import Call, CallTokens
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.transcripts.conversation import Exchange, Thread, threads_of

Break = Literal[
    "subagent",
    "side_call",
    "new_conversation",
    "history_rewritten",
    "tools_changed",
    "prompt_retokenized",
    "reply_retokenized",
    "branched",
]
_NEW_THREAD: dict[str, Break] = {"subagent": "subagent", "side": "side_call"}
_UNRECORDED = "Its token ids were not recorded."


@dataclass(frozen=True)
class TokenSequence:
    prompt_ids: list[int]
    completion_ids: list[int]
    """From the first sampled token to the last, with whatever the model was told in between."""
    loss_mask: list[int]
    """1 for each token that the model sampled, and 0 for the others."""
    logprobs: list[float]
    """0 where the mask is 0."""
    calls: list[int]
    """The `seq` of each call in it."""
    thread: str
    """`main`, `subagent`, or `side` for a title or the like."""
    break_reason: Break | None
    """Why it does not go on from an earlier sequence. None for a trial's first."""


@dataclass(frozen=True)
class Rollout:
    result: Result
    sequences: list[TokenSequence]
    inexact_calls: dict[int, str]
    """Why each of these answered calls is in no sequence, by its `seq`."""

    @property
    def reward(self) -> float | None:
        """None for a trial that was cancelled, or that a fault ended. That is not a 0."""
        return self.result.reward


def rollout_of(result: Result, calls: Sequence[Call]) -> Rollout:
    own = [call for call in calls if call.role == "agent" and not call.auxiliary]
    chains = _chains({call.seq: call.tokens for call in own if call.tokens})
    inexact = {
        call.seq: (call.tokens and call.tokens.inexact) or _UNRECORDED
        for call in own
        if call.error is None and call.seq not in chains
    }
    found = (each for thread in threads_of(own) for each in _begun_in(thread, chains))
    sequences = sorted(found, key=lambda each: each.calls[0])
    sequences[:1] = (replace(first, break_reason=None) for first in sequences[:1])
    return Rollout(result, sequences, inexact)


@dataclass
class _Chain:
    """A sequence as it grows."""

    ids: list[int]
    replies: dict[int, range] = field(default_factory=dict)
    """Where each call's sampled ids are, by its `seq`."""
    logprobs: list[float] = field(default_factory=list)
    """Of the sampled ids alone."""

    def extend(self, seq: int, tokens: CallTokens) -> None:
        self.ids += tokens.new_prompt_ids
        self.replies[seq] = range(len(self.ids), len(self.ids) + len(tokens.sampled_ids))
        self.ids += tokens.sampled_ids
        self.logprobs += tokens.logprobs

    @property
    def first(self) -> int:
        return next(iter(self.replies))

    def as_sequence(self, thread: str, reason: Break) -> TokenSequence:
        mask, start = [0] * len(self.ids), self.replies[self.first].start
        for reply in self.replies.values():
            mask[reply.start : reply.stop] = [1] * len(reply)
        given = iter(self.logprobs)
        logprobs = [next(given) if sampled else 0.0 for sampled in mask[start:]]
        prompt, completion = self.ids[:start], self.ids[start:]
        return TokenSequence(
            prompt, completion, mask[start:], logprobs, list(self.replies), thread, reason
        )


def _chains(recorded: dict[int, CallTokens]) -> dict[int, _Chain]:
    """By the `seq` of each exact call. A call may follow one that began after it."""
    followers = defaultdict[int | None, list[int]](list)
    for seq, tokens in recorded.items():
        if not tokens.inexact:
            followers[tokens.follows].append(seq)
    chains, ready = dict[int, _Chain](), followers[None]
    for seq in ready:
        tokens = recorded[seq]
        chain = _Chain([]) if tokens.follows is None else chains[tokens.follows]
        if tokens.shared < len(chain.ids):
            chain = _Chain(chain.ids[: tokens.shared])
        chain.extend(seq, tokens)
        chains[seq] = chain
        ready += followers[seq]
    return chains


def _begun_in(thread: Thread, chains: dict[int, _Chain]) -> Iterator[TokenSequence]:
    since: list[Exchange] = []
    """From the thread's last exact call on."""
    for exchange in thread.exchanges:
        chain = chains.get(seq := exchange.call.seq)
        if chain and seq == chain.first:
            if since:
                reason = _why_apart([*since, exchange], chains)
            else:
                reason = _NEW_THREAD.get(thread.kind, "new_conversation")
            yield chain.as_sequence(thread.kind, reason)
        if chain:
            since = [exchange]
        elif since:
            since.append(exchange)


def _why_apart(exchanges: list[Exchange], chains: dict[int, _Chain]) -> Break:
    """Why the last of a thread's exchanges does not go on from the first."""
    before, now = exchanges[0], exchanges[-1]
    if any(each.rewritten for each in exchanges[1:]):
        return "history_rewritten"
    if before.tools != now.tools:
        return "tools_changed"
    earlier, later = chains[before.call.seq], chains[now.call.seq]
    reply = earlier.replies[before.call.seq]
    same = sum(takewhile(bool, map(eq, earlier.ids[: reply.stop], later.ids)))
    if same == reply.stop:
        return "branched"
    return "reply_retokenized" if same >= reply.start else "prompt_retokenized"
