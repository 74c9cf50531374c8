"""Whose doing a failed call was. Every rule is here, and docs/outages.md explains them."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

from sweepyard.orchestrator.dialects.dialect import Endpoint
from sweepyard.orchestrator.dialects.payload import as_object
from sweepyard.orchestrator.spec.model import TOKEN_SERVERS
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.proxy.blame import controls
from sweepyard.worker.proxy.calls.exchange import Exchange
from sweepyard.worker.proxy.faults.failures import Cause, Failure
from sweepyard.worker.proxy.faults.waiting import RetryPolicy
from sweepyard.worker.proxy.model_checks import Check
from sweepyard.worker.proxy.upstreams.route import Route
from sweepyard.worker.proxy.upstreams.token_server import NO_IDS
from sweepyard.worker.proxy.upstreams.upstream import Request

# A provider that fails some calls at random must not pass for one that fails this request alone.
# Whatever its rate of failure, it fits this pattern of 3 controls and 6 resends in under 0.33%.
_ROUNDS, _RESENDS = 2, 3
_LONGEST_DEADLINE = 600
_BRIEF_TOKENS = 16


class SendControl(Protocol):
    async def __call__(
        self, request: Request, route: Route, deadline: float, *, retry: bool = True
    ) -> Exchange:
        """Returns once the call has ended, or at the deadline. Raises Fault if it cannot pay."""


class Verdict(NamedTuple):
    fault: Fault | None = None
    """None where the agent's work is to be graded."""
    evidence: tuple[str, ...] = ()
    by_gateway: bool = False
    refuses_model: bool = False
    """Whether no trial can use this model until the user has mended something."""


class Blame:
    """Follows the calls made with one token, and finds out why one of them failed."""

    def __init__(self, send: SendControl, policy: RetryPolicy) -> None:
        self._send, self._policy = send, policy
        self.sends_tools = False
        """Whether the harness's agent can act only through tool calls."""
        self.unresolved: Exchange | None = None
        """The latest call that failed or fell silent, unless a later one has made that good."""
        self._first: Exchange | None = None
        """The accepted call that let the agent act. Any later one may come from its shell."""
        self._last: Exchange | None = None
        self._slowest = 0.0

    def note(self, call: Exchange) -> None:
        """Takes each call as it ends, or as it is abandoned."""
        request, earlier = call.request, self.unresolved
        if call.answered and request.endpoint is Endpoint.TURN:
            self._slowest = max(self._slowest, call.seconds)
            if request.offers_tools or not self.sends_tools:
                self._first, self._last = self._first or call, call
        # A title or a summary, made after the agent's own loop has died, changes nothing.
        if earlier and earlier.request.offers_tools and not request.offers_tools:
            return
        if not (call.answered or _plainly_the_agents(call)):
            if call.final_failure or call.silent_seconds >= self._policy.silence:
                self.unresolved = call
        elif earlier and call.context.started >= earlier.context.started + earlier.seconds:
            self.unresolved = None

    def is_side_call(self, call: Exchange) -> bool:
        return bool(self._last and self._last.request.offers_tools > call.request.offers_tools)

    async def investigate(self, call: Exchange) -> Verdict:
        failure = call.final_failure
        if _plainly_the_agents(call):
            return Verdict()
        if failure and _plainly_not_the_agents(call, failure):
            return Verdict(presumed_fault(call))
        failed = f"Call {call.context.seq} " + (
            f"failed with status {failure.status}." if failure else "was left unanswered."
        )
        control = await self._control(call)
        if not _passed(control):
            return await self._after_failed_control(call, control, failed)
        if failure is None:
            return Verdict(None, (f"{failed} A control was answered, so the model was slow.",))
        deadline = self._deadline + 2 * call.try_seconds
        for _ in range(_ROUNDS):
            for _ in range(_RESENDS):
                again = await self._send(call.request, call.route, deadline, retry=False)
                if not (again.final_failure and again.final_failure.status == failure.status):
                    return _passing(call, f"{failed} Sent again, it {_result(again)}")
            if not _passed(control := await self._control(call)):
                return _passing(call, f"{failed} A later control {_result(control)}")
        found = f"{failed} Controls were answered, while it failed {_ROUNDS * _RESENDS} more times"
        if failure.by_gateway:
            found += " with an error that is not the model's own, so a gateway refuses its content."
            return Verdict(_fault(call, transient=False), (found,), by_gateway=True)
        return Verdict(None, (f"{found}, so the cause is in what it held.",))

    async def check_model(self, route: Route) -> Check:
        """Tries a tiny request with a tool and, only if that is refused, one without."""
        if route.model.tokens:  # A trainer waits for this at every step, and a policy may ramble.
            brief = {"max_tokens": _BRIEF_TOKENS, "max_completion_tokens": None}
            model = route.model.model_copy(update={"params": route.model.params | brief})
            route = replace(route, model=model)
        if _is_refusal(call := await self._try_tiny(route, tool=True)):
            if refusal := await self.confirm_refusal(route):
                return Check(refusal=str(refusal.fault))
            if _is_refusal(call := await self._try_tiny(route, tool=True)):
                advice = "Turn on tool calling on its server, or choose another model."
                return Check(tools_refusal=f"{call.describe()}. It refuses tools. {advice}")
        if call.sample and call.sample.inexact == NO_IDS:
            return Check(refusal=f"{route.model.use}: {NO_IDS} {TOKEN_SERVERS}")
        return Check(doubt=None if _passed(call) else call.describe())

    async def confirm_refusal(self, route: Route) -> Verdict | None:
        """Only a lasting refusal of a tiny request stops a model for the sweep."""
        call = await self._try_tiny(route, tool=False)
        if not (_is_refusal(call) and (failure := call.failure)):
            return None
        if failure.unknown_model:
            advice = "This is an unknown or retired model. Check its name and the provider's URL."
        elif failure.status in (401, 403):
            advice = f"Check the key for {route.model.provider}, and that it may use this model."
        elif route.model.tokens:
            advice = f"Check the model's name and settings. {TOKEN_SERVERS}"
        else:
            advice = "Check the model's name and settings, and the account's key and balance."
        found = f"A tiny request was refused twice, with status {failure.status}."
        fault = Fault(Outcome.PROVIDER_ERROR, f"{call.describe()}. {advice}")
        return Verdict(fault, (found,), refuses_model=True)

    async def _try_tiny(self, route: Route, *, tool: bool) -> Exchange:
        """A refused one is sent again as a stream, since some servers take nothing else."""
        deadline = self._policy.control / 2
        call = await self._send(controls.tiny(tool=tool, stream=False), route, deadline)
        if not _is_refusal(call):
            return call
        await asyncio.sleep(self._policy.recheck)
        return await self._send(controls.tiny(tool=tool, stream=True), route, deadline)

    async def _after_failed_control(
        self, call: Exchange, control: Exchange, failed: str
    ) -> Verdict:
        found = f"{failed} A control with none of the agent's content {_result(control)}."
        failure = control.final_failure
        if failure is None or failure.cause.passes:
            return Verdict(_fault(call, transient=True), (found,))
        if refusal := await self.confirm_refusal(call.route):
            return refusal._replace(evidence=(found, *refusal.evidence))
        if _passed(await self._control(call)):
            return _passing(call, f"{found} The next one was answered")
        return Verdict(_fault(control, transient=False), (found,), by_gateway=failure.by_gateway)

    async def _control(self, call: Exchange) -> Exchange:
        for request in self._control_requests(call):
            control = await self._send(request, call.route, self._deadline)
            failure = control.final_failure
            if _passed(control) or failure is None or failure.cause.passes:
                break
        if _passed(control) and call.request.offers_tools > request.offers_tools:
            # The accepted call was a title or the like, and shows nothing about tools.
            return await self._send(
                controls.tiny(tool=True, stream=True), call.route, self._deadline
            )
        return control

    def _control_requests(self, call: Exchange) -> Iterator[Request]:
        """The last accepted call is in the provider's cache, but the agent may have shaped it."""
        if not (self._first and self._last):
            yield controls.emptied(call.request)
            return
        for accepted in dict.fromkeys((self._last, self._first)):
            reply, translated = as_object(accepted.reply()), accepted.translated
            yield controls.continued(accepted.request, reply, call.request, translated=translated)

    @property
    def _deadline(self) -> float:
        return min(max(self._policy.control, 2 * self._slowest), _LONGEST_DEADLINE)


