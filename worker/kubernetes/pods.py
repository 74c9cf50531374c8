"""A worker's pods and claims as the API server has them: made, watched, waited for and deleted."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.wording import counted
from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.kubernetes import states
from sweepyard.worker.kubernetes.api import OWNER, Api, ApiError, Json

_QUOTA_SECONDS = 1
_NO_QUOTA_KEPT_SECONDS = 30
_LOOK_SECONDS = 10

T = TypeVar("T")


class Pods:
    def __init__(self, api: Api, label: str, wait_seconds: float) -> None:
        self.held = set[str]()
        """The paths of the pods and claims that this process still needs."""
        self._api, self._label, self._wait_seconds = api, label, wait_seconds
        self._latest: dict[str, Json] = {}
        self._changed: dict[str, set[asyncio.Event]] = {}
        self._waits: dict[object, str] = {}
        self._one_first_pod = asyncio.Lock()
        self._no_quota_until = 0.0
        self._watching: asyncio.Task[None] | None = None

    def waiting(self) -> tuple[str, ...]:
        counts = Counter(self._waits.values()).most_common(3)
        return tuple(f"{counted(count, 'pod')} waiting for {reason}" for reason, count in counts)

    @asynccontextmanager
    async def pod(self, manifest: Json, *, first: bool) -> AsyncIterator[str]:
        """A trial's `first` pod leaves room in the quota for another.

        Otherwise each trial that had a pod could be waiting for its second, and none would end.
        """
        name = manifest["metadata"]["name"]
        self._watching = self._watching or asyncio.create_task(self._watch())
        self._latest[name], self._changed[name] = manifest, set()
        try:
            async with self._made("pods", manifest, first):
                yield name
        finally:
            del self._latest[name], self._changed[name]

    @asynccontextmanager
    async def claim(self, manifest: Json) -> AsyncIterator[None]:
        async with self._made("persistentvolumeclaims", manifest, first=False):
            yield

    async def until(self, name: str, found: Callable[[Json], T | None]) -> T:
        """What `found` makes of the pod, once that is anything. It may raise instead."""
        self._changed[name].add(changed := asyncio.Event())
        async with self._patiently() as note:
            while not (result := found(self._latest[name])):
                note(states.delay_of(self._latest[name]))
                changed.clear()
                try:
                    await asyncio.wait_for(changed.wait(), _LOOK_SECONDS)
                except TimeoutError:  # A watch that was down misses deletions.
                    await self._look(name)
            return result

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()

    @asynccontextmanager
    async def _made(self, resource: str, manifest: Json, first: bool) -> AsyncIterator[None]:
        """What cannot be deleted now, or arrives after this has ended, is left to the cleaner."""
        self.held.add(path := f"{resource}/{manifest['metadata']['name']}")
        try:
            async with self._patiently() as note:
                await self._create(resource, manifest, first, note)
            yield
        finally:
            self.held.discard(path)
            # At once, since a pod's processes end with the worker's connection to it.
            delete = partial(self._api.call, "DELETE", path, gracePeriodSeconds="0")
            with suppress(ApiError):
                await asyncio.shield(asyncio.to_thread(delete))

    async def _create(
        self, resource: str, manifest: Json, first: bool, note: Callable[[str | None], None]
    ) -> None:
        careful = first and time.monotonic() >= self._no_quota_until
        note("a place in the queue" if careful and self._waits else None)
        async with self._one_first_pod if careful else nullcontext():
            while reason := (careful and await self._lack_of_room(manifest)) or await self._post(
                resource, manifest
            ):
                note(reason)
                await asyncio.sleep(_QUOTA_SECONDS)

    async def _lack_of_room(self, manifest: Json) -> str | None:
        if time.monotonic() < self._no_quota_until:
            return None
        if not (quotas := (await self._api.ask("GET", "resourcequotas"))["items"]):
            self._no_quota_until = time.monotonic() + _NO_QUOTA_KEPT_SECONDS
        if not (tight := states.tight_quota(quotas, manifest, copies=2)):
            return None
        others = await self._api.ask("GET", "pods", labelSelector=OWNER, limit="1")
        return f"the quota {tight}" if others["items"] else None

    async def _post(self, resource: str, manifest: Json) -> str | None:
        """Returns what it must wait for, if anything."""
        try:
            await self._api.ask("POST", resource, manifest)
        except ApiError as error:
            if error.status == 409:  # Either an earlier try got through, or a quota was in use.
                return None if "already exists" in str(error) else "a quota"
            if reason := states.quota_refusal(error):
                return reason
            if error.status in (400, 403, 422):
                raise Fault(Outcome.SETUP_ERROR, f"The cluster refused: {error}") from error
            raise
        return None

    @asynccontextmanager
    async def _patiently(self) -> AsyncIterator[Callable[[str | None], None]]:
        """Gives a way to say what is waited for, which `status` then shows."""
        key = object()

        def note(reason: str | None) -> None:
            self._waits.pop(key, None)
            if reason:
                self._waits[key] = reason

        try:
            async with asyncio.timeout(self._wait_seconds):
                yield note
        except TimeoutError:
            reason = self._waits.get(key, "its containers to start")
            message = f"A pod waited {self._wait_seconds:g} s for {reason}"
            raise Fault(Outcome.INFRA_ERROR, message) from None
        finally:
            note(None)

    async def _look(self, name: str) -> None:
        try:
            self._update(await self._api.ask("GET", f"pods/{name}"))
        except ApiError as error:
            raise SandboxLost(f"The pod {name} is lost: {error}") from error

    async def _watch(self) -> None:
        while True:
            with suppress(ApiError, ValueError):
                async for event in self._api.watch("pods", labelSelector=f"{OWNER}={self._label}"):
                    if event["type"] == "DELETED":
                        event["object"]["metadata"].setdefault("deletionTimestamp", "now")
                    if event["type"] != "ERROR":
                        self._update(event["object"])
            await asyncio.sleep(1)

    def _update(self, pod: Json) -> None:
        if (name := pod["metadata"]["name"]) in self._latest:
            self._latest[name] = pod
            for changed in self._changed[name]:
                changed.set()
