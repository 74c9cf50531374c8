"""What a worker's trials share."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from orchestrator.archive.packs import fetch_task
from orchestrator.archive.store import Store
from orchestrator.settings import Settings
from orchestrator.spec.task import Network, Task
from worker.bundles import Bundles
from worker.images import Images
from worker.proxy.proxy import Proxy, open_proxy
from worker.sandbox.engine import connect
from worker.sandbox.sandboxes import Sandboxes
from worker.sandbox.surroundings import Surroundings

Answer = TypeVar("Answer")


class Findings:
    """What trying a task out has shown, so that each question is tried once."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(self, question: Hashable, find: Callable[[], Awaitable[Answer]]) -> Answer:
        async with self._locks[question]:
            if question not in self._answers:
                self._answers[question] = await find()
        return cast(Answer, self._answers[question])


@dataclass(frozen=True)
class Yard:
    settings: Settings
    store: Store
    images: Images
    sandboxes: Sandboxes
    bundles: Bundles
    proxy: Proxy
    findings: Findings = field(default_factory=Findings)

    async def task(self, digest: str) -> tuple[Task, Path]:
        return await asyncio.to_thread(fetch_task, self.store, digest, self.settings.packs)


@asynccontextmanager
async def open_yard(
    settings: Settings,
    store: Store,
    name: str,
    exclusive: Callable[[str], AbstractAsyncContextManager[object]],
) -> AsyncIterator[Yard]:
    @asynccontextmanager
    async def build_network(opened: Sequence[str] = ()) -> AsyncIterator[str]:
        async with sandboxes.slot(Network(), opened) as slot:
            await slot.lend_to_build()
            yield slot.container

    share = settings.redis_url is not None
    engine = await asyncio.to_thread(connect, name)
    images = Images(engine, store, exclusive, share=share, build_network=build_network)
    sandboxes = Sandboxes(engine, images, settings.sandbox, Surroundings(settings))
    bundles = Bundles(sandboxes, images, store, settings.home, exclusive)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sandboxes.close)
        stack.push_async_callback(bundles.close)
        proxy = await stack.enter_async_context(open_proxy())
        sandboxes.warm_up()
        yield Yard(settings, store, images, sandboxes, bundles, proxy)
