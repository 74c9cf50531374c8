"""Runs one build on the engine."""

import asyncio
import json
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import docker
from docker.errors import APIError
from docker.types import CancellableStream

from sweepyard.orchestrator.archive.build_logs import BuildLog
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.units import MB
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images.store import add_tag
from sweepyard.worker.images import names
from sweepyard.worker.images.context import DOCKERFILE, pack_context
from sweepyard.worker.images.resolver import ImageBuild
from sweepyard.worker.sandbox.output import Tail

_LEAST_MEMORY = 8192 * MB
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_STEP_RESULT = re.compile(r" ---> ([0-9a-f]{12})\n")


class Confinement(NamedTuple):
    network: str
    """A network mode."""


async def build(
    engine: Engine, build: ImageBuild, confinement: Confinement, log: BuildLog | None = None
) -> None:
    """The steps get no variable or file of the worker's."""
    api, memory = engine.api, max(_LEAST_MEMORY, engine.info["MemTotal"] // 2)
    timeout, network = build.timeout, confinement.network
    options = {"t": build.tag, "dockerfile": DOCKERFILE, "networkmode": network, "forcerm": "1"}
    with tempfile.TemporaryFile() as packed:
        await asyncio.to_thread(pack_context, build.context, build.dockerfile, packed)
        # APIClient.build gives no way to stop a build; hanging up on this request does.
        reply = await asyncio.to_thread(
            api.post,
            f"{api.base_url}/v{api.api_version}/build",
            params={**options, "memory": str(memory), "memswap": str(memory)},
            headers={"Content-Type": "application/x-tar"},
            data=packed,
            stream=True,
        )
    if not reply.ok:
        raise build_fault(f"The image does not build: {reply.text:.2000}")
    events: Any = CancellableStream(map(json.loads, filter(None, reply.iter_lines())), reply)
    progress = _Progress(log)
    whole = f"\nIts whole log: {log.progress().log_command}" if log else ""
    try:
        await asyncio.wait_for(asyncio.to_thread(progress.follow, events), timeout)
    except TimeoutError:
        message = f"The image is not built after {timeout:g} s. Raise build_timeout_sec."
        raise Fault(
            Outcome.SETUP_ERROR, f"{message}\n{progress.log}{whole}", transient=True
        ) from None
    finally:
        events.close()
        await asyncio.to_thread(_tag_leftovers, api, progress.images())
    if progress.failed:
        raise build_fault(f"The image does not build:\n{progress.log}{whole}")


class _Progress:
    def __init__(self, whole: BuildLog | None) -> None:
        self.log, self._whole = Tail(), whole
        self.failed = False
        self._stages: list[str] = []
        self._last_step = ""

    def follow(self, events: Iterable[dict[str, Any]]) -> None:
        for event in events:
            text = event.get("stream") or event.get("error", "")
            self.log(_COLOUR.sub("", text).encode())
            if self._whole:
                self._whole.write(text.encode())
            self.failed |= "error" in event
            if step := _STEP_RESULT.fullmatch(text):
                self._last_step = step[1]
            if "aux" in event:
                self._stages.append(event["aux"]["ID"])

    def images(self) -> list[str]:
        """Where each stage ended, or had got to."""
        return [image for image in (*self._stages, self._last_step) if image]


def _tag_leftovers(api: docker.APIClient, images: list[str]) -> None:
    """Earlier stages and failed builds speed up the next build. Tagged, they are ours to evict."""
    for image in images:
        with suppress(APIError):
            found = api.inspect_image(image)  # type: ignore[no-untyped-call]
            if not (found["RepoTags"] or found["RepoDigests"]):
                add_tag(api, image, names.kept(found["Id"]))
