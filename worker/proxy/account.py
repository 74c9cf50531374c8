"""What an attempt's calls have used, and whose doing it is if they failed."""

import time
from dataclasses import dataclass

from orchestrator.spec.call import Usage
from orchestrator.spec.outcome import Fault
from orchestrator.spec.plan import Limits


class Allowance:
    """A trial's own limits. A call is let in while none is used up, so the last may pass one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._calls = 0
        self._tokens = 0
        self._cost_usd = 0.0

    def used_up(self) -> str | None:
        limits = self._limits
        for used, limit, unit in (
            (self._calls, limits.calls, "calls"),
            (self._tokens, limits.tokens, "tokens"),
            (self._cost_usd, limits.cost_usd, "dollars"),
        ):
            if limit is not None and used >= limit:
                return f"This trial has used its {limit} {unit}."
        return None

    def begin_call(self) -> None:
        self._calls += 1

    def forgive_call(self) -> None:
        self._calls -= 1

    def charge(self, usage: Usage) -> None:
        self._tokens += (usage.input_tokens or 0) + (usage.output_tokens or 0)
        self._cost_usd += usage.cost_usd or 0


@dataclass
class Setback:
    """A provider's fault that reached the harness, until a later call makes up for it."""

    fault: Fault | None = None
    _at: float = 0
    _had_tools: bool = False

    def suffer(self, fault: Fault, had_tools: bool) -> None:
        self._had_tools = had_tools or (self._had_tools and self.fault is not None)
        self.fault, self._at = fault, time.monotonic()

    def recover(self, started: float, had_tools: bool) -> None:
        """A title or a summary, made after the agent's own loop has died, is no recovery."""
        if started >= self._at and (had_tools or not self._had_tools):
            self.fault = None
