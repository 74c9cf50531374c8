"""Files on their way into or out of a sandbox."""

import os
import stat
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

from sweepyard.worker.sandbox.init import frames

CHUNK = 1 << 20


@dataclass(frozen=True)
class Entry:
    path: str
    mode: int
    """With the type's bits, as in st_mode."""
    mtime: float
    size: int = 0
    chunks: Iterable[bytes] = ()
    """A file's content, or a link's target."""

    @property
    def content(self) -> bytes:
        return b"".join(self.chunks)

    @property
    def too_large(self) -> bool:
        return self.mode == frames.TOO_LARGE


def contents(entries: Iterable[Entry]) -> dict[str, bytes]:
    return {each.path: each.content for each in entries}


def of_contents(files: Mapping[str, bytes]) -> Iterator[Entry]:
    for path, content in files.items():
        yield Entry(path, stat.S_IFREG | 0o644, time.time(), len(content), (content,))


def of_folder(folder: Path, target: str) -> Iterator[Entry]:
    """Links stay links."""
    pending = [(str(folder), target)]
    while pending:
        source, path = pending.pop()
        status = os.stat(source, follow_symlinks=path == target)
        chunks: Iterable[bytes] = ()
        if stat.S_ISDIR(status.st_mode):
            pending += ((f"{source}/{name}", f"{path}/{name}") for name in os.listdir(source))
        elif stat.S_ISLNK(status.st_mode):
            chunks = (os.fsencode(os.readlink(source)),)
        elif stat.S_ISREG(status.st_mode):
            chunks = _file_chunks(source)
        yield Entry(path, status.st_mode, status.st_mtime, status.st_size, chunks)


def _file_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk


class Parcel:
    """What init collected below a root, kept on disk once it is large."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.complete = False
        self._records = SpooledTemporaryFile(CHUNK // 16)  # noqa: SIM115 - closed with the parcel
        weakref.finalize(self, self._records.close)

    def add(self, data: bytes) -> None:
        self._records.write(data)

    def entries(self) -> Iterator[Entry]:
        return (entry for entry in self._all() if entry.mode != frames.DELETED)

    def deleted(self) -> list[str]:
        return sorted(self.relative(entry) for entry in self._all() if entry.mode == frames.DELETED)

    def relative(self, entry: Entry) -> str:
        return entry.path.removeprefix(self.root).lstrip("/") or "."

    def _all(self) -> Iterator[Entry]:
        offset = 0
        while header := self.read(offset, frames.RECORD.size):
            mode, mtime, path_size, size = frames.RECORD.unpack(header)
            path = os.fsdecode(self.read(offset + len(header), path_size))
            offset += len(header) + path_size
            yield Entry(path, mode, mtime, size, _Content(self, offset, size))
            offset += size

    def read(self, offset: int, size: int) -> bytes:
        self._records.seek(offset)
        return self._records.read(size)


@dataclass(frozen=True)
class _Content:
    """Read from the parcel each time that it is iterated over."""

    parcel: Parcel
    offset: int
    size: int

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, self.size, CHUNK):
            yield self.parcel.read(self.offset + start, min(CHUNK, self.size - start))
