"""From a task's description of its image to an image that a backend can start."""

import asyncio
import hashlib
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from sweepyard.orchestrator.archive.packs import folder_digest
from sweepyard.orchestrator.bundled import IMAGES
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.task_folder import inside
from sweepyard.orchestrator.formats.user_files import read_text
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import Image, ImageRequest
from sweepyard.worker.images import names
from sweepyard.worker.images.dockerfile import parse
from sweepyard.worker.images.lowering import Parents, lower
from sweepyard.worker.images.platforms import canonical_platform, needs_emulation, processor
from sweepyard.worker.once import Once

KEPT_SECONDS = 5
"""How long an answer stands: briefly, so that a removed image is fetched and `retry` builds."""

_BUNDLED_TIMEOUT = 3600


@dataclass(frozen=True)
class ImageBuild:
    tag: str
    """The same wherever the result would be."""
    context: Path
    dockerfile: str
    """Text for any builder, in which each FROM is an image that the store gave."""
    timeout: float
    subject: str = "task image"
    allow_hosts: Sequence[str] = ()
    secrets: Sequence[str] = ()
    """To keep out of its log."""


class ImageStore(Protocol):
    """Where a backend keeps images: an engine or a registry."""

    platform: str
    """The one that needs no emulation, such as linux/amd64."""

    async def base(self, platform: str) -> Image:
        """The one from images/base. `bundled_build` says how it is made."""

    async def pinned(self, name: str, platform: str, sweep: str) -> Image:
        """What the name meant when the sweep first used it. An empty platform allows any."""

    async def built(self, build: ImageBuild) -> Image:
        """Found by its tag, or built once for the fleet, under the `public` network policy."""

    async def trusting(self, image: Image) -> Image:
        """With the worker's own certificate authorities."""

    async def without_volumes(self, image: Image) -> Image:
        """A parent below whose volumes the builder keeps what a step writes."""


class TaskImages:
    def __init__(self, store: ImageStore) -> None:
        self._store = store
        self._once = Once(keep_seconds=KEPT_SECONDS, keep_fault_seconds=KEPT_SECONDS)

    async def get(self, request: ImageRequest) -> Image:
        source = request.source
        if source.reference or source.context is None:
            return await self._ready(await self._named(request, source.reference or names.BASE))
        folder = None if source.context_digest else request.folder
        key = (request.sweep, source.fingerprint(), folder)
        return await self._ready(await self._once.get(key, partial(self._built, request)))

    async def base(self, platform: str = "") -> Image:
        return await self._ready(await self._named(ImageRequest(), names.BASE, platform))

    async def _ready(self, image: Image) -> Image:
        layered = await self._store.trusting(image)
        return replace(image, env=layered.env, local_id=layered.id)

    def _marked(self, image: Image, mapped: dict[str, str]) -> Image:
        emulated = needs_emulation(image.platform, self._store.platform)
        return replace(image, mapped=mapped, emulated=emulated)

    async def _named(self, request: ImageRequest, name: str, platform: str = "") -> Image:
        mapped, platform = names.map_entry(name, request.image_map), canonical_platform(platform)
        name = next(iter(mapped.values()), name)
        if not names.is_reference(name):
            raise Fault(Outcome.SETUP_ERROR, f"{name!r:.200} is not the name of an image.")
        if names.canonical(name) == names.canonical(names.BASE):
            image = await self._store.base(platform or self._store.platform)
        else:
            pinned = partial(self._store.pinned, name, platform, request.sweep)
            image = await self._once.get((request.sweep, name, platform), pinned)
        return self._marked(image, mapped)

    async def _built(self, request: ImageRequest) -> Image:
        source, store, mapped = request.source, self._store, dict[str, str]()

        async def parent(name: str, platform: str) -> Image:
            image = await self._named(request, name, platform)
            mapped.update(image.mapped)
            return replace(await store.trusting(image), emulated=image.emulated)

        path = Path(source.context or "", source.dockerfile)
        try:
            context = inside(request.folder, source.context or "")
            parents, file = Parents(parent, store.without_volumes), inside(request.folder, path)
            text = await _lowered(file, store.platform, source.args, source.target, parents)
            digest = source.context_digest or await asyncio.to_thread(folder_digest, context)
            build = ImageBuild(
                _tag("image", store.platform, digest, text),
                context,
                text,
                source.build_timeout,
                allow_hosts=request.allow_hosts,
                # A compose file's build arguments may come from variables that were passed on.
                secrets=tuple(source.args.values()),
            )
            return self._marked(await store.built(build), mapped)
        except (BadInput, ValueError) as error:
            raise Fault(Outcome.SETUP_ERROR, f"Cannot build {path}: {error}") from error


def bundled_tag(name: str, platform: str, args: Mapping[str, str]) -> str:
    """Of Sweepyard's own image in images/NAME. It is known without a look at the parent."""
    return _tag(name, platform, folder_digest(IMAGES / name), *args.values())


async def bundled_build(
    name: str, platform: str, args: Mapping[str, str], parents: Parents
) -> ImageBuild:
    text = await _lowered(IMAGES / name / "Dockerfile", platform, args, None, parents)
    tag = bundled_tag(name, platform, args)
    return ImageBuild(tag, IMAGES / name, text, _BUNDLED_TIMEOUT, f"image {name}")


def _lowered(
    path: Path, platform: str, args: Mapping[str, str], target: str | None, parents: Parents
) -> Awaitable[str]:
    values = {"PLATFORM": platform, "OS": "linux", "ARCH": processor(platform), "VARIANT": ""}
    automatic = {side + key: values[key] for side in ("BUILD", "TARGET") for key in values}
    return lower(parse(read_text(path), args, automatic), args, target, parents)


def _tag(kind: str, platform: str, *ingredients: str) -> str:
    digest = hashlib.sha256("\0".join((processor(platform), *ingredients)).encode())
    return f"sweepyard-{kind}:{digest.hexdigest()[:32]}"
