"""What an attempt's calls have used, the limits on that, and their record."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import orjson

from sweepyard.orchestrator.archive.call_log import CallLogWriter
from sweepyard.orchestrator.dialects.payload import estimated_tokens
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.call import Call, Role, Usage
from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.prices import Tariff, Tokens
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.proxy.token_history import Sample, TokenHistory
from sweepyard.worker.proxy.truncation import TruncationCheck

BUDGET_GONE = "The sweep's budget is spent."

UNNUMBERED = 0
"""A model's check is numbered last, so that the agent's calls count from 1 in every trial."""

_WRITE_DELAY = 0.25
_MAX_PENDING_BYTES = 2**20


class CallRecord(NamedTuple):
    call: Call
    charged: Usage
    """What counts against limits, where there is no room for unknowns."""
    flags: set[Flag]
    request_bytes: int
    offers_tools: bool
    effort: str | None
    """As it reached the provider."""
    replayed: bool
    sample: Sample | None


class Account:
    def __init__(self, grant: Grant) -> None:
        self._grant = grant
        self.scrubber = grant.scrubber or Scrubber.of(grant.credentials)
        self.recorder = _Recorder(grant.calls_path, self.scrubber, self.stop)
        self.usage = defaultdict[Role, Usage](Usage)
        self.flags: set[Flag] = set()
        self.stopped: asyncio.Future[Outcome | Fault] = asyncio.get_running_loop().create_future()
        self.stop_reason: str | None = None
        self.evidence: list[str] = []
        self.dropped: dict[str, None] = {}
        self._unnumbered: list[Call] = []
        self._last_seq = 0
        self._truncation = TruncationCheck()
        self._tokens = TokenHistory()
        self._efforts = Counter[tuple[bool, str | None]]()
        self._used = defaultdict[str, float](float)
        """What counts against the trial's limits, by unit."""

    @property
    def effort(self) -> str | None:
        """Titles and summaries offer no tools, and count only where no call offered any."""
        answered = +self._efforts
        return max(answered, key=lambda key: (key[0], answered[key]))[1] if answered else None

    def stop(self, ending: Outcome | Fault, reason: str | None = None) -> None:
        if not self.stopped.done():
            self.stop_reason = reason or str(ending)
            self.stopped.set_result(ending)

    async def admit(self, *, billed: bool) -> bool:
        """For an agent's call. False once the attempt is stopped, as by a call past a limit."""
        affordable = not billed or await self._grant.meter.may_spend()
        # A trial that has met its own limit needs no more money, and so keeps its score.
        if self.recorder.full:
            reason = "This trial's calls have filled the room for their record."
            self.stop(Outcome.OVER_BUDGET, reason)
        elif billed and (limit := self._limit_reached()):
            self.stop(Outcome.OVER_BUDGET, f"This trial has used its {limit}.")
        elif not affordable:
            self.stop(Fault(Outcome.CANCELLED, BUDGET_GONE))
        elif billed:
            self._used["calls"] += 1
        return not self.stopped.done()

    def add(self, record: CallRecord) -> None:
        call, charged = record.call, record.charged
        self.usage[call.role] += charged if Flag.USAGE_ESTIMATED in record.flags else call.usage
        self.flags |= set() if call.role == "control" else record.flags
        if call.role == "agent" and not call.auxiliary:
            self.dropped |= dict.fromkeys(call.dropped)
            counts = call.error is None and not (record.replayed and self._grant.fork_at)
            self._efforts[record.offers_tools, record.effort] += counts
            if self._truncation.is_truncated(call, record.request_bytes):
                self.flags.add(Flag.PROMPT_TRUNCATED)
        if call.role == "agent" and call.provider_fault:
            self._used["calls"] -= charged.calls
        elif call.role == "agent":
            self._used["tokens"] += (charged.input_tokens or 0) + (charged.output_tokens or 0)
            self._used["dollars"] += charged.cost_usd or 0
        if charged.cost_usd and not (record.replayed or self._grant.only_replays):
            self._grant.meter.spent(charged.cost_usd)
        self._last_seq = max(self._last_seq, call.seq)
        if call.seq == UNNUMBERED:
            self._unnumbered.append(call)
        else:
            self.recorder.add(self._with_tokens(call, record.sample), record.request_bytes)

    def _with_tokens(self, call: Call, sample: Sample | None) -> Call:
        if sample is None:
            return call
        text = orjson.dumps([call.request, call.response])
        if self.scrubber.scrub(text) != text:
            sample = Sample(inexact="The call held a secret, which its ids would give away.")
        return call.model_copy(update={"tokens": self._tokens.add(call.seq, sample)})

    async def close(self) -> None:
        """Raises Fault if any call went unrecorded."""
        for seq, call in enumerate(self._unnumbered, start=self._last_seq + 1):
            self.recorder.add(call.model_copy(update={"seq": seq}), 0)
        self._unnumbered.clear()
        await self.recorder.close()

    def _limit_reached(self) -> str | None:
        """A call is let in while no limit is used up, so the last one may pass it."""
        limits = self._grant.limits
        units = {"calls": limits.calls, "tokens": limits.tokens, "dollars": limits.cost_usd}
        for unit, limit in units.items():
            if limit is not None and self._used[unit] >= limit:
                return f"{limit} {unit}"
        return None


