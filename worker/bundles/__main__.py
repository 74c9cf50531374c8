"""What `sweepyard harness build` runs: a recipe as JSON on stdin, and its bundle on stdout."""

import asyncio
import json
import sys
import uuid
from contextlib import nullcontext
from dataclasses import asdict

import structlog

from orchestrator.archive.store import ArchiveUnavailable, open_store
from orchestrator.cli.terminal import printable
from orchestrator.errors import BadInput
from orchestrator.settings import load_settings
from orchestrator.spec.harness import Recipe
from orchestrator.spec.outcome import Fault
from worker.bundles import Bundle
from worker.yard import open_yard


async def _build(recipe: Recipe) -> Bundle:
    settings, name = load_settings(), f"build-{uuid.uuid4().hex[:8]}"
    async with open_yard(settings, open_store(settings.archive), name, nullcontext) as yard:
        return await yard.bundles.get(recipe)


def main() -> int:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    try:
        bundle = asyncio.run(_build(Recipe.model_validate_json(sys.stdin.buffer.read())))
    except (ArchiveUnavailable, BadInput, Fault) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return 1 if isinstance(error, Fault) else 2
    except KeyboardInterrupt:
        return 130
    print(json.dumps(asdict(bundle)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
