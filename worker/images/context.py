"""What a builder is sent."""

import io
import tarfile
from pathlib import Path
from typing import IO

from docker.utils import exclude_paths

from sweepyard.orchestrator.archive.trees import add_entries, walk
from sweepyard.orchestrator.formats.task_folder import inside
from sweepyard.orchestrator.formats.user_files import read_text

DOCKERFILE = ".sweepyard.Dockerfile"
_IGNORE = ".dockerignore"


def pack_context(context: Path, dockerfile: str, packed: IO[bytes]) -> None:
    """Writes a tar of the folder, less what it ignores, with that text as `DOCKERFILE`."""
    rules = read_text(inside(context, _IGNORE)) if (context / _IGNORE).exists() else ""
    patterns = [line.strip() for line in rules.splitlines() if not line.startswith("#")]
    kept = exclude_paths(str(context), list(filter(None, patterns)), DOCKERFILE) - {_IGNORE}
    with tarfile.open(fileobj=packed, mode="w") as tar:
        add_entries(tar, [entry for entry in walk(context) if entry.name in kept])
        add_file(tar, DOCKERFILE, dockerfile.encode())
        # The builder leaves these two out of `COPY .` because the second names them.
        add_file(tar, _IGNORE, f"{DOCKERFILE}\n{_IGNORE}\n".encode())
    packed.seek(0)


def add_file(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))
