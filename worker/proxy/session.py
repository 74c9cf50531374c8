"""One attempt's use of the proxy, as its trial sees it."""

import asyncio
import secrets
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.spec.call import Usage
from orchestrator.spec.outcome import Fault, Outcome
from worker.proxy.account import Setback
from worker.proxy.grant import Grant
from worker.proxy.patience import Patience, StallClock

if TYPE_CHECKING:
    import aiohttp

    from worker.proxy.switchboard import Switchboard


class Session:
    def __init__(
        self, grant: Grant, patience: Patience, client: "Callable[[], aiohttp.ClientSession]"
    ) -> None:
        self.grant, self.patience, self._client = grant, patience, client
        self.token = f"sk-sweepyard-{secrets.token_hex(20)}"
        self.revoked = False
        self.round = 1
        self.network = grant.network
        self.usage = Usage()
        self.judge_usage = Usage()
        self.flags: set[str] = set()
        self.stopped: asyncio.Future[Outcome | Fault] = asyncio.get_running_loop().create_future()
        """Done once no more calls will be served, for a reason that is to end the attempt."""
        self.clock = StallClock()
        self.setback = Setback()

    @property
    def stalled_seconds(self) -> float:
        """The time spent waiting on the provider's faults, which is not the agent's."""
        return self.clock.seconds

    @property
    def fault(self) -> Fault | None:
        """A provider's fault that the harness never got over. Read it after `revoke`."""
        return self.setback.fault

    def protocol(self) -> asyncio.Protocol:
        """Serves one connection from the sandbox."""
        return self._switchboard.server.protocol()

    def revoke(self) -> None:
        """Ends the calls in flight, and refuses the token until `reopen`."""
        self.revoked = True
        if self._used:
            self._switchboard.abandon_all()

    def reopen(self) -> None:
        self.revoked = False
        if self._used:
            self._switchboard.begin_round()

    def stop(self, reason: Outcome | Fault) -> None:
        if not self.stopped.done():
            self.stopped.set_result(reason)

    async def ask_judge(self, messages: list[dict[str, Any]]) -> str:
        """Takes OpenAI chat messages. Raises Fault once waiting has not helped."""
        return await self._switchboard.ask_judge(messages)

    def flush(self) -> None:
        """Makes every call that has ended readable in the grant's `calls_path`."""
        if self._used:
            self._switchboard.recorder.flush()

    async def close(self) -> None:
        self.revoked = True
        if self._used:
            await self._switchboard.close()

    @property
    def _used(self) -> bool:
        return "_switchboard" in vars(self)

    @cached_property
    def _switchboard(self) -> "Switchboard":
        # aiohttp takes longer to import than a trial with no model takes to run.
        from worker.proxy.routes import Routes
        from worker.proxy.switchboard import Switchboard

        return Switchboard(self, Routes(self.grant, self._client))