def presumed_fault(call: Exchange | None) -> Fault | None:
    """What a call's error alone suggests, before any control."""
    if call and (failure := call.final_failure) and failure.cause is not Cause.AGENT:
        return _fault(call, transient=failure.cause.passes)
    return None


def _is_refusal(call: Exchange) -> bool:
    failure = call.final_failure
    return bool(
        failure and not (failure.cause.passes or failure.about_content or failure.about_reply)
    )


def _plainly_the_agents(call: Exchange) -> bool:
    failure = call.final_failure
    if failure and failure.cause in (Cause.AGENT, Cause.MISMATCH):
        return failure.about_content or not call.request.has_conversation
    return False


def _plainly_not_the_agents(call: Exchange, failure: Failure) -> bool:
    """A connection that breaks once the model is writing is not broken by what was asked."""
    return failure.never_the_agents or (call.begun and failure.by_gateway)


def _passed(control: Exchange) -> bool:
    """A model that is still writing at the deadline works, and so does one that is too full."""
    if failure := control.final_failure:
        return failure.overflow and failure.about_content
    return control.answered or (control.begun and control.silent_seconds < control.seconds / 2)


def _result(call: Exchange) -> str:
    if failure := call.final_failure:
        return f"failed with status {failure.status}"
    return "was answered" if call.answered else f"got no answer in {call.seconds:.0f} s"


def _passing(call: Exchange, found: str) -> Verdict:
    return Verdict(_fault(call, transient=True), (f"{found}, so the fault was a passing one.",))


def _fault(call: Exchange, *, transient: bool) -> Fault:
    return Fault(Outcome.PROVIDER_ERROR, call.describe(), transient=transient)
