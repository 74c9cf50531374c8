"""The engine's image store: what it holds, and what goes in and out. All but `pull` block."""

import asyncio
import json
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import docker
import stamina
import zstandard
from docker.errors import APIError, ImageNotFound
from docker.utils import parse_repository_tag

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import Image
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.images import names
from sweepyard.worker.images.config import image_from
from sweepyard.worker.images.platforms import processor

_CHUNK = 2**20
_RATE_LIMITED = re.compile(r"(?i)too ?many ?requests|rate (limit|exceeded)")
_LONGEST_WAIT = 6 * 3600  # Docker Hub counts pulls over six hours.


def find(engine: Engine, reference: str) -> Image | None:
    try:
        found = engine.api.inspect_image(reference)  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return None
    return image_from(
        found["Config"] or {},
        image_id=found["Id"],
        reference=reference,
        platform=f"{found['Os']}/{found['Architecture']}".strip("/"),
        digests=_registry_digests(found, engine.is_podman),
    )


def add_tag(api: docker.APIClient, image_id: str, tag: str) -> None:
    api.tag(image_id, *parse_repository_tag(tag))


def variant_digest(engine: Engine, reference: str, platform: str) -> str:
    """Before Docker 28.1, which cannot be asked for a platform, it is the whole image's."""
    wanted = json.dumps({"os": "linux", "architecture": processor(platform)})
    reply = engine.request("GET", f"/images/{reference}/json", params={"platform": wanted})
    reply.raise_for_status()
    return str(reply.json()["Id"])


def _registry_digests(found: dict[str, Any], podman: bool) -> tuple[str, ...]:
    """Podman and the containerd store give every name a digest, pushed or not. There, only our
    own pull shows that a registry has it.
    """
    image_id, digests = found["Id"], found.get("RepoDigests") or ()
    tags = set(map(names.canonical, found.get("RepoTags") or ()))
    return tuple(
        digest
        for digest in digests
        if not (podman or digest.endswith(image_id)) or names.pull_tag(digest, image_id) in tags
    )


class _PullRefused(Exception):
    pass


async def pull(api: docker.APIClient, reference: str, platform: str) -> None:
    """With the worker's own `docker login`. It waits out a registry's rate limit."""
    try:
        async for attempt in stamina.retry_context(
            on=lambda error: bool(_RATE_LIMITED.search(str(error))),
            attempts=None,
            timeout=_LONGEST_WAIT,
            wait_initial=1,
            wait_max=300,
        ):
            with attempt:
                await asyncio.to_thread(_pull, api, reference, platform)
    except _PullRefused as error:
        raise build_fault(
            f"Cannot pull {reference}: {error}. Check the name, run `docker login` on the worker, "
            "or replace the image with --image-map."
        ) from error


def _pull(api: docker.APIClient, reference: str, platform: str) -> None:
    api.reload_config()  # A login may have been renewed since the worker started.
    try:
        for event in api.pull(reference, platform=platform or None, stream=True, decode=True):
            if "error" in event:
                raise _PullRefused(event["error"])
    except APIError as error:
        raise _PullRefused(error.explanation) from error


def save(api: docker.APIClient, store: Store, reference: str) -> None:
    """To the archive, for workers that share nothing else."""
    if store.exists(_archive_key(reference)):
        return
    with tempfile.NamedTemporaryFile() as packed:
        with zstandard.open(packed.name, "wb") as compressed:
            for chunk in api.get_image(reference):
                compressed.write(chunk)
        store.upload(_archive_key(reference), Path(packed.name))


def load(api: docker.APIClient, store: Store, reference: str) -> bool:
    """Whether the archive had the image."""
    try:
        stream = store.open(_archive_key(reference))
    except FileNotFoundError:
        return False
    with stream, zstandard.open(stream) as tar:
        load_tar(api, tar, reference)
    return True


def load_tar(api: docker.APIClient, tar: IO[bytes], reference: str) -> None:
    chunks = iter(partial(tar.read, _CHUNK), b"")
    for event in api.load_image(chunks):  # type: ignore[no-untyped-call]
        if "error" in event:
            raise Fault(Outcome.INFRA_ERROR, f"Cannot load {reference}: {event['error']}")


def _archive_key(reference: str) -> str:
    return layout.image(reference.replace(":", "-"))
