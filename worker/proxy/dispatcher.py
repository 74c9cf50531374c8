"""Admits each of an attempt's calls, runs it on its model's route, and records it."""

import asyncio
import contextlib
import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Protocol

import structlog

from sweepyard.orchestrator.dialects.openai_chat.plain import content_text
from sweepyard.orchestrator.dialects.payload import Json, as_object, as_objects
from sweepyard.orchestrator.spec.call import Role
from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.proxy.access import Access
from sweepyard.worker.proxy.accounting import BUDGET_GONE, UNNUMBERED, Account
from sweepyard.worker.proxy.blame.controls import chat_request
from sweepyard.worker.proxy.blame.rules import presumed_fault
from sweepyard.worker.proxy.blame.tracker import FaultTracker
from sweepyard.worker.proxy.calls.delivery import Caller
from sweepyard.worker.proxy.calls.exchange import CallContext, Exchange
from sweepyard.worker.proxy.faults.failures import Cause
from sweepyard.worker.proxy.faults.waiting import RetryPolicy, StallClock
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.proxy.model_checks import Check
from sweepyard.worker.proxy.server import Rejected, Server
from sweepyard.worker.proxy.upstreams.mock import MockUpstream
from sweepyard.worker.proxy.upstreams.route import Route
from sweepyard.worker.proxy.upstreams.routes import Routes, side_route
from sweepyard.worker.proxy.upstreams.upstream import Request

# A harness may hang up on hearing why the model stopped, just before the usage arrives.
_USAGE_GRACE = 2
_JUDGE_TEMPERATURE = 0.2
_NO_MODEL = {
    "judge": (Outcome.GRADER_ERROR, "This sweep has no judge. Give one with --judge."),
    "user": (Outcome.SETUP_ERROR, "This sweep has no simulated user. Give one with --user-model."),
}

log = structlog.get_logger()


class SessionState(Protocol):
    """What the trial changes as it goes."""

    grant: Grant
    retry_policy: RetryPolicy
    round: int
    network: NetworkMode
    sends_tools: bool


