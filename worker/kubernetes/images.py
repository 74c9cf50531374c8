"""The Kubernetes backend's `ImageStore`: registries, of which the user's own takes the builds."""

import asyncio
import hashlib
import tarfile
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import stamina

from sweepyard.orchestrator.archive.build_logs import BuildLogs
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.backend import Image, SandboxSpec
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.images import names
from sweepyard.worker.images.certificates import BUNDLE_PATHS, trust
from sweepyard.worker.images.context import add_file
from sweepyard.worker.images.lowering import Parents
from sweepyard.worker.images.pins import Pins
from sweepyard.worker.images.platforms import needs_emulation
from sweepyard.worker.images.resolver import KEPT_SECONDS, ImageBuild, bundled_build, bundled_tag
from sweepyard.worker.kubernetes.builder import Builder
from sweepyard.worker.kubernetes.layers import extended, new_layer
from sweepyard.worker.kubernetes.registry import RegistryError, Repository, StoredImage
from sweepyard.worker.once import Exclusive, Once
from sweepyard.worker.sandbox.sandbox import Command

_FOUND_SECONDS = 300
_LONGEST_WAIT = 6 * 3600  # Docker Hub counts pulls over six hours.
_LARGEST_BUNDLE = 16 << 20

T = TypeVar("T")


class RegistryImages:
    def __init__(
        self,
        builder: Builder,
        pod_image: Callable[[], StoredImage],
        platform: str,
        store: Store,
        exclusive: Exclusive,
    ) -> None:
        self.platform, self.builds = platform, BuildLogs(store)
        self._builder, self._pod_image, self._exclusive = builder, pod_image, exclusive
        self._registries, self._certificates = builder.registries, builder.certificates
        self._pins = Pins(store, exclusive, platform)
        self._once = Once(keep_seconds=_FOUND_SECONDS, keep_fault_seconds=KEPT_SECONDS)
        self._given: dict[str, StoredImage] = {}
        """By reference."""
        self.references: dict[str, str] = {}
        """By id, which means nothing to a node."""

    async def base(self, platform: str) -> Image:
        async def parent(name: str, _: str) -> Image:
            return await self.trusting(await self._current(name, platform))

        async def make(tag: str) -> StoredImage:
            return await self._build(
                await bundled_build("base", platform, {}, Parents(parent)), tag
            )

        require_platform(names.BASE, platform, self.platform)
        return await self._obtain(bundled_tag("base", platform, {}), make)

    async def pinned(self, name: str, platform: str, sweep: str) -> Image:
        async def choose() -> str:
            return f"{Repository.of(name)}@{await _pull(name, self._registries.digest)}"

        if "@" not in (pin := await self._pins.get(name, platform, sweep, choose)):
            raise Fault(
                Outcome.SETUP_ERROR,
                f"This sweep began with a {name} that only a Docker engine has. Resume it there, "
                "or push the image and start a new sweep.",
            )
        return await self._current(pin, platform)

    async def built(self, build: ImageBuild) -> Image:
        return await self._obtain(build.tag, partial(self._build, build))

    async def trusting(self, image: Image) -> Image:
        if not (private := self._certificates.private) or image.platform != self.platform:
            return image
        change = hashlib.sha256(b"".join(private)).hexdigest()
        return await self._obtain(names.derived(image, change), partial(self._trusted, image))

    async def without_volumes(self, image: Image) -> Image:
        return image

    async def _current(self, name: str, platform: str) -> Image:
        look = partial(self._registries.image, platform=platform or self.platform)
        return self._give(await self._once.get((name, platform), partial(_pull, name, look)))

    async def _obtain(self, name: str, make: Callable[[str], Awaitable[StoredImage]]) -> Image:
        """Made once for the fleet."""
        tag = tag_of(name)
        find = partial(asyncio.to_thread, self._registries.find, tag, self.platform)

        async def obtain() -> StoredImage:
            if found := await find():
                return found
            async with self._exclusive(f"image:{tag}"):
                return await find() or await make(tag)

        return self._give(await self._once.get(tag, obtain))

    def _give(self, stored: StoredImage) -> Image:
        self._given[stored.image.reference] = stored
        self.references[stored.image.id] = stored.image.reference
        return stored.image

    async def _build(self, build: ImageBuild, tag: str) -> StoredImage:
        parents = [each for name, each in self._given.items() if name in build.dockerfile]
        async with self.builds.open(build.subject, tag.rpartition("-")[2], build.secrets) as log:
            config, layers = await self._builder.build(self._pod_image().image, build, parents, log)
            return await asyncio.to_thread(self._registries.put, tag, config, layers)

    async def _trusted(self, image: Image, tag: str) -> StoredImage:
        sandboxes, found, place = self._builder.sandboxes, None, bytearray()
        spec = SandboxSpec(image, sandboxes.limits(), name="certificates")
        async with (
            sandboxes.network(Network(mode="none")) as network,
            sandboxes.open(network, spec) as sandbox,
        ):
            for path in BUNDLE_PATHS:
                if not found and (roots := await sandbox.read(path, _LARGEST_BUNDLE)) is not None:
                    found = path, roots
                    if (await sandbox.run(Command(["readlink", "-f", path]), place.extend)).status:
                        place.clear()
        added = trust(self._certificates, image, found)
        files = {added.anchors_folder + name: each for name, each in added.anchors.items()}
        files[place.decode().strip() or added.bundle_path] = added.bundle

        def fill(tar: tarfile.TarFile) -> None:
            for path, content in files.items():
                add_file(tar, path.lstrip("/"), content)

        def push() -> StoredImage:
            parent, layer = self._given[image.reference], new_layer(self._registries, fill)
            return extended(self._registries, tag, parent, [layer], added.env)

        return await asyncio.to_thread(push)


def tag_of(name: str) -> str:
    """In the user's repository: base-1a2b for sweepyard-base:1a2b."""
    return name.removeprefix("sweepyard-").replace(":", "-")


def require_platform(name: str, platform: str, nodes: str) -> None:
    if needs_emulation(platform, nodes):
        raise Fault(
            Outcome.SETUP_ERROR,
            f"The image {name} is for {platform}, and this worker's nodes are {nodes}. Set "
            "`architecture` in [sandbox.kubernetes], or use --force-build.",
        )


async def _pull(name: str, ask: Callable[[str], T]) -> T:
    """It waits out a registry's rate limit."""
    try:
        async for attempt in stamina.retry_context(
            on=lambda error: isinstance(error, RegistryError) and error.status == 429,
            attempts=None,
            timeout=_LONGEST_WAIT,
            wait_initial=1,
            wait_max=300,
        ):
            with attempt:
                answer = await asyncio.to_thread(ask, name)
    except RegistryError as error:
        raise build_fault(
            f"Cannot pull {name}: {error}. Check the name, give the worker a login for its "
            "registry, or replace the image with --image-map."
        ) from error
    return answer
