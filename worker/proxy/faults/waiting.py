"""How long a provider's faults are waited out, and how much of the agent's time they took."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sweepyard.worker.proxy.faults.failures import Cause, Failure


@dataclass(frozen=True)
class RetryPolicy:
    """In seconds."""

    first_pause: float = 0.25
    longest_pause: float = 15
    outage: float = 60
    """For one call."""
    rate_limit: float = 300
    """For one call that is rate limited, or was told when to come back."""
    attempt: float = 900
    """For all of an attempt's calls."""
    silence: float = 1
    """A call that was ended sooner than this after its last sign of life needs no control."""
    control: float = 30
    """The least time that a control is given."""
    recheck: float = 1
    """The pause before a refusal is checked again, and a control's patience with an outage."""
    keep_alive: float = 45
    """The longest that a stream stays silent while its reply is made in one piece."""

    def pause(self, failure: Failure, tries: int, waited: float, stalled: float) -> float | None:
        """The time to wait before the next try, or None to give up."""
        backoff = min(self.first_pause * 2.0 ** min(tries, 32), self.longest_pause)
        pause = max(failure.retry_after or 0, backoff * random.uniform(0.5, 1))
        told = failure.cause is Cause.RATE_LIMIT or failure.retry_after
        cap = self.rate_limit if told else self.outage
        return pause if waited + pause <= cap and stalled + pause <= self.attempt else None


class StallClock:
    """Runs while every open call is waiting on a provider's fault."""

    def __init__(self) -> None:
        self._open = 0
        self._waiting = 0
        self._changed = time.monotonic()
        self._total = 0.0

    @property
    def seconds(self) -> float:
        stalled = self._open and self._waiting == self._open
        return self._total + (time.monotonic() - self._changed if stalled else 0)

    @contextmanager
    def call(self) -> Iterator[None]:
        self._change(opened=1)
        try:
            yield
        finally:
            self._change(opened=-1)

    @contextmanager
    def waiting(self, tried_at: float) -> Iterator[None]:
        """The try that failed, begun at `tried_at`, counts as waiting too."""
        self._changed = max(self._changed, tried_at)
        self._waiting += 1
        try:
            yield
        finally:
            self._change(waiting=-1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Holds a call up for a reason of our own."""
        self._change(opened=1, waiting=1)
        try:
            yield
        finally:
            self._change(opened=-1, waiting=-1)

    def _change(self, opened: int = 0, waiting: int = 0) -> None:
        self._total, self._changed = self.seconds, time.monotonic()
        self._open += opened
        self._waiting += waiting
