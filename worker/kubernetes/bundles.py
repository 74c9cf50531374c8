"""Bundles in the registry, each as one layer.

A pod's sidecar runs an image that has its bundles' layers on top, so a node pulls each one once.
"""

import asyncio
import gzip
import hashlib
import posixpath
import re
import secrets
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import IO

import zstandard

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import BUNDLE_MOUNT, CachedBundle
from sweepyard.worker.kubernetes.layers import copy_folder, extended, new_layer
from sweepyard.worker.kubernetes.manifests import BUNDLES
from sweepyard.worker.kubernetes.registry import Layer, Registries, StoredImage
from sweepyard.worker.once import Once

_VOLUME, _DIGEST = "sweepyard.bundle.volume", "sweepyard.bundle.digest"
_KEPT_SECONDS = 60


class RegistryBundles:
    def __init__(self, registries: Registries) -> None:
        self.filling: dict[str, IO[bytes]] = {}
        """The volumes of the builds under way, each with the file that is to get its tar."""
        self._registries = registries
        self._layers: dict[str, Layer] = {}
        self._once = Once(keep_seconds=_KEPT_SECONDS)

    def among(self, volumes: Iterable[str]) -> list[str]:
        return sorted(self._layers.keys() & {*volumes})

    async def image_with(self, pod_image: StoredImage, volumes: Sequence[str]) -> str:
        if not volumes:
            return pod_image.image.reference
        identity = " ".join((pod_image.image.id, *volumes))
        tag = f"sidecar-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"

        def obtain() -> str:
            registries, layers = self._registries, [self._layers[each] for each in volumes]
            found = registries.find(tag, "") or extended(registries, tag, pod_image, layers)
            return found.image.reference

        return await self._once.get(tag, partial(asyncio.to_thread, obtain))

    async def find(self, key: str) -> CachedBundle | None:
        look = partial(asyncio.to_thread, self._registries.find, _tag(key), "")
        if found := await self._once.get(key, look):
            return self._use(found)
        self._once.forget(key)
        return None

    async def add(self, key: str, fill: Callable[[str], Awaitable[None]]) -> CachedBundle:
        volume = f"bundle-{secrets.token_hex(16)}"
        with tempfile.TemporaryFile() as self.filling[volume]:
            try:
                await fill(volume)
            finally:
                tar = self.filling.pop(volume)
            return self._use(await asyncio.to_thread(self._push, key, volume, tar))

    async def pack(self, volume: str, file: IO[bytes]) -> None:
        def copy() -> None:
            compressor = zstandard.ZstdCompressor(level=1, threads=-1, write_checksum=True)
            with (
                self._registries.download(self._layers[volume]) as layer,
                gzip.open(layer) as plain,
                compressor.stream_writer(file, closefd=False) as packed,
                tarfile.open(fileobj=packed, mode="w|") as tar,
            ):
                copy_folder(plain, tar, posixpath.basename(BUNDLE_MOUNT))  # type: ignore[arg-type]

        await asyncio.to_thread(copy)

    async def unpack(self, volume: str, file: IO[bytes]) -> None:
        try:
            decompress = zstandard.ZstdDecompressor().copy_stream
            await asyncio.to_thread(decompress, file, self.filling[volume])
        except zstandard.ZstdError as error:
            raise ValueError(str(error)) from error

    def _push(self, key: str, volume: str, tar: IO[bytes]) -> StoredImage:
        try:
            digest = _digest_in(tar)
            tar.seek(0)
            folder = f"{BUNDLES}/{volume}".lstrip("/")
            layer = new_layer(self._registries, lambda target: copy_folder(tar, target, folder))
        except tarfile.TarError as error:
            raise ValueError(str(error)) from error
        labels = {_VOLUME: volume, _DIGEST: digest}
        config = {"os": "linux", "architecture": "unknown", "config": {"Labels": labels}}
        return self._registries.put(_tag(key), config, [layer])

    def _use(self, stored: StoredImage) -> CachedBundle:
        labels = stored.config["config"]["Labels"]
        (self._layers[labels[_VOLUME]],) = stored.layers
        return CachedBundle(labels[_VOLUME], labels[_DIGEST])


def _digest_in(file: IO[bytes]) -> str:
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as tar:
        for member in [*tar]:  # all of them, so that a cut file is noticed
            if member.isfile() and member.name.partition("/")[2] == "digest":
                content = tar.extractfile(member)
                if digest := content and re.search(rb"[0-9a-f]{64}", content.read(100)):
                    return f"sha256:{digest[0].decode()}"
    raise Fault(Outcome.SETUP_ERROR, "The build damaged the bundle's digest.")


def _tag(key: str) -> str:
    return f"bundle-{key}"
