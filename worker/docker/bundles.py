"""Bundles on this Docker engine.

A volume's labels are fixed when it is made, so they cannot say that a build has ended. A second,
empty volume does: it is named by the bundle's key and points at the first. Docker makes a name
only once, so of two processes that built one bundle, the first wins.
"""

import asyncio
import json
import posixpath
import re
import tarfile
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import IO, TypeVar

import zstandard
from docker.errors import APIError, NotFound

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import BUNDLE_MOUNT, CachedBundle
from sweepyard.worker.docker.engine import OURS, Engine, owned
from sweepyard.worker.docker.images.resolver import BundledImages

KEY = "sweepyard.bundle"
VOLUME = "sweepyard.bundle.volume"
"""On a marker, the name of the volume that it points at."""
_DIGEST = "sweepyard.bundle.digest"
_CHUNK = 2**20

T = TypeVar("T")


class BundleVolumes:
    def __init__(self, engine: Engine, images: BundledImages) -> None:
        self._engine, self._api, self._images = engine, engine.api, images

    async def find(self, key: str) -> CachedBundle | None:
        return await asyncio.to_thread(self._find, key)

    async def add(self, key: str, fill: Callable[[str], Awaitable[None]]) -> CachedBundle:
        volume = f"{_marker(key)}-{uuid.uuid4().hex[:8]}"
        await asyncio.to_thread(self._api.create_volume, volume, labels={OURS: "1", KEY: key})
        try:
            await fill(volume)
            labels = {OURS: "1", VOLUME: volume, _DIGEST: await self._mounted(volume, self._digest)}
            marker = await asyncio.to_thread(self._api.create_volume, _marker(key), labels=labels)
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._discard, volume))
            raise
        if marker["Labels"][VOLUME] != volume:
            await asyncio.to_thread(self._discard, volume)
        return self._use(marker["Labels"])

    async def pack(self, volume: str, file: IO[bytes]) -> None:
        def copy(container: str) -> None:
            compressor = zstandard.ZstdCompressor(level=1, threads=-1, write_checksum=True)
            with compressor.stream_writer(file, closefd=False) as packed:
                for chunk in self._api.get_archive(container, BUNDLE_MOUNT, _CHUNK)[0]:
                    packed.write(chunk)

        await self._mounted(volume, copy)

    async def unpack(self, volume: str, file: IO[bytes]) -> None:
        chunks = zstandard.ZstdDecompressor().read_to_iter(file, write_size=_CHUNK)
        folder, name = posixpath.split(BUNDLE_MOUNT)
        where = {"path": folder}
        if self._engine.is_podman:  # It writes to a volume only if the path itself lies in one.
            where = {"path": BUNDLE_MOUNT, "rename": json.dumps({name: "."})}

        def copy(container: str) -> None:
            path = f"/containers/{container}/archive"
            if not (reply := self._engine.request("PUT", path, params=where, data=chunks)).ok:
                raise ValueError(reply.text)

        try:
            await self._mounted(volume, copy)
        except (APIError, zstandard.ZstdError) as error:
            raise ValueError(str(error)) from error

    def _find(self, key: str) -> CachedBundle | None:
        if not (marker := self._labels(_marker(key))):
            return None
        if KEY in self._labels(marker[VOLUME]):
            return self._use(marker)
        self._discard(_marker(key))  # The cache's cap has taken the bundle.
        return None

    def _use(self, marker: dict[str, str]) -> CachedBundle:
        self._engine.last_used[marker[VOLUME]] = time.time()
        return CachedBundle(marker[VOLUME], marker[_DIGEST])

    def _discard(self, volume: str) -> None:
        with suppress(APIError):  # One that is still mounted is left to the cache's cap.
            self._api.remove_volume(volume)

    def _digest(self, container: str) -> str:
        chunks, status = self._api.get_archive(container, f"{BUNDLE_MOUNT}/digest")
        packed = b"".join(chunks) if status["size"] < 100 else b""
        if digest := re.search(rb"[0-9a-f]{64}", packed[tarfile.BLOCKSIZE :]):
            return f"sha256:{digest[0].decode()}"
        raise Fault(Outcome.SETUP_ERROR, "The build damaged the bundle's digest.")

    async def _mounted(self, volume: str, use: Callable[[str], T]) -> T:
        """Docker reads and writes a volume only through a container, which need never start."""
        api, image, labels = self._api, await self._images.get("base"), self._engine.labels
        binds = api.create_host_config(binds=[f"{volume}:{BUNDLE_MOUNT}"])
        async with owned(
            lambda: api.create_container(image.id, "true", labels=labels, host_config=binds)["Id"],
            lambda container: api.remove_container(container, v=True),
        ) as container:
            return await asyncio.to_thread(use, container)

    def _labels(self, volume: str) -> dict[str, str]:
        try:
            return self._api.inspect_volume(volume)["Labels"] or {}
        except NotFound:
            return {}


def _marker(key: str) -> str:
    return f"sweepyard-bundle-{key}"
