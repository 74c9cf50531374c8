"""Sending files to the worker."""

from __future__ import annotations

import os
import stat

from . import frames, loop
from .contents import open_regular

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

NOT_THE_IMAGES = {"/.sweepyard", "/dev", "/opt/harness", "/proc", "/solution", "/sys"}
NOT_WORK = {*NOT_THE_IMAGES, "/logs"}


def collect(channel: int, *, root: str, max_bytes: int, max_files: int) -> None:
    Records(channel).close_with(walk(root), max_bytes, max_files)


def collect_paths(channel: int, *, paths: list[str], largest: int | None) -> None:
    """Sends each path as it is. Unless a size is given, a folder comes with all that it holds."""
    records = Records(channel)
    for root in paths:
        for path, status in walk(root, follow_root=False):
            if status:
                records.add_within(path, status, status.st_size if largest is None else largest)
            if largest is not None:
                break
    records.close()


def digests(channel: int, *, paths: list[str]) -> None:
    records = Records(channel)
    for path in paths:
        records.note(path, digest(path))
    records.close()


def digest(path: str) -> bytes:
    from _blake2 import blake2b

    hashed = blake2b(digest_size=16)
    try:
        with open(open_regular(path), "rb", buffering=0) as file:
            while chunk := file.read(loop.CHUNK):
                hashed.update(chunk)
    except OSError:
        return b""
    return hashed.hexdigest().encode()


def walk(root: str, follow_root: bool = True) -> Iterator[tuple[str, os.stat_result | None]]:
    """Parents come first, and no link below the root is followed. None marks the unreadable."""
    pending = [root] if (os.path.exists if follow_root else os.path.lexists)(root) else []
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path, follow_symlinks=follow_root and path == root)
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                pending += (each.path for each in os.scandir(path) if each.path not in NOT_WORK)
        except OSError:
            yield path, None


class Records:
    def __init__(self, channel: int) -> None:
        self._channel = channel
        self._unsent = bytearray()

    def add(self, path: str, status: os.stat_result) -> bool:
        try:
            if stat.S_ISREG(status.st_mode):
                self._add_file(path, status)
            elif stat.S_ISLNK(status.st_mode):
                target = os.fsencode(os.readlink(path))
                self.begin(path, status.st_mode, status.st_mtime, len(target))
                self.write(target)
            elif stat.S_ISDIR(status.st_mode):
                self.begin(path, status.st_mode, status.st_mtime, 0)
            else:
                return False
        except OSError:
            return False
        return True

    def add_within(self, path: str, status: os.stat_result, largest: int) -> None:
        if stat.S_ISREG(status.st_mode) and status.st_size > largest:
            self.begin(path, frames.TOO_LARGE, 0, 0)
        else:
            self.add(path, status)

    def note(self, path: str, text: bytes) -> None:
        """Sends something about a path, in place of its content."""
        self.begin(path, stat.S_IFREG, 0, len(text))
        self.write(text)

    def close_with(
        self, found: Iterable[tuple[str, os.stat_result | None]], max_bytes: int, max_files: int
    ) -> None:
        """Sends each file, link and folder that fits, and closes with whether that was all."""
        complete = True
        for path, status in found:
            if not max_files:
                complete = False
                break
            size = status.st_size if status and stat.S_ISREG(status.st_mode) else 0
            if status and size <= max_bytes and self.add(path, status):
                max_bytes -= size
                max_files -= 1
            else:
                complete = False
        self.close(b"complete" if complete else b"")

    def close(self, result: bytes = b"") -> None:
        self._flush()
        loop.send(frames.CLOSE, self._channel, result)

    def begin(self, path: str, mode: int, mtime: float, size: int) -> None:
        name = os.fsencode(path)
        self.write(frames.RECORD.pack(mode, mtime, len(name), size) + name)

    def _flush(self) -> None:
        if self._unsent:
            loop.send(frames.DATA, self._channel, bytes(self._unsent))
            self._unsent.clear()

    def _add_file(self, path: str, status: os.stat_result) -> None:
        with open(open_regular(path), "rb", buffering=0) as file:
            self.begin(path, status.st_mode, status.st_mtime, status.st_size)
            for offset in range(0, status.st_size, loop.CHUNK):
                size = min(loop.CHUNK, status.st_size - offset)
                try:
                    content = file.read(size)
                except OSError:
                    content = b""
                self.write(content.ljust(size, b"\0"))  # the size is promised, even if it shrinks

    def write(self, data: bytes) -> None:
        self._unsent += data
        if len(self._unsent) >= loop.CHUNK:
            self._flush()
