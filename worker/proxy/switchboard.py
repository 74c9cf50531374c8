"""Lets an attempt's calls in, connects each to its model, and accounts for it afterwards."""

import asyncio
import itertools
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

import orjson
import structlog

from orchestrator.spec.call import Call, Usage
from orchestrator.spec.outcome import Fault, Outcome
from worker.proxy.account import Allowance
from worker.proxy.delivery import Caller
from worker.proxy.dialects import CHAT
from worker.proxy.dialects.chat import content_text
from worker.proxy.dialects.dialect import Endpoint
from worker.proxy.exchange import ABANDONED, Exchange, Terms
from worker.proxy.failures import Cause
from worker.proxy.mock import MockUpstream
from worker.proxy.patience import StallClock
from worker.proxy.payload import JSON_TYPE, Json, as_object, as_objects, estimated_tokens
from worker.proxy.provider import ProviderUpstream
from worker.proxy.recorder import MAX_LOG_BYTES, Recorder
from worker.proxy.replay import Departed
from worker.proxy.routes import Routes
from worker.proxy.server import Refused, Server
from worker.proxy.upstream import Request, Route
from worker.secrets import Scrubber

if TYPE_CHECKING:
    from worker.proxy.session import Session

Role = Literal["agent", "judge"]

# A harness may hang up on hearing why the model stopped, just before the usage arrives.
_USAGE_GRACE = 2
_BUDGET_GONE = "The sweep's budget is spent."

log = structlog.get_logger()


