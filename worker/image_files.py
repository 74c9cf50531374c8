"""What a task's image holds at some paths.

Asking takes a sandbox of the bare image, which costs as much as a short trial. An image's id fixes
its files, so the answers are kept for the trials that follow.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from cachetools import LRUCache

from sweepyard.orchestrator.units import MB
from sweepyard.worker.environment import RunningEnvironment
from sweepyard.worker.sandbox.entries import Entry, contents
from sweepyard.worker.sandbox.sandbox import Sandbox

LARGEST_ORIGINAL = 4 * MB
_ENTRY_OVERHEAD = 512

_known = LRUCache[tuple[str, str, str], Entry](16 * MB, lambda entry: entry.size + _ENTRY_OVERHEAD)
"""By image, request and path."""


class ImageFiles:
    def __init__(self, environment: RunningEnvironment, cleanup: AsyncExitStack) -> None:
        self._environment, self._cleanup = environment, cleanup
        self._pristine: Sandbox | None = None

    async def listings(self, folders: Collection[str]) -> dict[str, bytes]:
        """In a form that only init reads."""
        return contents((await self._ask("listings", folders)).values())

    async def digests(self, paths: Collection[str]) -> dict[str, bytes]:
        return contents((await self._ask("digests", paths)).values())

    async def files(self, paths: Collection[str]) -> dict[str, Entry]:
        return await self._ask("collect_paths", paths, largest=LARGEST_ORIGINAL)

    async def _ask(self, request: str, paths: Collection[str], **more: object) -> dict[str, Entry]:
        image = self._environment.sandbox.spec.image.id
        found = {path: entry for path in paths if (entry := _known.get((image, request, path)))}
        if rest := sorted(set(paths) - found.keys()):
            if self._pristine is None:
                opening = self._environment.pristine()
                self._pristine = await self._cleanup.enter_async_context(opening)
            for entry in (await self._pristine.ask(request, paths=rest, **more)).entries():
                found[entry.path] = entry
                if entry.size <= LARGEST_ORIGINAL:
                    _known[image, request, entry.path] = replace(entry, chunks=[entry.content])
        return found


@asynccontextmanager
async def open_image_files(environment: RunningEnvironment) -> AsyncIterator[ImageFiles]:
    async with AsyncExitStack() as cleanup:
        yield ImageFiles(environment, cleanup)
