"""One recorded model call, and what calls use."""

from datetime import datetime
from typing import Any, Literal, Self

from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.model import HarnessApi

Role = Literal["agent", "judge", "user", "scan", "control"]


class Usage(Frozen):
    """None is unknown, and stays unknown in a sum."""

    calls: int = 0
    """Billed calls, whether or not they succeeded."""
    input_tokens: int | None = 0
    """Cached ones included."""
    cached_input_tokens: int | None = 0
    """The input tokens that were read from the provider's cache."""
    output_tokens: int | None = 0
    """Reasoning included."""
    cost_usd: float | None = 0.0
    """In US dollars."""

    def __add__(self, other: Self) -> Self:
        pairs = ((name, mine, getattr(other, name)) for name, mine in vars(self).items())
        return type(self)(**{name: None if None in (a, b) else a + b for name, a, b in pairs})


class CallTokens(Frozen):
    """The ids that the model read and sampled. Those that an earlier call had are not repeated."""

    follows: int | None = None
    """The `seq` of the call with whose prompt and reply this prompt shares its start."""
    shared: int = 0
    """How many ids that start has."""
    new_prompt_ids: list[int] = []
    """The rest of the prompt."""
    sampled_ids: list[int] = []
    """The reply, reasoning and tool calls included."""
    logprobs: list[float] = []
    """One for each sampled id."""
    inexact: str | None = None
    """Why the ids or their log-probabilities cannot be relied on. None are then kept."""


class Call(Frozen):
    seq: int
    """The order in which an attempt's calls began, from 1. A model's check comes last."""
    round: int = 1
    """The agent's round during or after which the call was made."""
    role: Role = "agent"
    """Who made the call. `user` is a simulated one. A control checks a model or a failure."""
    api: HarnessApi
    """The dialect of `request` and `response`: the harness's own."""
    model: str
    """The `provider/model` that served the call, whatever the request names."""
    path: str = ""
    """The path of the URL that the caller used."""
    auxiliary: bool = False
    """Token counts, model lists and the like, which are no turn of a conversation."""
    status: int
    """The HTTP status, or 499 for a call that was ended before its reply."""
    request: Any
    """The body as the caller sent it."""
    response: Any
    """A streamed reply is put together into the shape of an unstreamed one."""
    usage: Usage
    """What this call used and cost."""
    started_at: datetime
    """When the proxy admitted the call."""
    seconds: float
    """How long the call took, waiting included."""
    error: str | None = None
    """Why the call has no whole reply."""
    dropped: tuple[str, ...] = ()
    """What translation or the network policy left out of the request."""
    retries: tuple[str, ...] = ()
    """The provider's faults that the proxy waited out before this reply."""
    provider_fault: bool = False
    """Whether `error` looked like the provider's doing, before any control."""
    departure: str | None = None
    """In a replay: where this request differs from the recorded one."""
    tokens: CallTokens | None = None
    """For an agent's call that was answered, in a sweep with `tokens`."""
