"""Images for another processor, which the engine's kernel must have an emulator for."""

import asyncio

from docker.errors import APIError

from sweepyard.worker.backend import Image
from sweepyard.worker.build_faults import NO_EMULATOR, build_fault
from sweepyard.worker.docker.attach import attached
from sweepyard.worker.docker.engine import Engine

_SECONDS = 60


async def require_emulator(engine: Engine, image: Image) -> None:
    """Init would start without one. Then every command would fail, as if the agent's had."""
    config = {
        "Image": image.id,
        "Entrypoint": ["/bin/sh", "-c", "exit"],
        "HostConfig": {"NetworkMode": "none", "CapDrop": ["ALL"], "PidsLimit": 64},
    }
    try:
        async with attached(engine, config) as stream:
            await asyncio.wait([stream.lost], timeout=_SECONDS)
            said = str(stream.lost.result()) if stream.lost.done() else ""
    except APIError as error:
        said = str(error)
    if found := NO_EMULATOR.search(said):
        raise build_fault(
            f"{image.reference} is for {image.platform}, and the engine for {engine.platform}: "
            f"{found[0]}."
        )
