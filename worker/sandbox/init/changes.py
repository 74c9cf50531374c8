"""Finding what changed in the whole sandbox, at a cost that grows only with the change."""

from __future__ import annotations

import os
import stat
import time

from .contents import read_file
from .records import NOT_THE_IMAGES, Records, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which stamps files

started = time.clock_gettime_ns(FILE_CLOCK)
"""What has a later ctime was written in this sandbox."""
_marked: dict[str, int] = {}


def backdate(*, age: float) -> None:
    """For a sandbox that has the files of one that was asked for `age` seconds ago."""
    global started
    started = time.clock_gettime_ns(FILE_CLOCK) - int((age + 1) * 1e9)


def mark() -> None:
    """Sets the state of the whole sandbox against which `changed_paths` finds changes."""
    _marked.clear()
    _marked.update((path, status.st_ctime_ns) for path, status in _written())


def changed_paths(channel: int) -> None:
    """Sends a letter for each one's kind, its path, and a zero byte."""
    records = Records(channel)
    for path, status in _written():
        if _marked.get(path) != status.st_ctime_ns:
            records.write(_kind(path, status.st_mode) + os.fsencode(path) + b"\0")
    records.close()


def _kind(path: str, mode: int) -> bytes:
    if stat.S_ISLNK(mode):
        return b"l" if os.path.exists(path) else b"b"
    return b"d" if stat.S_ISDIR(mode) else b"x" if mode & 0o111 else b"f"


def _written() -> Iterator[tuple[str, os.stat_result]]:
    """What was written since the sandbox started.

    Before an overlay changes a file it copies up every folder above it, which gives each a new
    ctime. So an older folder holds no change, and the walk costs only what was changed. Any other
    file system, such as a volume's, is walked whole.
    """
    pending = [
        (path, "overlay" in kind)
        for path, (kind, options) in mounts().items()
        if options.startswith("rw")
    ]
    while pending:
        folder, overlay = pending.pop()
        try:
            entries = [each for each in os.scandir(folder) if each.path not in NOT_THE_IMAGES]
        except OSError:
            continue
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if recent := status.st_ctime_ns >= started:
                yield entry.path, status
            if stat.S_ISDIR(status.st_mode) and (recent or not overlay):
                pending.append((entry.path, overlay))


def mounts() -> dict[str, tuple[str, str]]:
    """Each one's file system and options, by where it is mounted."""
    found = {}
    for line in os.fsdecode(read_file("/proc/self/mounts", 1 << 20) or b"").splitlines():
        _, path, kind, options, *_ = line.split()
        if f"/{path.split('/')[1]}" not in NOT_THE_IMAGES:
            found[path.replace("\\040", " ")] = kind, options
    return found


def disk_used(*, roots: list[str]) -> bytes:
    """Below the roots, and in files that are deleted but still open."""
    blocks = sum(status.st_blocks for root in roots for _, status in walk(root) if status)
    return b"%d" % ((blocks + sum(dict(_held_open()).values())) * 512)


def _held_open() -> Iterator[tuple[int, int]]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        for path, _ in walk(f"/proc/{pid}/fd"):
            try:
                status = os.stat(path)
            except OSError:
                continue
            if not status.st_nlink:
                yield status.st_ino, status.st_blocks
