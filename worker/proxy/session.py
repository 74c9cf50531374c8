"""One attempt's use of the proxy, as its trial sees it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from sweepyard.orchestrator.spec.call import Role, Usage
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.proxy.access import Access
from sweepyard.worker.proxy.accounting import Account
from sweepyard.worker.proxy.faults.waiting import RetryPolicy
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.proxy.model_checks import Check, ModelChecks

if TYPE_CHECKING:
    import aiohttp

    from sweepyard.worker.proxy.dispatcher import Dispatcher


class Session:
    def __init__(
        self,
        grant: Grant,
        retry_policy: RetryPolicy,
        client: "Callable[[], aiohttp.ClientSession]",
        checks: ModelChecks,
    ) -> None:
        self.grant, self.retry_policy = grant, retry_policy
        self._client, self._checks = client, checks
        self._agent = Access("agent")
        self._accesses = [self._agent]
        self.token = self._agent.token
        self.round = 1
        self.sends_tools = False
        self.network = grant.network
        self._account = Account(grant)
        self.flags = self._account.flags
        self.evidence = self._account.evidence
        """What the controls have shown, in whole sentences."""
        self.stopped = self._account.stopped
        """Done once no more calls will be served, with what ends the attempt."""

    @property
    def stop_reason(self) -> str | None:
        return self._account.stop_reason

    @property
    def called(self) -> bool:
        """Whether the harness has asked the model for anything, answered or not."""
        return self._used and self._dispatcher.called

    @property
    def usage(self) -> Usage:
        """The agent's, or in a scan the reader's."""
        return self._account.usage["agent"] + self._account.usage["scan"]

    @property
    def judge_usage(self) -> Usage:
        return self._account.usage["judge"]

    @property
    def user_usage(self) -> Usage:
        return self._account.usage["user"]

    @property
    def control_usage(self) -> Usage:
        return self._account.usage["control"]

    @property
    def effort(self) -> str | None:
        """The reasoning effort that reached the provider on most of the agent's calls."""
        return self._account.effort

    @property
    def dropped(self) -> tuple[str, ...]:
        """Whatever was left out of any of the agent's calls."""
        return tuple(sorted(self._account.dropped))

    @property
    def stalled_seconds(self) -> float:
        """The time spent waiting on the provider's faults, which is not the agent's."""
        return self._agent.clock.seconds

    @property
    def fault(self) -> Fault | None:
        """A provider's fault that the harness never got over. `attribute_failure` settles it."""
        return self._agent.fault

    def protocol(self) -> asyncio.Protocol:
        """Serves one connection from the sandbox."""
        return self._dispatcher.server.protocol()

    def revoke(self) -> None:
        """Ends the calls in flight, and refuses the token until `reopen`."""
        self._agent.revoked = True
        if self._used:
            self._dispatcher.abandon_calls(self._agent)

    def reopen(self) -> None:
        self._agent.revoked = False
        if self._used:
            self._dispatcher.begin_round()

    async def attribute_failure(self, *, at_deadline: bool) -> None:
        """After `revoke`: finds out whose doing an unanswered call was, and sets `fault`."""
        if self._used or self.grant.fork_at:
            await self._dispatcher.attribute_failure(self._agent, at_deadline=at_deadline)

    async def check_model(self, *, sends_tools: bool) -> None:
        """Raises Fault if any of the grant's models refuses a tiny call."""
        self.sends_tools, grant = sends_tools, self.grant
        for role, model in grant.models.items():
            if model.is_mock or grant.only_replays:
                continue
            tools = sends_tools and role == "agent"
            ask = partial(self.try_model, role)
            check = await self._checks.get(grant, model, ask, sends_tools=tools)
            if problem := check.problem(sends_tools=tools):
                grant.meter.key_refused(model, problem, tools_only=not check.refusal)
                raise Fault(Outcome.PROVIDER_ERROR, problem)

    async def try_model(self, role: Role) -> Check:
        """Asks anew. Raises Fault where the model has no key, or the budget is spent."""
        return await self._dispatcher.check_model(role)

    @contextmanager
    def access(self, role: Role) -> Iterator[Access]:
        """Serves a token for this role's model alone. Read its `fault` after the exit."""
        self._accesses.append(access := Access(role))
        try:
            yield access
        finally:
            access.revoked = True
            self._accesses.remove(access)
            if self._used:
                self._dispatcher.abandon_calls(access)

    def judge_access(self) -> AbstractContextManager[Access]:
        return self.access("judge")

    async def ask(
        self, role: Role, messages: list[dict[str, Any]], schema: dict[str, Any] | None = None
    ) -> str:
        """Takes OpenAI chat messages. Raises Fault once waiting has not helped.

        The reply is held to the JSON Schema only where the provider can do that.
        """
        return await self._dispatcher.ask(role, messages, schema)

    def flush(self) -> None:
        """Makes every call that has ended readable in the grant's `calls_path`."""
        self._account.recorder.flush()

    async def close(self) -> None:
        self._agent.revoked = True
        if self._used:
            await self._dispatcher.close()
        await self._account.close()

    @property
    def _used(self) -> bool:
        return "_dispatcher" in vars(self)

    @cached_property
    def _dispatcher(self) -> "Dispatcher":
        # aiohttp takes longer to import than a trial with no model takes to run.
        from sweepyard.worker.proxy.dispatcher import Dispatcher
        from sweepyard.worker.proxy.upstreams.routes import Routes

        return Dispatcher(self, self._accesses, self._account, Routes(self.grant, self._client))
