"""Folders to tar streams and back. Both come from strangers, so no link is ever followed."""

import errno
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from sweepyard.orchestrator.errors import BadInput

MAX_DEPTH = 100
TAR_END = bytes(2 * tarfile.BLOCKSIZE)
_CHUNK_BYTES = 64 * 1024
_MAX_HEADER_BYTES = 32 * 1024
# What a file system answers to a name that it cannot hold, or that another member has taken.
_BAD_NAME = {
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
}


@dataclass(frozen=True)
class Caps:
    files: int = 500_000
    size: int = 16 * 2**30

    def __str__(self) -> str:
        return f"{self.files:,} files or {self.size // 2**20:,} MiB"


DEFAULT_CAPS = Caps()


class TreeEntry(NamedTuple):
    name: str
    """Relative, with forward slashes."""
    path: str
    status: os.stat_result

    @property
    def mode(self) -> int:
        """The same whatever the user's umask was."""
        return _mode(self.status.st_mode)


class Unpackable(Exception):
    """The stream is damaged, or past a cap. What came before that point has been written."""


def walk(folder: Path, ignored: Collection[str] = ()) -> list[TreeEntry]:
    """Files, folders and links, sorted by name. Devices, pipes and sockets are left out."""
    entries: list[TreeEntry] = []
    unread, left_out, size = [("", str(folder))], set(ignored), 0
    while unread:
        prefix, path = unread.pop()
        with os.scandir(path) as children:
            for child in children:
                entry = TreeEntry(
                    prefix + child.name, child.path, child.stat(follow_symlinks=False)
                )
                if entry.name in left_out or stat.S_IFMT(entry.status.st_mode) not in _TYPES:
                    continue
                entries.append(entry)
                size += entry.status.st_size
                if stat.S_ISDIR(entry.status.st_mode):
                    unread.append((f"{entry.name}/", entry.path))
                if len(entries) > DEFAULT_CAPS.files or size > DEFAULT_CAPS.size:
                    raise BadInput(f"{folder} holds over {DEFAULT_CAPS}. Move the bulk elsewhere.")
                if entry.name.count("/") >= MAX_DEPTH:
                    raise BadInput(f"{folder} is over {MAX_DEPTH} folders deep. Flatten it.")
    return sorted(entries)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copy(source, target)


_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
}


def chunks_of(entry: TreeEntry) -> Iterator[bytes]:
    """A file's content, of the size that the walk found."""
    left = entry.status.st_size if stat.S_ISREG(entry.status.st_mode) else 0
    if left:
        with open(entry.path, "rb", buffering=0) as file:
            while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
    if left:
        raise OSError(f"{entry.path} shrank while it was being read")


def tar_blocks(
    entries: Iterable[TreeEntry],
    prefix: str = "",
    read: Callable[[TreeEntry], Iterable[bytes]] = chunks_of,
) -> Iterator[bytes]:
    """As root's, readable by all. `TAR_END` must follow the last."""
    for entry in entries:
        kind = _TYPES[stat.S_IFMT(entry.status.st_mode)]
        size = entry.status.st_size if kind == tarfile.REGTYPE else 0
        link = os.readlink(entry.path) if kind == tarfile.SYMTYPE else ""
        mtime = int(entry.status.st_mtime)
        yield tar_header(prefix + entry.name, kind, entry.mode, size, mtime, link)
        if size:
            yield from read(entry)
            yield tar_padding(size)


# The tasks of a set have many in common, and tarfile is slow to make one. The cache is small
# because a worker fills it with its trials' headers, whose times never come again.
@lru_cache(256)
def tar_header(
    name: str, kind: bytes, mode: int, size: int = 0, mtime: int = 0, link: str = ""
) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size = kind, mode, size
    member.mtime, member.linkname = mtime, link
    return member.tobuf()


def tar_padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def add_entries(tar: tarfile.TarFile, entries: list[TreeEntry], prefix: str = "") -> None:
    for block in tar_blocks(entries, prefix):
        tar.fileobj.write(block)
        tar.offset += len(block)


