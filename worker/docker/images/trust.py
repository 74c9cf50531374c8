"""Gives an image a layer with the worker's own certificate authorities, such as a TLS proxy's.

Builds start from that layer and sandboxes run on it, so it serves any user, any stage and a
read-only root. It is made of COPY and ENV alone, because an image need not have a shell.
"""

import asyncio
import hashlib
import io
import json
import tarfile
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from docker.errors import NotFound

from sweepyard.worker.backend import Image
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images import builder
from sweepyard.worker.docker.images.store import find
from sweepyard.worker.images import names
from sweepyard.worker.images.certificates import BUNDLE_PATHS, trust
from sweepyard.worker.images.resolver import ImageBuild
from sweepyard.worker.once import Once
from sweepyard.worker.sandbox.indexes import Certificates

_LABEL = "sweepyard.certificates"
_TIMEOUT = 1800


class CertificateLayer:
    def __init__(self, engine: Engine, certificates: Certificates) -> None:
        self._engine, self._certificates = engine, certificates
        self._digest = hashlib.sha256(b"".join(certificates.private)).hexdigest()[:32]
        self._once = Once(keep_seconds=5)

    async def added_to(self, image: Image) -> Image:
        """An image with ONBUILD instructions is left as it is, as a layer would set them off."""
        if not self._certificates.private or image.triggers:
            return image
        return await self._once.get(image.id, partial(self._layered, image))

    async def _layered(self, image: Image) -> Image:
        api = self._engine.api
        details = await asyncio.to_thread(api.inspect_image, image.id)
        if ((details["Config"] or {}).get("Labels") or {}).get(_LABEL) == self._digest:
            return image
        tag = names.derived(image, self._digest)
        if layered := await asyncio.to_thread(find, self._engine, tag):
            return layered
        with tempfile.TemporaryDirectory() as context:
            dockerfile = await asyncio.to_thread(self._write_context, image, Path(context))
            build = ImageBuild(tag, Path(context), dockerfile, _TIMEOUT)
            await builder.build(self._engine, build)
        return await self._layered(image)

    def _write_context(self, image: Image, context: Path) -> str:
        """Returns the Dockerfile."""
        found, link_target = self._bundle_of(image)
        added = trust(self._certificates, image, found)
        for name, content in {"bundle": added.bundle, **added.anchors}.items():
            (context / name).write_bytes(content)
            (context / name).chmod(0o644)
        variables = " ".join(f"{name}={value}" for name, value in added.env.items())
        platform = f"--platform={image.platform} " if image.emulated else ""
        lines = [
            f"FROM {platform}{image.reference}",
            # Podman would replace a link, and leave the file that it led to as it was.
            f"COPY {json.dumps(['bundle', link_target or added.bundle_path])}",
            f"COPY *.crt {added.anchors_folder}",
            f"ENV {variables}" if variables else "",
            f"LABEL {_LABEL}={self._digest}",
        ]
        return "\n".join(lines)

    def _bundle_of(self, image: Image) -> tuple[tuple[str, bytes] | None, str]:
        """Its path and content, and where that path leads if it is a link."""
        api = self._engine.api
        container = api.create_container(image.id, "true", labels=self._engine.labels)["Id"]
        try:
            for path in BUNDLE_PATHS:
                with suppress(NotFound):
                    chunks, status = api.get_archive(container, path)
                    if status["linkTarget"]:
                        chunks, _ = api.get_archive(container, status["linkTarget"])
                    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
                        if file := tar.extractfile(tar.getmembers()[0]):
                            return (path, file.read()), status["linkTarget"]
        finally:
            api.remove_container(container, v=True)
        return None, ""
