"""Gets each image once, however many trials wait for it."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from docker.errors import APIError

from orchestrator.archive.packs import folder_digest
from orchestrator.archive.store import Store
from orchestrator.bundled import IMAGES
from orchestrator.spec.outcome import Fault, Outcome
from orchestrator.spec.task import ImageSource
from worker.images.image import Image, find
from worker.sandbox.engine import OURS, Engine

BASE = "sweepyard-base"
_LOCAL_DEBIAN = "sweepyard-debian:bookworm"


class Images:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        exclusive: Callable[[str], AbstractAsyncContextManager[object]],
    ) -> None:
        self._api = engine.api
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(
        self, source: ImageSource, folder: Path, image_map: Mapping[str, str], sweep: str
    ) -> Image:
        if source.reference is None and source.context is not None:
            await self.bundled("base")
            tag = f"sweepyard-image:{source.context_digest}"
            return await self._built(tag, folder / source.context, {})
        name = source.reference or BASE
        mapped = {name: image_map[name]} if name in image_map else {}
        name = mapped.get(name, name)
        if name == BASE:
            return await self.bundled("base")
        async with self._locks[name]:
            image = await asyncio.to_thread(find, self._api, name)
            if image is None:
                try:
                    await asyncio.to_thread(self._api.pull, name)
                except APIError as error:
                    raise Fault(Outcome.SETUP_ERROR, f"Cannot pull {name}: {error}") from error
                image = await asyncio.to_thread(find, self._api, name)
        assert image
        return replace(image, mapped=mapped)

    async def bundled(self, name: str) -> Image:
        local = await asyncio.to_thread(find, self._api, _LOCAL_DEBIAN)
        args = {"DEBIAN": _LOCAL_DEBIAN} if local else {}
        key = hashlib.sha256(f"{folder_digest(IMAGES / name)}{args}".encode()).hexdigest()
        image = await self._built(f"sweepyard-{name}:{key[:32]}", IMAGES / name, args)
        await asyncio.to_thread(self._api.tag, image.id, f"sweepyard-{name}", "latest")
        return image

    async def _built(self, tag: str, context: Path, args: dict[str, str]) -> Image:
        async with self._locks[tag]:
            image = await asyncio.to_thread(find, self._api, tag)
            return image or await asyncio.to_thread(self._build, tag, context, args)

    def _build(self, tag: str, context: Path, args: dict[str, str]) -> Image:
        events = self._api.build(
            str(context),
            tag=tag,
            buildargs=args,
            labels={OURS: "1"},
            forcerm=True,
            rm=True,
            decode=True,
        )
        log = "".join(event.get("stream") or event.get("error") or "" for event in events)
        if image := find(self._api, tag):
            return image
        raise Fault(Outcome.SETUP_ERROR, f"The image does not build:\n{log[-2000:]}")