class Switchboard:
    def __init__(self, session: "Session", routes: Routes) -> None:
        grant = session.grant
        self._session, self._routes, self._meter = session, routes, grant.meter
        self._scrubber = grant.scrubber or Scrubber.of(grant.credentials)
        self._allowance = Allowance(grant.limits)
        self._numbers = itertools.count(1)
        self._open: dict[Exchange, asyncio.Task[None]] = {}
        self._abandoned: set[Exchange] = set()
        self.recorder = Recorder(grant.calls_path, self._scrubber, session.stop)
        self.server = Server(lambda: None if session.revoked else session.token, self._serve)

    def abandon_all(self) -> None:
        for exchange in self._open:
            self._abandon(exchange)

    def begin_round(self) -> None:
        route = self._routes.made.get("agent")
        if route and isinstance(route.upstream, MockUpstream):
            route.upstream.solved = False

    async def close(self) -> None:
        self.abandon_all()
        if self._open:
            await asyncio.wait(self._open.values())
        self.server.close()
        await self.recorder.close()

    async def ask_judge(self, messages: list[Json]) -> str:
        route = await self._routes.get("judge")
        if route is None:
            raise Fault(Outcome.GRADER_ERROR, "This sweep has no judge. Give one with --judge.")
        if not await self._meter.may_spend():
            raise Fault(Outcome.CANCELLED, _BUDGET_GONE)
        body = {"model": route.model.name, "messages": messages}
        request = Request(CHAT, Endpoint.TURN, body, orjson.dumps(body), "/v1/chat/completions")
        exchange = Exchange(request, route, _Silent(), self._terms(StallClock()))
        await self._conduct(exchange, "judge")
        if not exchange.answered:
            reason = self._scrubber.scrub_text(str(exchange.failure))
            raise Fault(Outcome.GRADER_ERROR, f"The judge {route.model.use} failed: {reason}")
        choices = as_objects(exchange.reply().get("choices"))[:1]
        return "".join(content_text(as_object(c.get("message")).get("content")) for c in choices)

    async def _serve(self, request: Request, caller: Caller) -> None:
        try:
            route = await self._routes.get("agent")
        except Fault as fault:
            self._session.stop(fault)
            raise Refused(402, str(fault)) from fault
        if route is None:
            raise Refused(403, "This trial has no model.")
        free = request.endpoint in (Endpoint.MODELS, Endpoint.COUNT)
        await self._admit(free)
        if free and not _counts_tokens(route, request):
            await self._answer_here(request, route, caller)
            return
        exchange = Exchange(request, route, caller, self._terms(self._session.clock))
        task = self._open[exchange] = asyncio.create_task(self._conduct(exchange, "agent"))
        task.add_done_callback(lambda _: self._forget(exchange))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self._abandon(exchange)
            raise
        if task.cancelled() or exchange.status == ABANDONED:
            caller.cut()

    async def _admit(self, free: bool) -> None:
        session = self._session
        if not (free or session.stopped.done() or await self._meter.may_spend()):
            # A trial that has met its own limit needs no more money, and keeps its score.
            gone = Fault(Outcome.CANCELLED, _BUDGET_GONE)
            session.stop(Outcome.OVER_BUDGET if self._allowance.used_up() else gone)
        reason = None if free else self._allowance.used_up()
        if self.recorder.full:
            reason = f"This trial's calls have filled the {MAX_LOG_BYTES >> 20} MB kept of them."
        if reason:
            session.stop(Outcome.OVER_BUDGET)
        if session.stopped.done():
            raise Refused(402, reason or str(session.stopped.result()))
        if session.revoked:
            raise Refused(401, "This attempt's time is up.")
        if not free:
            self._allowance.begin_call()

    async def _answer_here(self, request: Request, route: Route, caller: Caller) -> None:
        if request.endpoint is Endpoint.MODELS:
            reply = request.dialect.models_reply(request.path, route.model.name)
        else:
            reply = request.dialect.count_reply(estimated_tokens(len(request.raw)))
        await caller.reply(200, {"content-type": JSON_TYPE}, orjson.dumps(reply))
        call = Call(
            seq=next(self._numbers),
            round=self._session.round,
            api=request.dialect.api,
            model=route.model.use,
            path=request.path,
            auxiliary=True,
            status=200,
            request=request.body,
            response=reply,
            usage=Usage(),
            started_at=datetime.now(UTC),
            seconds=0,
        )
        self.recorder.add(call, len(request.raw))

    def _terms(self, clock: StallClock) -> Terms:
        return Terms(self._session.network, self._session.patience, clock, self._meter.rate_limited)

    def _abandon(self, exchange: Exchange) -> None:
        if exchange in self._abandoned or exchange not in self._open:
            return
        # With the harness still there and a try under way, it was the deadline that came.
        if exchange.answered or exchange.waiting or exchange.caller.gone:
            self._weigh(exchange)
        self._abandoned.add(exchange)
        if exchange.answered:
            asyncio.get_running_loop().call_later(_USAGE_GRACE, self._open[exchange].cancel)
        else:
            self._open[exchange].cancel()

    def _forget(self, exchange: Exchange) -> None:
        del self._open[exchange]
        self._abandoned.discard(exchange)

    async def _conduct(self, exchange: Exchange, role: Role) -> None:
        seq, number = next(self._numbers), self._session.round
        try:
            try:
                await exchange.run()
            finally:
                if role == "agent" and exchange not in self._abandoned:
                    self._weigh(exchange)
                self._account(exchange, role, seq, number)
        except Exception as error:  # A bug of ours must never become the agent's score.
            log.exception("proxy.call_failed")
            exchange.caller.cut()
            fault = error if isinstance(error, Fault) else None
            message = self._scrubber.scrub_text(f"The proxy failed: {error!r}")
            self._session.stop(fault or Fault(Outcome.INFRA_ERROR, message, transient=True))

    def _weigh(self, exchange: Exchange) -> None:
        """Notes whether the agent has been let down by the provider, or has got over it."""
        session, failure, request = self._session, exchange.failure, exchange.request
        if request.endpoint is Endpoint.COUNT:
            return
        if failure is None or failure.cause is Cause.AGENT:
            if failure or exchange.answered:
                session.setback.recover(exchange.started, request.offers_tools)
            return
        self._allowance.forgive_call()
        message = f"{exchange.route.model.use}: {failure} (status {failure.status})"
        message = self._scrubber.scrub_text(exchange.route.keys.scrub_text(message))
        fault = Fault(Outcome.PROVIDER_ERROR, message, transient=failure.cause.passes)
        session.setback.suffer(fault, request.offers_tools)
        if exchange.gave_up or failure.cause is Cause.REFUSAL or isinstance(failure, Departed):
            session.stop(fault)

    def _account(self, exchange: Exchange, role: Role, seq: int, number: int) -> None:
        session, request, model = self._session, exchange.request, exchange.route.model
        failure = exchange.failure
        usage, charged = exchange.usage()
        provider_fault = failure is not None and failure.cause is not Cause.AGENT
        if role == "judge":
            session.judge_usage += usage
        else:
            session.usage += usage
            if not provider_fault:
                self._allowance.charge(charged)
        if charged.cost_usd and session.grant.replay is None:
            self._meter.spent(charged.cost_usd)
        error = self._scrubber.scrub_text(str(failure)) if failure else None
        if failure and failure.cause is Cause.REFUSAL and request.endpoint is not Endpoint.COUNT:
            self._meter.key_refused(model, f"{error} (status {failure.status})")
        departure = error if isinstance(failure, Departed) else exchange.departure
        if departure:
            session.flags.add("replay_departed")
        if exchange.searched():
            session.flags.add("provider_search")
        call = Call(
            seq=seq,
            round=number,
            role=role,
            api=request.dialect.api,
            model=model.use,
            path=request.path,
            auxiliary=request.endpoint is not Endpoint.TURN,
            status=exchange.status,
            request=request.body,
            response=exchange.reply(),
            usage=usage,
            started_at=exchange.started_at,
            seconds=round(time.monotonic() - exchange.started, 4),
            error=error or (None if exchange.answered else "Ended before its reply was whole."),
            dropped=tuple(dict.fromkeys(exchange.notes.dropped)),
            retries=tuple(exchange.retries),
            provider_fault=provider_fault,
            departure=departure,
        )
        self.recorder.add(call, len(request.raw))


class _Silent:
    """The caller of a call whose reply is read from its record."""

    gone = streaming = False

    async def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...

    async def stream(self, data: bytes) -> None: ...

    async def end_stream(self) -> None: ...

    def cut(self) -> None: ...


def _counts_tokens(route: Route, request: Request) -> bool:
    upstream = route.upstream
    real = isinstance(upstream, ProviderUpstream) and request.endpoint is Endpoint.COUNT
    return real and upstream.dialect(request) is request.dialect