class Dispatcher:
    def __init__(
        self, session: SessionState, accesses: Collection[Access], account: Account, routes: Routes
    ) -> None:
        self._session, self._account, self._routes = session, account, routes
        self._meter = session.grant.meter
        self._numbers = itertools.count(1)
        self._open: dict[Exchange, tuple[Access, asyncio.Task[None]]] = {}
        self._abandoned: set[Exchange] = set()
        self._faults = FaultTracker(session.grant, account, session.retry_policy, self._control)
        self.server = Server(accesses, self._serve, self._on_error)
        self.called = self._checking = False

    def abandon_calls(self, access: Access | None = None) -> None:
        for exchange, (owner, _) in self._open.items():
            if access in (None, owner):
                self._abandon(exchange)

    def begin_round(self) -> None:
        route = self._routes.made.get("agent")
        if route and isinstance(route.upstream, MockUpstream):
            route.upstream.solved = False

    async def close(self) -> None:
        self.abandon_calls()
        await self._calls_ended()
        self.server.close()

    async def attribute_failure(self, agent: Access, *, at_deadline: bool) -> None:
        await self._calls_ended()
        await self._faults.end_round(agent, at_deadline=at_deadline)
        fork = self._routes.forks.get("agent")
        if fork and (fault := fork.unfinished(self._session.round)):
            agent.fault = self._departed(fault)

    async def check_model(self, role: Role) -> Check:
        """Raises Fault where the model has no key, or the budget is spent."""
        route = await self._routes.get(role)
        self._checking = True
        try:
            check = await self._faults.blame[role].check_model(route) if route else Check()
        finally:
            self._checking = False
        return Check(*(text and self._account.scrubber.scrub_text(text) for text in check))

    async def ask(self, role: Role, messages: list[Json], schema: Json | None = None) -> str:
        settings: Json = {"temperature": _JUDGE_TEMPERATURE} if role in ("judge", "scan") else {}
        if schema:
            named = {"name": "answer", "schema": schema, "strict": True}
            settings["response_format"] = {"type": "json_schema", "json_schema": named}
        exchange = await self._ask_once(role, {"messages": messages, **settings})
        # Reasoning models take no temperature. Servers refuse a schema in all kinds of words.
        failure = exchange.failure
        if (settings and "temperature" in str(failure)) or (
            schema and failure and not (failure.cause is Cause.RATE_LIMIT or failure.overflow)
        ):
            exchange = await self._ask_once(role, {"messages": messages})
        if not exchange.answered:
            await self._faults.confirm_refusal(exchange)
            fault = presumed_fault(exchange) or Fault(Outcome.PROVIDER_ERROR, exchange.describe())
            raise self._faults.reported(role, fault)
        choices = as_objects(exchange.reply().get("choices"))[:1]
        return "".join(content_text(as_object(c.get("message")).get("content")) for c in choices)

    async def _ask_once(self, role: Role, body: Json) -> Exchange:
        try:
            route = await self._routes.get(role)
        except Fault as fault:
            raise self._faults.reported(role, fault) from fault
        if route is None:
            raise Fault(*_NO_MODEL[role])
        request = chat_request({"model": route.model.name, **body})
        route = self._routes.recorded(role, request) or route
        return await self._own_call(request, route, role, self._session.retry_policy)

    async def _control(
        self, request: Request, route: Route, deadline: float, *, retry: bool = True
    ) -> Exchange:
        policy = self._session.retry_policy
        outage = min(policy.outage, policy.recheck) if retry else 0
        policy = replace(policy, outage=outage, rate_limit=min(policy.rate_limit, deadline))
        return await self._own_call(request, route, "control", policy, deadline)

    async def _own_call(
        self,
        request: Request,
        route: Route,
        role: Role,
        policy: RetryPolicy,
        deadline: float | None = None,
    ) -> Exchange:
        """A call that comes from no sandbox."""
        if not await self._meter.may_spend():
            raise Fault(Outcome.CANCELLED, BUDGET_GONE)
        exchange = Exchange(request, route, _NoCaller(), self._context(role, policy, StallClock()))
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline):
                    await exchange.run()
            await exchange.report_failure()
        finally:
            self._account.add(exchange.record())
        return exchange

    async def _serve(self, request: Request, caller: Caller, access: Access) -> None:
        if access.role == "agent" and request.endpoint.billed:
            self.called = True
            self._faults.blame["agent"].sends_tools = self._session.sends_tools
        with access.clock.paused():  # The budget's ledger may be slow to answer.
            route = await self._admit(request, access)
        if not request.endpoint.billed:
            route = side_route(request, route)
        elif self._routes.forks:
            try:
                route = self._routes.recorded(access.role, request) or route
            except Fault as fault:
                self._account.stop(self._departed(fault))
                raise Rejected(402, "This fork has left its recording.") from fault
        context = self._context(access.role, self._session.retry_policy, access.clock)
        exchange = Exchange(request, route, caller, context)
        # In a task of its own, since it may have to outlive the connection.
        task = asyncio.create_task(self._run(exchange, access))
        self._open[exchange] = access, task
        task.add_done_callback(lambda _: self._forget(exchange))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self._abandon(exchange)
            raise
        if task.cancelled():
            caller.cut()

    async def _admit(self, request: Request, access: Access) -> Route:
        billed = request.endpoint.billed
        try:
            route = self._routes.made.get(access.role) or await self._routes.get(access.role)
            if access.role != "agent" and billed and not await self._meter.may_spend():
                raise Fault(Outcome.CANCELLED, BUDGET_GONE)
        except Fault as fault:
            self._faults.fail(access, fault)
            raise Rejected(402, str(fault)) from fault
        if route is None:
            raise Rejected(403, "This trial has no model.")
        if access.role == "agent" and not (
            access.revoked or await self._account.admit(billed=billed)
        ):
            raise Rejected(402, str(self._account.stop_reason))
        if access.revoked:
            raise Rejected(401, "This attempt's time is up.")
        return route

    def _departed(self, fault: Fault) -> Fault:
        self._account.flags.add(Flag.REPLAY_DEPARTED)
        return self._faults.reported("agent", fault)

    def _context(self, role: Role, policy: RetryPolicy, clock: StallClock) -> CallContext:
        seq, session = UNNUMBERED if self._checking else next(self._numbers), self._session
        limited = self._meter.rate_limited
        return CallContext(seq, session.round, role, session.network, policy, clock, limited)

    async def _run(self, exchange: Exchange, access: Access) -> None:
        verdict = None
        try:
            try:
                await exchange.run()
                if exchange.failure and exchange.request.endpoint.billed:
                    with access.clock.paused():
                        verdict = await self._faults.review(exchange)
                await exchange.report_failure()
            finally:
                if exchange.request.endpoint.billed and exchange not in self._abandoned:
                    self._faults.note(exchange, access, verdict)
                self._account.add(exchange.record())
        except Exception as error:  # noqa: BLE001
            self._on_error(error, exchange.caller, access)

    def _on_error(self, error: Exception, caller: Caller, access: Access | None = None) -> None:
        """An error of ours must never become the agent's score."""
        log.error("proxy.failed", exc_info=error)
        message = f"The proxy failed with {type(error).__name__}. See the worker's log."
        self._faults.fail(access, Fault(Outcome.INFRA_ERROR, message, transient=True))
        caller.cut()

    def _abandon(self, exchange: Exchange) -> None:
        if exchange not in self._open or exchange in self._abandoned:
            return
        access, task = self._open[exchange]
        if task.done():
            return
        self._abandoned.add(exchange)
        exchange.abandon()
        if exchange.request.endpoint.billed:
            self._faults.note(exchange, access)
        if exchange.answered:
            asyncio.get_running_loop().call_later(_USAGE_GRACE, task.cancel)
        else:
            task.cancel()

    def _forget(self, exchange: Exchange) -> None:
        del self._open[exchange]
        self._abandoned.discard(exchange)

    async def _calls_ended(self) -> None:
        if self._open:
            await asyncio.wait([task for _, task in self._open.values()])


class _NoCaller:
    """The caller of a call whose reply is read from its record."""

    gone = streaming = False

    async def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...

    async def stream(self, data: bytes) -> None: ...

    async def end_stream(self) -> None: ...

    def cut(self) -> None: ...