class Pricing:
    """What a call to one model used and cost: by the provider's word, or else by estimate."""

    def __init__(self, tariff: Tariff | None) -> None:
        self._tariff = tariff
        self._last: tuple[int, Tokens] | None = None

    def measured(self, sent_bytes: int, tokens: Tokens, *, typical: bool) -> Usage:
        """Later estimates start from the last typical call."""
        usage = self._priced(tokens)
        self._last = (sent_bytes, tokens) if typical else self._last
        return usage

    def estimated(self, sent_bytes: int, received_bytes: int, so_far: Tokens | None) -> Usage:
        """`so_far` is what the start of a stream has reported."""
        tokens = so_far or self._like_the_last(sent_bytes)
        output = max(tokens.output, estimated_tokens(received_bytes))
        return self._priced(tokens._replace(output=output))

    def _like_the_last(self, sent_bytes: int) -> Tokens:
        """An agent's request is, as a rule, its last one and a little more."""
        if self._last is None:
            return Tokens(estimated_tokens(sent_bytes), 0)
        last_bytes, last = self._last
        read = last.input * sent_bytes // last_bytes
        cached = min(last.input, read) if last.cache_read or last.cache_write else 0
        return Tokens(read, 0, cache_read=cached)

    def _priced(self, tokens: Tokens) -> Usage:
        return Usage(
            calls=1,
            input_tokens=tokens.input,
            cached_input_tokens=tokens.cache_read,
            output_tokens=tokens.output,
            cost_usd=self._tariff(tokens) if self._tariff else None,
        )


class _Recorder:
    """Writes calls to the log in batches, so that no call waits for the last one's record."""

    def __init__(self, path: Path, scrubber: Scrubber, failed: Callable[[Fault], None]) -> None:
        self._log = CallLogWriter(path, scrubber)
        self._failed = failed
        self._pending: list[Call] = []
        self._pending_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._fault: Fault | None = None

    @property
    def full(self) -> bool:
        return self._log.full

    def add(self, call: Call, size: int) -> None:
        self._pending.append(call)
        self._pending_bytes += size
        if self._pending_bytes > _MAX_PENDING_BYTES:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_WRITE_DELAY, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        calls, self._pending, self._pending_bytes, self._timer = self._pending, [], 0, None
        if not calls or self._fault:
            return
        try:
            self._log.write(*calls)
        except OSError as error:
            self._fault = _unwritable(error)
            self._failed(self._fault)

    async def close(self) -> None:
        """Raises Fault if any call went unrecorded."""
        self.flush()
        fault, self._fault = self._fault, None
        if fault:
            raise fault
        if self._log.size:
            try:
                await asyncio.to_thread(self._log.close)
            except OSError as error:
                raise _unwritable(error) from error


def _unwritable(error: OSError) -> Fault:
    return Fault(Outcome.INFRA_ERROR, f"Cannot record model calls: {error}", transient=True)