def read_members(
    stream: IO[bytes], caps: Caps = DEFAULT_CAPS
) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each member of a .tar.zst, with its content if it is a plain file."""
    source = _Rationed(stream)
    size = 0
    try:
        with tarfile.open(fileobj=source, mode="r|") as tar:
            for count, member in enumerate(iter(tar.next, None), 1):
                size += member.size
                if count > caps.files or size > caps.size:
                    raise Unpackable(f"it holds more than {caps}")
                if member.size < 0 or tar.pax_headers:
                    raise Unpackable("it has a header that Sweepyard never writes")
                source.ration = member.size + _MAX_HEADER_BYTES
                plain = member.isfile() and not member.issparse()
                yield member, tar.extractfile(member) if plain else None
                tar.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
        source.decompress(_MAX_HEADER_BYTES)  # Past the padding, to the checksum.
    except (tarfile.TarError, ValueError, IndexError) as error:
        raise Unpackable(f"it is damaged ({error})") from error


class _Rationed(io.RawIOBase):
    """tarfile reads a header of any declared size into memory. This gives it only so much."""

    def __init__(self, compressed: IO[bytes]) -> None:
        self._stream = zstandard.ZstdDecompressor().stream_reader(compressed, closefd=False)
        self.ration = _MAX_HEADER_BYTES

    def read(self, size: int = -1) -> bytes:
        self.ration -= size
        if self.ration < 0:
            raise Unpackable("it has an overlong header")
        # tarfile would take a stream that stops between two members for a whole one.
        if data := self.decompress(size):
            return data
        raise Unpackable("it is damaged (cut short)")

    def decompress(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except zstandard.ZstdError as error:
            raise Unpackable(f"it is damaged ({error})") from error


def unpack(
    stream: IO[bytes],
    target: Path,
    *,
    skipped: Callable[[str, str], object],
    links: bool = False,
    rename: Callable[[str], str] = str,
    caps: Caps = DEFAULT_CAPS,
) -> None:
    """Unpacks a .tar.zst into a new folder. `skipped` is told each name left out, and why."""
    target.mkdir()
    folders = _Folders(target, caps)
    deferred_links = []
    for member, content in read_members(stream, caps):
        parts = tuple(part for part in rename(member.name).split("/") if part not in ("", "."))
        if ".." in parts or "\0" in member.name + member.linkname or len(parts) > MAX_DEPTH + 1:
            skipped(member.name, "an unsafe or too deep path")
            continue
        with _skipping(member, skipped):
            if content is not None:
                _write(folders.place(parts), content, _mode(member.mode))
            elif member.isdir():
                folders.make(parts)
            elif member.issym() and links:
                deferred_links.append((member, folders.place(parts)))
            else:
                is_link = member.issym() or member.islnk()
                skipped(member.name, f"a link to {member.linkname}" if is_link else "no plain file")
    # Last, and in folders that are known to be real, so that nothing is written through one.
    for member, path in deferred_links:
        with _skipping(member, skipped):
            os.symlink(member.linkname, path)


@contextmanager
def _skipping(member: tarfile.TarInfo, skipped: Callable[[str, str], object]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        skipped(member.name, os.strerror(error.errno))


class _Folders:
    """Counts the folders that it makes, as one member can imply a hundred of them."""

    def __init__(self, root: Path, caps: Caps) -> None:
        self._root, self._caps = root, caps
        self._made = 0

    def make(self, parts: tuple[str, ...]) -> None:
        if os.path.isdir(os.path.join(self._root, *parts)):
            return
        if self._made >= self._caps.files:
            raise Unpackable(f"it holds more than {self._caps}")
        os.mkdir(self.place(parts))
        self._made += 1

    def place(self, parts: tuple[str, ...]) -> str:
        self.make(parts[:-1])
        return os.path.join(self._root, *parts)


def _write(path: str, content: IO[bytes], mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(content, file)


def _mode(bits: int) -> int:
    return 0o755 if bits & stat.S_IXUSR else 0o644
