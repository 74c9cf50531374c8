"""What one attempt's token buys."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.call import Call, Role
from sweepyard.orchestrator.spec.model import Credentials, Model
from sweepyard.orchestrator.spec.plan import Limits
from sweepyard.orchestrator.spec.task import NetworkMode


class Meter(Protocol):
    """What the proxy tells the fleet, and asks of it."""

    async def may_spend(self) -> bool:
        """False once the sweep's budget is gone. Free for a sweep that has no budget."""

    def spent(self, usd: float) -> None: ...

    def rate_limited(self, model: Model) -> None: ...

    def key_refused(self, model: Model, reason: str, *, tools_only: bool = False) -> None:
        """With `tools_only`, the model still serves harnesses that send no tools."""


@dataclass(frozen=True, kw_only=True)
class Grant:
    model: Model | None
    credentials: Credentials
    meter: Meter
    calls_path: Path
    sweep: str = ""
    judge: Model | None = None
    user: Model | None = None
    """Plays the user, for a task that has one."""
    reader: Model | None = None
    """Reads a transcript, for a scan."""
    limits: Limits = field(default_factory=Limits)
    network: NetworkMode = "public"
    solution: Callable[[], Awaitable[str | None]] | None = None
    """A shell command that performs the reference solution. mock/solver asks once a round."""
    replay: Sequence[Call] | None = None
    """Recorded calls, which answer in place of any provider."""
    fork_at: int | None = None
    """With it, `replay` answers only the calls before this one, and the rest are live."""
    scrubber: Scrubber | None = None
    """For a caller that knows more secrets than the credentials hold."""

    @property
    def only_replays(self) -> bool:
        return self.replay is not None and not self.fork_at

    @property
    def models(self) -> dict[Role, Model]:
        by_role: dict[Role, Model | None] = {
            "agent": self.model,
            "judge": self.judge,
            "user": self.user,
            "scan": self.reader,
        }
        return {role: model for role, model in by_role.items() if model}
