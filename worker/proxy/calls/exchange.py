"""One call: sent upstream, sent again while the provider's faults pass, and answered."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any

import orjson

from sweepyard.orchestrator.dialects.dialect import Endpoint, Notes
from sweepyard.orchestrator.dialects.payload import JSON_TYPE, parse
from sweepyard.orchestrator.spec.call import Call, Role, Usage
from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.proxy.accounting import CallRecord
from sweepyard.worker.proxy.calls.delivery import EVENT_STREAM, Caller, Delivery
from sweepyard.worker.proxy.calls.outgoing import prepare
from sweepyard.worker.proxy.calls.translation import MALFORMED
from sweepyard.worker.proxy.faults.failures import Cause, Failure, Reply
from sweepyard.worker.proxy.faults.provider_errors import from_status
from sweepyard.worker.proxy.faults.settings import effort_of, named_settings, settings_of
from sweepyard.worker.proxy.faults.waiting import RetryPolicy, StallClock
from sweepyard.worker.proxy.token_history import Sample
from sweepyard.worker.proxy.upstreams.route import Route
from sweepyard.worker.proxy.upstreams.upstream import ABANDONED, Answer, Outgoing, Request

_UNKNOWN = Usage(
    calls=1, input_tokens=None, cached_input_tokens=None, output_tokens=None, cost_usd=None
)


@dataclass(frozen=True)
class CallContext:
    seq: int
    round: int
    role: Role
    network: NetworkMode
    retry_policy: RetryPolicy
    clock: StallClock
    rate_limited: Callable[[Model], None]
    started: float = field(default_factory=time.monotonic)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class State(Enum):
    """A call goes from SENDING to WAITING and back, until it reaches one of the others."""

    SENDING = auto()
    WAITING = auto()
    ANSWERED = auto()
    FAILED = auto()
    """Another try would not help, or the caller already has a part of the reply."""
    GAVE_UP = auto()
    """The provider's fault outlasted the retry policy."""
    ABANDONED = auto()
    """The caller hung up, or its time ran out, while a try was under way."""


@dataclass
class _Try:
    """One trip upstream, as far as it got."""

    outgoing: Outgoing | None = None
    answer: Answer | None = None
    delivery: Delivery | None = None
    billed: bool = False
    started: float = field(default_factory=time.monotonic)


