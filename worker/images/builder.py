"""Runs one build on the engine."""

import asyncio
import io
import json
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import docker
from docker.types import CancellableStream
from docker.utils import exclude_paths

from orchestrator.archive.trees import add_entries, walk
from orchestrator.formats.task_folder import inside
from orchestrator.formats.user_files import read_text
from orchestrator.spec.outcome import Fault, Outcome
from worker.images.faults import image_fault

_DOCKERFILE = ".sweepyard.Dockerfile"
_IGNORE = ".dockerignore"
_LOG_TAIL = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


async def build(
    api: docker.APIClient, context: Path, dockerfile: str, tag: str, network: str, timeout: float
) -> None:
    """`dockerfile` is the text to build by. The steps get no variable or file of the worker's."""
    with tempfile.TemporaryFile() as packed:
        await asyncio.to_thread(_pack, context, dockerfile, packed)
        # APIClient.build gives no way to stop a build; hanging up on this request does.
        reply = await asyncio.to_thread(
            api.post,
            f"{api.base_url}/v{api.api_version}/build",
            params={"t": tag, "dockerfile": _DOCKERFILE, "networkmode": network, "forcerm": "1"},
            headers={"Content-Type": "application/x-tar"},
            data=packed,
            stream=True,
        )
    if not reply.ok:
        raise image_fault(f"The image does not build: {reply.text[:_LOG_TAIL]}")
    events: Any = CancellableStream(map(json.loads, filter(None, reply.iter_lines())), reply)
    log = bytearray()
    try:
        built = await asyncio.wait_for(asyncio.to_thread(_follow, events, log), timeout)
    except (TimeoutError, asyncio.CancelledError) as stop:
        events.close()
        if isinstance(stop, asyncio.CancelledError):
            raise
        message = f"The image is not built after {timeout:g} s. Raise build_timeout_sec."
        raise Fault(Outcome.SETUP_ERROR, f"{message}\n{_tail(log)}", transient=True) from None
    if not built:
        raise image_fault(f"The image does not build:\n{_tail(log)}")


def _follow(events: Iterator[dict[str, Any]], log: bytearray) -> bool:
    failed = False
    for event in events:
        failed |= "error" in event
        log += _COLOUR.sub("", event.get("stream") or event.get("error", "")).encode()
        del log[:-_LOG_TAIL]
    return not failed


def _tail(log: bytearray) -> str:
    return log.decode(errors="replace")


def _pack(context: Path, dockerfile: str, packed: IO[bytes]) -> None:
    rules = read_text(inside(context, _IGNORE)) if (context / _IGNORE).exists() else ""
    patterns = [line.strip() for line in rules.splitlines() if not line.startswith("#")]
    kept = exclude_paths(str(context), list(filter(None, patterns)), _DOCKERFILE) - {_IGNORE}
    # The builder leaves these two out of `COPY .` because the second names them.
    ours = {_DOCKERFILE: dockerfile, _IGNORE: f"{_DOCKERFILE}\n{_IGNORE}\n"}
    with tarfile.open(fileobj=packed, mode="w") as tar:
        add_entries(tar, [entry for entry in walk(context) if entry.name in kept])
        for name, text in ours.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    packed.seek(0)
