"""Remembers which models a worker has tried, so that a sweep pays for one tiny call to each."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from sweepyard.orchestrator.spec.model import Model
from sweepyard.worker.proxy.grant import Grant


class Check(NamedTuple):
    refusal: str | None = None
    tools_refusal: str | None = None
    """For a model that answers only requests that offer no tools."""
    doubt: str | None = None
    """Why there was no answer, where that may pass. It stops no trial."""

    def problem(self, *, sends_tools: bool) -> str | None:
        return self.refusal or (self.tools_refusal if sends_tools else None)


class ModelChecks:
    def __init__(self) -> None:
        self._locks = defaultdict[bytes, asyncio.Lock](asyncio.Lock)
        self._latest: dict[bytes, Check] = {}

    async def get(
        self, grant: Grant, model: Model, ask: Callable[[], Awaitable[Check]], *, sends_tools: bool
    ) -> Check:
        """A refusal serves only the trials that were waiting for it, since the user may mend it."""
        identity = grant.sweep + model.model_dump_json() + grant.credentials.model_dump_json()
        key = hashlib.sha256(identity.encode()).digest()
        before = self._latest.get(key)
        async with self._locks[key]:
            check = self._latest.get(key)
            # A server that did not answer has yet to show that it gives token ids.
            unsettled = check and (
                check.problem(sends_tools=sends_tools) or (model.tokens and check.doubt)
            )
            if check is None or (check is before and unsettled):
                check = self._latest[key] = await ask()
            return check
