"""Copies and measures sandboxes' files, through open folders that their inits sent.

A sandbox may change its files meanwhile. So each step goes from an open folder to a name in it,
follows no link and enters no other mount.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LONGEST_PATH = 4096

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
# The runtime copies up a few folders as it makes a container, some time before init starts.
_CREATION_NS = 600 * 10**9


def is_layered() -> bool:
    """Whether this node's containers are overlays."""
    with open("/proc/self/mounts") as mounts:
        return any(each[1] == "/" and "overlay" in each[2] for each in map(str.split, mounts))


def mirror(source: int, target: int, *, layered: bool) -> None:
    """Makes the target like the source.

    Two containers of one image see the same ctime on whatever neither has changed. An overlay
    also copies up each folder above a change, so there the copy costs only what was changed.
    """
    with _opened(".", source, _FOLDER) as origin, _opened(".", target, _FOLDER) as copy:
        _Mirror(origin, copy, layered).folder(".", origin, copy)


def seed(source: int, volume: str) -> None:
    """Only if it is empty. Pods that share it take turns."""
    with _opened(volume, None, _FOLDER) as target:
        fcntl.flock(target, fcntl.LOCK_EX)
        if not os.listdir(target):
            mirror(source, target, layered=False)


def written_bytes(root: int, since_ns: int) -> int:
    mount, layered, blocks = _mount_of(root), is_layered(), dict[int, int]()

    def add(name: str, parent: int, length: int) -> None:
        with suppress(OSError), _opened(name, parent, _FOLDER) as folder:
            if _mount_of(folder) != mount or length > LONGEST_PATH:
                return
            for child in os.listdir(folder):
                if not (status := _status(child, folder)):
                    continue
                if status.st_ctime_ns >= since_ns:
                    blocks[status.st_ino] = status.st_blocks
                recent = not layered or status.st_ctime_ns >= since_ns - _CREATION_NS
                if stat.S_ISDIR(status.st_mode) and recent:
                    add(child, folder, length + len(child) + 1)

    add(".", root, 0)
    return sum(blocks.values()) * 512


class _Mirror:
    def __init__(self, source: int, target: int, layered: bool) -> None:
        self._root, self._layered = target, layered
        self._mounts = {_mount_of(source), _mount_of(target)}
        self._linked: dict[tuple[int, int], str] = {}
        """Where the first of each file's hard links was copied to."""

    def folder(self, path: str, source: int, target: int) -> None:
        for name in {*os.listdir(source), *os.listdir(target)}:
            wanted, found = _status(name, source), _status(name, target)
            if self._same(wanted, found) or len(path) + len(name) > LONGEST_PATH:
                continue
            if self._is_mount(name, source) or self._is_mount(name, target):
                continue
            if found and not (_is_folder(wanted) and _is_folder(found)):
                self._remove(name, target)
            if wanted:
                with suppress(FileNotFoundError, FileExistsError):  # the latter holds a mount
                    self._copy(f"{path}/{name}", wanted, source, target)
        _copy_attributes(source, target)

    def _copy(self, path: str, status: os.stat_result, source: int, target: int) -> None:
        name, mode = os.path.basename(path), status.st_mode
        if stat.S_ISDIR(mode):
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=target)
            with _opened(name, source, _FOLDER) as origin, _opened(name, target, _FOLDER) as copy:
                self.folder(path, origin, copy)
        elif stat.S_ISREG(mode):
            identity = status.st_dev, status.st_ino
            first = self._linked.setdefault(identity, path) if status.st_nlink > 1 else path
            if first == path:
                _copy_file(name, source, target)
            else:
                os.link(first, name, src_dir_fd=self._root, dst_dir_fd=target)
        elif not (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)):
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            else:
                os.mknod(name, mode, dir_fd=target)
                os.chmod(name, stat.S_IMODE(mode), dir_fd=target)
            os.chown(name, status.st_uid, status.st_gid, dir_fd=target, follow_symlinks=False)
            times = status.st_atime_ns, status.st_mtime_ns
            os.utime(name, ns=times, dir_fd=target, follow_symlinks=False)

    def _remove(self, name: str, parent: int) -> None:
        """A mount stays, and so do the folders above it."""
        if self._is_mount(name, parent):
            return
        if not _is_folder(_status(name, parent)):
            os.unlink(name, dir_fd=parent)
            return
        with _opened(name, parent, _FOLDER) as folder:
            for child in os.listdir(folder):
                self._remove(child, folder)
            if not os.listdir(folder):
                os.rmdir(name, dir_fd=parent)

    def _same(self, one: os.stat_result | None, other: os.stat_result | None) -> bool:
        if not (one and other) or (_is_folder(one) and not self._layered):
            return False
        facts = ("st_ctime_ns", "st_mtime_ns", "st_size", "st_mode")
        return all(getattr(one, fact) == getattr(other, fact) for fact in facts)

    def _is_mount(self, name: str, parent: int) -> bool:
        with suppress(FileNotFoundError), _opened(name, parent, os.O_PATH) as entry:
            return _mount_of(entry) not in self._mounts
        return False


def _copy_file(name: str, source: int, target: int) -> None:
    """Holes stay holes."""
    with (
        _opened(name, source, os.O_RDONLY | os.O_NONBLOCK) as origin,
        _opened(name, target, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as copy,
    ):
        os.ftruncate(copy, os.fstat(origin).st_size)
        for start, end in _data_ranges(origin):
            os.lseek(copy, start, os.SEEK_SET)
            while start < end and (sent := os.sendfile(copy, origin, start, end - start)):
                start += sent
        _copy_attributes(origin, copy)


def _data_ranges(file: int) -> Iterator[tuple[int, int]]:
    end = 0
    try:
        while True:
            start = os.lseek(file, end, os.SEEK_DATA)
            yield start, (end := os.lseek(file, start, os.SEEK_HOLE))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise


def _copy_attributes(source: int, target: int) -> None:
    """In this order, since a change of owner clears the set-user-id bit and capabilities."""
    if os.fstatvfs(target).f_flag & os.ST_RDONLY:
        return
    status = os.fstat(source)
    os.fchown(target, status.st_uid, status.st_gid)
    os.fchmod(target, stat.S_IMODE(status.st_mode))
    for attribute in os.listxattr(source):
        with suppress(OSError):  # Some are the kernel's to set.
            os.setxattr(target, attribute, os.getxattr(source, attribute))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def _opened(name: str, parent: int | None, flags: int) -> Iterator[int]:
    descriptor = os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _status(name: str, parent: int) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=parent, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _mount_of(descriptor: int) -> int:
    with open(f"/proc/self/fdinfo/{descriptor}", "rb") as facts:
        return int(facts.read().partition(b"mnt_id:")[2].split()[0])
