"""Runs one build on the engine."""

import asyncio
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import docker
from docker.errors import APIError
from docker.types import CancellableStream

from sweepyard.orchestrator.archive.build_logs import BuildLog
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.units import MB
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images.confinement import (
    Confinement,
    build_options,
    limit_processes,
    written_bytes,
)
from sweepyard.worker.docker.images.store import add_tag
from sweepyard.worker.images import names
from sweepyard.worker.images.context import DOCKERFILE, pack_context
from sweepyard.worker.images.resolver import ImageBuild
from sweepyard.worker.sandbox.output import Tail

_DISK_CHECK_SECONDS = 0.5
_NEARLY_FULL = 256 * MB
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# As Docker or Podman says them.
_STEP = re.compile(r"(?i)(?:\[\d+/\d+\] )?step \d+/\d+ ?: (?P<from>FROM )?")
_STEP_CONTAINER = re.compile(r" ---> Running in ([0-9a-f]{12})\n")
_STEP_RESULT = re.compile(r"(?: -)?--> ([0-9a-f]{11,12})\n")


async def build(
    engine: Engine,
    build: ImageBuild,
    confinement: Confinement | None = None,
    log: BuildLog | None = None,
) -> None:
    """The steps get no variable or file of the worker's."""
    async with build_options(engine, confinement) as options:
        events = await asyncio.to_thread(_start, engine, build, options)
        await _finish(engine, events, _Progress(log), confinement, build.timeout)


async def _finish(
    engine: Engine,
    events: Any,
    progress: "_Progress",
    confinement: Confinement | None,
    timeout: float,
) -> None:
    work = [asyncio.create_task(asyncio.to_thread(progress.follow, events, engine, confinement))]
    if confinement:
        work.append(asyncio.create_task(_watch_disk(engine, confinement, progress)))
    try:
        done, _ = await asyncio.wait(work, timeout=timeout, return_when="FIRST_COMPLETED")
    finally:
        for each in work:
            each.cancel()
        events.close()
        await asyncio.to_thread(_tag_leftovers, engine.api, progress.images())
    if not done:
        message = f"The image is not built after {timeout:g} s. Raise build_timeout_sec."
        raise Fault(Outcome.SETUP_ERROR, f"{message}\n{progress}", transient=True)
    for each in done:
        each.result()
    if progress.failed:
        raise build_fault(f"The image does not build:\n{progress}")


def _start(engine: Engine, build: ImageBuild, options: dict[str, str]) -> Any:
    """APIClient.build gives no way to stop a build. Closing these events does."""
    with tempfile.TemporaryFile() as packed:
        pack_context(build.context, build.dockerfile, packed)
        reply = engine.request(
            "POST",
            "/build",
            params={"t": build.tag, "dockerfile": DOCKERFILE, "forcerm": "1", **options},
            headers={"Content-Type": "application/x-tar"},
            data=packed,
            stream=True,
            timeout=None,
        )
    if not reply.ok:
        raise build_fault(f"The image does not build: {reply.text:.2000}")
    return CancellableStream(map(json.loads, filter(None, reply.iter_lines())), reply)


class _Progress:
    def __init__(self, whole: BuildLog | None) -> None:
        self._tail, self._whole = Tail(), whole
        self.failed = False
        self.layers: list[str] = []
        """The images that steps have made."""
        self.containers: list[str] = []
        self._stages: list[str] = []
        self._at_from = False

    def __str__(self) -> str:
        whole = self._whole and f"\nIts whole log: {self._whole.progress().log_command}"
        return f"{self._tail}{whole or ''}"

    def follow(
        self, events: Iterable[dict[str, Any]], engine: Engine, confinement: Confinement | None
    ) -> None:
        for event in events:
            text = event.get("stream") or event.get("error", "")
            if confinement and (running := _STEP_CONTAINER.fullmatch(text)):
                limit_processes(engine, running[1], confinement.processes)
                self.containers.append(running[1])
            self._note(text)
            self.failed |= "error" in event

    def _note(self, text: str) -> None:
        self._tail(_COLOUR.sub("", text).encode())
        if self._whole:
            self._whole.write(text.encode())
        if step := _STEP.match(text):
            self._at_from = bool(step["from"])
            if self._at_from:
                self._stages += self.layers[-1:]
        elif not self._at_from and (result := _STEP_RESULT.fullmatch(text)):
            self.layers.append(result[1])

    def images(self) -> list[str]:
        """Where each stage ended, or had got to."""
        return [*self._stages, *self.layers[-1:]]


async def _watch_disk(engine: Engine, confinement: Confinement, progress: _Progress) -> None:
    """Measuring a build is slow, so it waits until the disk has shrunk by all that is left."""
    limit = room = confinement.storage_mb * MB
    most_free, free_in_step = 0, defaultdict[int, int](int)
    while (free := await confinement.free_bytes()) >= _NEARLY_FULL:
        layers, containers = progress.layers[:], progress.containers[:]
        most_free = max(most_free, free)
        free_in_step[len(layers)] = max(free_in_step[len(layers)], free)
        if most_free - free > room:
            used = await asyncio.to_thread(written_bytes, engine.api, layers, containers)
            if engine.is_podman:  # It cannot measure a running step, so others' writes count too.
                used += free_in_step[len(layers)] - free
            if used > limit:
                message = (
                    f"The image's build wrote more than {confinement.storage_mb} MB, the limit. "
                    f"Make it write less, or raise the worker's sandbox.storage_mb.\n{progress}"
                )
                raise Fault(Outcome.SETUP_ERROR, message, transient=engine.is_podman)
            most_free, room = free, limit - used
        await asyncio.sleep(_DISK_CHECK_SECONDS)
    raise Fault(Outcome.INFRA_ERROR, "The image's build was stopped, as the disk is nearly full.")


def _tag_leftovers(api: docker.APIClient, images: list[str]) -> None:
    """Earlier stages and failed builds speed up the next build. Tagged, they are ours to evict."""
    for image in images:
        with suppress(APIError):
            found = api.inspect_image(image)  # type: ignore[no-untyped-call]
            if not (found["RepoTags"] or found["RepoDigests"]):
                add_tag(api, image, names.kept(found["Id"]))
