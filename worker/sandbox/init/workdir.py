"""Finding what changed in the working directory, without walking it.

A folder of the overlay that is older than the sandbox holds just what the image holds. So the
survey lists only the other folders. When an old one has changed, the worker supplies its listing
from the image.
"""

from __future__ import annotations

import marshal
import os
import stat
import time

from . import changes, frames
from .changes import FILE_CLOCK, mounts
from .contents import read_file
from .records import NOT_WORK, Records, digest, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    State = tuple[int, int, int]
    """A path's ctime, which unlike its mtime cannot be set back, its size and its mode."""

_KEPT_OF_SET_UP = 64 << 20


class _Survey:
    root = "/"
    folders: dict[str, dict[str, State]]
    set_up: dict[str, bytes]
    """The digests of the files that are not the image's, but were written before the survey."""


class _Comparison:
    def __init__(self) -> None:
        self.pending = [_survey.root]
        self.gone: set[str] = set()
        self.folders: list[str] = []
        self.written: dict[str, bool] = {}
        """Files and links that were there before, and whether each has the same size and mode."""
        self.added: list[str] = []
        """Each with all that it holds."""
        self.complete = True


_survey = _Survey()
_comparison = _Comparison()


def survey(channel: int, *, root: str, largest: int) -> None:
    """Notes the folder's state, and sends those of its files that the image does not hold."""
    _survey.root, _survey.folders, _survey.set_up = root, {}, {}
    records, room, newest = Records(channel), _KEPT_OF_SET_UP, 0
    device, trusted, above_mounts = os.stat("/").st_dev, _old_is_unchanged(), _above_mounts(root)
    pending = [root]
    while pending:
        folder = pending.pop()
        found = _scan(folder) or {}
        in_volume = bool(found) and os.stat(folder).st_dev != device
        _survey.folders[folder] = _states(found)
        for path, status in found.items():
            newest = max(newest, status.st_ctime_ns)
            if set_up := in_volume or status.st_ctime_ns >= changes.started:
                if stat.S_ISREG(status.st_mode):
                    _survey.set_up[path] = digest(path)
                if "/.git/" not in path:
                    records.add_within(path, status, min(largest, room))
                    room -= status.st_size * (status.st_size <= min(largest, room))
            if stat.S_ISDIR(status.st_mode) and (set_up or not trusted or path in above_mounts):
                pending.append(path)
    if newest >= time.clock_gettime_ns(FILE_CLOCK):
        time.sleep(time.clock_getres(FILE_CLOCK))  # or a change could share its tick
    records.close()


def listings(channel: int, *, paths: list[str]) -> None:
    records = Records(channel)
    for folder in paths:
        records.note(folder, marshal.dumps(_states(_scan(folder) or {})))
    records.close()


def compare(channel: int, *, listings: dict[str, bytes] | None) -> None:
    """Starts a comparison with the survey or, given the listings that it asked for, goes on.

    Sends the folders whose listings it needs next. It is done when there are none.
    """
    global _comparison
    if listings is None:
        _comparison = _Comparison()
    for folder, listing in (listings or {}).items():
        _compare_folder(folder, marshal.loads(listing))
    records = Records(channel)
    while _comparison.pending:
        if (folder := _comparison.pending.pop()) in _survey.folders:
            _compare_folder(folder, _survey.folders[folder])
        else:
            records.note(folder, b"")
    records.close()


def touched(channel: int) -> None:
    """Sends each earlier file that was written, with its digest if it may be the image's still.

    A file of the set-up's that is as it was counts as untouched.
    """
    records = Records(channel)
    for path, alike in list(_comparison.written.items()):
        now = digest(path) if alike else b""
        if now and now == _survey.set_up.get(path):
            del _comparison.written[path]
        else:
            records.note(path, b"" if path in _survey.set_up else now)
    records.close()


def collect_changes(channel: int, *, but: list[str], max_bytes: int, max_files: int) -> None:
    records = Records(channel)
    for path in _comparison.gone:
        records.begin(path, frames.DELETED, 0, 0)
    records.close_with(_changed(set(but)), max_bytes, max_files)


def _changed(but: set[str]) -> Iterator[tuple[str, os.stat_result | None]]:
    if not _comparison.complete:
        yield _survey.root, None
    for path in (*_comparison.folders, *(_comparison.written.keys() - but)):
        yield next(walk(path, follow_root=False), (path, None))
    for path in _comparison.added:
        yield from walk(path, follow_root=False)


def _compare_folder(folder: str, before: dict[str, State]) -> None:
    found = _comparison
    if (now := {} if folder in found.gone or folder in found.written else _scan(folder)) is None:
        found.complete = False
        return
    surveyed = folder in _survey.folders
    found.added += (path for path in now if path not in before)
    for path, (ctime, size, mode) in before.items():
        status = now.get(path)
        # The image's listing may come from another machine, where its files have other ctimes.
        changed = not status or (
            status.st_ctime_ns != ctime if surveyed else status.st_ctime_ns >= changes.started
        )
        if stat.S_ISDIR(mode) and (changed or path in _survey.folders):
            found.pending.append(path)
        if not status:
            found.gone.add(path)
        elif not changed:
            continue
        elif not stat.S_ISDIR(status.st_mode):
            found.written[path] = stat.S_ISREG(mode) and (size, mode) == _state(status)[1:]
        elif stat.S_ISDIR(mode):
            found.folders.append(path)
        else:
            found.gone.add(path)
            found.added.append(path)


def _scan(folder: str) -> dict[str, os.stat_result] | None:
    """None if it cannot be read."""
    found = {}
    try:
        for entry in os.scandir(folder):
            try:
                if entry.path not in NOT_WORK:
                    found[entry.path] = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError:
        return None
    return found


def _states(found: dict[str, os.stat_result]) -> dict[str, State]:
    return {path: _state(status) for path, status in found.items()}


def _state(status: os.stat_result) -> State:
    return status.st_ctime_ns, status.st_size, status.st_mode


def _old_is_unchanged() -> bool:
    """True of an overlay's folders, unless `redirect_dir` lets them move and stay old."""
    kind, options = mounts().get("/", ("", ""))
    by_default = read_file("/sys/module/overlay/parameters/redirect_dir", 1) == b"Y"
    moves = "redirect_dir=on" in options or "metacopy=on" in options or by_default
    return "overlay" in kind and not moves


def _above_mounts(root: str) -> set[str]:
    """Writing to a mount gives the folders above it no new ctime."""
    real, folders = os.path.realpath(root).rstrip("/"), set()
    for path in mounts():
        while path.startswith(f"{real}/") and path != "/":
            folders.add(root.rstrip("/") + path.removeprefix(real))
            path = os.path.dirname(path)
    return folders