class Exchange:
    """Others read `state` and `failure`, and only this class writes them."""

    def __init__(self, request: Request, route: Route, caller: Caller, context: CallContext):
        self.request, self.route, self.caller, self.context = request, route, caller, context
        self.state = State.SENDING
        self.failure: Failure | None = None
        """The last try's, unless a later try is being answered."""
        self._try = _Try()
        self._notes = Notes(route.model, request.body, route.reasoning)
        self._refused_settings = set(route.refused_settings)
        self._retries: list[str] = []
        self._error_reply: bytes | None = None
        self._ended: float | None = None

    @property
    def answered(self) -> bool:
        """True a little before ANSWERED, since a stream's usage follows its last word."""
        delivery = self._try.delivery
        return self.failure is None and delivery is not None and delivery.finished

    @property
    def final_failure(self) -> Failure | None:
        return self.failure if self.state in (State.FAILED, State.GAVE_UP) else None

    @property
    def translated(self) -> bool:
        return self._try.outgoing is None or self._try.outgoing.translated

    @property
    def begun(self) -> bool:
        return self._try.delivery is not None and self._try.delivery.begun

    @property
    def sample(self) -> Sample | None:
        return self._try.answer.sample if self._try.answer and self.answered else None

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self.context.started

    @property
    def try_seconds(self) -> float:
        return self.context.started + self.seconds - self._try.started

    @property
    def silent_seconds(self) -> float:
        """How long the model had said nothing when the call ended. A keep-alive is nothing."""
        heard_at = self._try.delivery.heard_at if self._try.delivery else None
        return self.context.started + self.seconds - (heard_at or self.context.started)

    def describe(self) -> str:
        if failure := self.final_failure:
            return f"{self.route.model.use}: {failure} (status {failure.status})"
        return f"{self.route.model.use}: It said nothing for {self.silent_seconds:.0f} s"

    async def run(self) -> None:
        """Delivers a reply. A failure is kept from the caller until `report_failure`."""
        first_failed_at = None
        is_held_back = self.request.stream and self.route.model.tokens
        keeping_alive = asyncio.create_task(self._keep_alive()) if is_held_back else None
        try:
            with self.context.clock.call():
                while self.state is State.SENDING:
                    tried_at = time.monotonic()
                    try:
                        await self._send()
                        self.state = State.ANSWERED
                    except Failure as failure:
                        self.failure = failure
                        if self.state is State.SENDING and not self._can_mend(failure):
                            # The first try may have been long at work, which is no waiting.
                            first_failed_at = first_failed_at or time.monotonic()
                            self.state = await self._wait(failure, tried_at, first_failed_at)
        finally:
            if keeping_alive:
                keeping_alive.cancel()
            self.abandon()

    async def _keep_alive(self) -> None:
        """A harness gives up on a silent stream, and a reply with token ids comes all at once."""
        dialect = self.request.dialect
        while True:
            await asyncio.sleep(self.context.retry_policy.keep_alive)
            if not self.begun:
                opening = b"" if self.caller.streaming else dialect.opening(self._notes)
                await self.caller.stream(opening + dialect.keep_alive)

    def abandon(self) -> None:
        """Ends a call that is still open. One that was waiting out a fault has failed by it."""
        self._ended = self._ended or time.monotonic()
        if self.state is State.WAITING or (self.state is State.SENDING and self._gave_up_on_us):
            self.state = State.FAILED
        elif self.state is State.SENDING:
            self.state = State.ANSWERED if self.answered else State.ABANDONED

    @property
    def _gave_up_on_us(self) -> bool:
        return self.caller.gone and self.failure is not None and self.failure.cause.passes

    def reply(self) -> Any:
        """What the harness got, in the shape of an unstreamed reply."""
        if self._error_reply is not None:
            try:
                return parse(self._error_reply)
            except ValueError:
                return self._error_reply.decode(errors="replace")
        return self._try.delivery.harness_reply() if self._try.delivery else None

    def record(self) -> CallRecord:
        usage, charged = self._usage()
        request, context, failure, last = self.request, self.context, self.failure, self._try
        cause = failure.cause if failure else None
        error = None if self.answered else str(failure or "Ended before its reply was whole.")
        departure = last.answer.departure if last.answer else None
        call = Call(
            seq=context.seq,
            round=context.round,
            role=context.role,
            api=request.dialect.api,
            model=self.route.model.use,
            path=request.path,
            auxiliary=not self._is_turn,
            status=self._status(),
            request=request.body,
            response=self.reply(),
            usage=usage,
            started_at=context.started_at,
            seconds=round(self.seconds, 4),
            error=error,
            dropped=tuple(dict.fromkeys(self._notes.dropped)),
            retries=tuple(self._retries),
            provider_fault=cause not in (None, Cause.AGENT),
            departure=error if cause is Cause.DEPARTURE else departure,
        )
        flags = {
            Flag.USAGE_ESTIMATED: usage is _UNKNOWN and not self.answered,
            Flag.REPLAY_DEPARTED: call.departure,
            Flag.PROVIDER_SEARCH: last.delivery and last.delivery.searched(),
        }
        effort = effort_of(last.outgoing.body, last.outgoing.dialect) if last.outgoing else None
        raised = set(filter(flags.get, flags))
        size, replayed = len(request.raw), bool(last.answer and last.answer.recorded_usage)
        sample = self.sample if context.role == "agent" else None
        return CallRecord(
            call, charged, raised, size, request.offers_tools, effort, replayed, sample
        )

    def _status(self) -> int:
        if failure := self.final_failure:
            return 400 if failure.overflow and self.translated else failure.status
        return 200 if self.answered else ABANDONED

    def _usage(self) -> tuple[Usage, Usage]:
        """What is recorded, and what is charged."""
        last, pricing = self._try, self.route.pricing
        if not self.request.endpoint.billed:
            return Usage(), Usage()
        if last.answer and (recorded := last.answer.recorded_usage):
            return recorded.model_copy(update={"cost_usd": 0.0}), recorded
        if not (last.billed and last.outgoing):
            return Usage(calls=1), Usage(calls=1)
        sent, tokens = len(last.outgoing.raw), None
        reply = last.delivery.provider_reply() if last.delivery else {}
        with contextlib.suppress(*MALFORMED):
            tokens = last.outgoing.dialect.tokens(reply)
            if tokens and last.delivery and last.delivery.finished:
                return (
                    usage := pricing.measured(sent, tokens, typical=self.context.role != "control")
                ), usage
            return _UNKNOWN, pricing.estimated(sent, len(orjson.dumps(reply)), tokens)
        return _UNKNOWN, pricing.estimated(sent, len(orjson.dumps(reply)), None)

    async def _send(self) -> None:
        route, outgoing = self.route, self._try.outgoing
        if outgoing is None:
            self._notes.dropped.clear()
            outgoing = prepare(
                self.request, route, self.context.network, self._refused_settings, self._notes
            )
        this = self._try = _Try(outgoing, billed=True)
        try:
            async with route.upstream.send(outgoing) as answer:
                this.answer = answer
                if answer.status >= 300:
                    body = await answer.read()
                    raise from_status(answer.status, answer.headers, body, outgoing.dialect.api)
                self.failure = None
                this.delivery = Delivery(outgoing, self.caller, route.keys, self._notes)
                await this.delivery.carry(answer)
        except Failure as failure:
            this.billed = self.begun
            self._reconsider(failure)
            raise
        finally:
            if self.answered and self.request.endpoint.billed:
                route.answered |= self.context.role != "control"
                route.refused_settings |= self._refused_settings

    def _reconsider(self, failure: Failure) -> None:
        """Corrects a failure's cause by what the attempt's earlier calls have shown."""
        if self._try.answer and self._try.answer.recorded_usage:
            failure.cause, failure.about_content = Cause.AGENT, True  # Only these are replayed.
        elif failure.status in (404, 405) and (self.route.answered or not self._is_turn):
            # The model is there. So what is missing was the agent's idea, or will be back.
            lapse = self.route.answered and self.route.model.name in str(failure)
            failure.cause = Cause.OUTAGE if lapse else Cause.AGENT
        elif failure.refuses_setting and not self.route.answered:
            failure.about_content = False  # No conversation has grown too long for the cap yet.

    @property
    def _is_turn(self) -> bool:
        return self.request.endpoint is Endpoint.TURN

    def _can_mend(self, failure: Failure) -> bool:
        """Whether the failure has shown a better way to put the request."""
        tried = self._try.outgoing
        if tried is None or self.caller.streaming:
            return False
        if tried.dialect is self.route.upstream.dialect(self.request):
            rejected = failure.cause is Cause.AGENT and not failure.about_content
            if not (failure.refuses_setting or (rejected and tried.translated)):
                return False
            # A guess, which binds later calls only if it gets this one answered.
            named = named_settings(failure, settings_of(tried.body, tried.dialect))
            if named <= self._refused_settings:
                return False
            self._refused_settings |= named
        self._try = _Try()
        return True

    async def _wait(self, failure: Failure, tried_at: float, first_failed_at: float) -> State:
        """Returns SENDING once it is time for another try."""
        if not (failure.cause.passes and self.request.endpoint.billed):
            return State.FAILED
        if str(failure) in self.route.lasting_errors:
            return State.FAILED
        policy, clock = self.context.retry_policy, self.context.clock
        if failure.cause is Cause.RATE_LIMIT:
            self.context.rate_limited(self.route.model)
        with clock.waiting(tried_at):
            if self._try.delivery and self._try.delivery.committed:
                return State.GAVE_UP if clock.seconds > policy.attempt else State.FAILED
            waited = time.monotonic() - first_failed_at
            pause = policy.pause(failure, len(self._retries), waited, clock.seconds)
            if pause is None:
                return State.GAVE_UP
            self._retries.append(f"{failure.status}: {failure}")
            self.state, self._try = State.WAITING, _Try(self._try.outgoing)
            await asyncio.sleep(pause)
        return State.SENDING

    async def report_failure(self) -> None:
        if not (failure := self.final_failure):
            return
        scrub, own = self.route.keys.scrub, self._in_harness_words(failure)
        reply = failure.original if failure.original and not self.translated else own
        in_stream = reply.content_type == EVENT_STREAM
        if not self.caller.streaming:
            reply = own if in_stream and not self.request.stream else reply
            self._error_reply = scrub(own.body if in_stream else reply.body)
            headers = {"content-type": reply.content_type}
            if failure.cause is not Cause.AGENT:
                headers["x-should-retry"] = "false"
            await self.caller.reply(reply.status, headers, scrub(reply.body))
        elif in_stream:
            await self.caller.stream(scrub(reply.body))
            await self.caller.end_stream()
        else:
            self.caller.cut()

    def _in_harness_words(self, failure: Failure) -> Reply:
        dialect, message = self.request.dialect, str(failure)
        if failure.overflow:
            return Reply(400, JSON_TYPE, orjson.dumps(dialect.overflow_reply(message)))
        error = dialect.error_reply(failure.status, message)
        return Reply(failure.status, JSON_TYPE, orjson.dumps(error))
