"""An archive in a folder. A write that has returned survives a crash of the machine."""

import errno
import io
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from sweepyard.orchestrator.archive.errors import LARGEST_READ, ArchiveUnavailable, Unreadable

_OPEN_AT_ONCE = 128  # macOS gives a process 256 descriptors.


class FolderStore:
    parallelism = 1

    def __init__(self, address: str) -> None:
        self._root = Path(address).expanduser().absolute()
        self.address = str(self._root)

    def read(self, key: str) -> bytes:
        with self.open(key) as file, self._trying("read"):
            if os.fstat(file.fileno()).st_size > LARGEST_READ:
                raise Unreadable(self, key, "it is too large")
            return file.read()

    def open(self, key: str) -> BinaryIO:
        path = self._root / key
        with self._trying("read", passing=FileNotFoundError):
            # A downloaded archive could hold a pipe, or a link to one of the reader's own files.
            if not _is_file(path) or not path.resolve().is_relative_to(self._root.resolve()):
                raise FileNotFoundError(path)
            return path.open("rb")

    def write(self, key: str, data: bytes) -> None:
        self.write_all({key: data})

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        rest = iter(contents.items())
        while batch := {key: io.BytesIO(data) for key, data in islice(rest, _OPEN_AT_ONCE)}:
            self._put(batch, os.replace)

    def create(self, key: str, data: bytes) -> bool:
        self._put({key: io.BytesIO(data)}, self._link)
        return self.read(key) == data

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source:
            self._put({key: source}, os.replace)

    def exists(self, key: str) -> bool:
        with self._trying("read"):
            return _is_file(f"{self._root}/{key}")

    def keys(self, prefix: str) -> Iterator[str]:
        for child in self._children(prefix):
            if child.is_dir(follow_symlinks=False):
                yield from self.keys(f"{prefix}{child.name}/")
            else:
                yield prefix + child.name

    def folders(self, prefix: str) -> Iterator[str]:
        return (child.name for child in self._children(prefix) if child.is_dir())

    def delete(self, key: str) -> None:
        with self._trying("write to"):
            (self._root / key).unlink(missing_ok=True)

    def _link(self, draft: str, path: str) -> None:
        """Unlike a rename, this never replaces a file."""
        try:
            os.link(draft, path)
        except FileExistsError:
            pass
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
                raise
            raise ArchiveUnavailable(
                f"The file system of the archive at {self.address} has no hard links, which keep "
                "a result from being replaced. Set SWEEPYARD_ARCHIVE to a folder on another."
            ) from error

    def _children(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            with self._trying("read", passing=FileNotFoundError):
                children = list(os.scandir(self._root / prefix))
        except FileNotFoundError:
            return []
        visible = (child for child in children if not child.name.startswith("."))
        return sorted(visible, key=lambda child: child.name)

    def _put(self, sources: Mapping[str, BinaryIO], publish: Callable[[str, str], None]) -> None:
        """Each is written under another name, and gets its own once it is on the disk."""
        with self._trying("write to"):
            folders = [self._root / each for each in set(map(os.path.dirname, sources))]
            changed = {*folders, *(each.parent for each in _make_folders(folders))}
            with ExitStack() as stack:
                drafts = {}
                for key, source in sources.items():
                    path = f"{self._root}/{key}"
                    draft = f"{os.path.dirname(path)}/.draft-{secrets.token_hex(16)}"
                    drafts[path] = file = stack.enter_context(open(draft, "xb"))
                    stack.callback(_remove, draft)
                    shutil.copyfileobj(source, file, 2**20)
                    file.flush()
                # Syncs that wait together share one commit of the file system's journal.
                each = stack.enter_context(ThreadPoolExecutor(16)).map if len(drafts) > 1 else map
                list(each(os.fsync, drafts.values()))
                for path, file in drafts.items():
                    publish(file.name, path)
            for folder in changed:
                _sync_folder(folder)

    @contextmanager
    def _trying(self, verb: str, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except OSError as error:
            raise ArchiveUnavailable(
                f"Cannot {verb} the archive at {self.address}: {error.strerror}. "
                f"Set SWEEPYARD_ARCHIVE to a folder that you can {verb}."
            ) from error


def _is_file(path: str | Path) -> bool:
    """From Python 3.14, Path.is_file takes a failing disk for a missing file."""
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _make_folders(folders: list[Path]) -> list[Path]:
    """Returns those that are new, with any new ones above them."""
    new = [above for each in folders for above in (each, *each.parents) if not above.is_dir()]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return new


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
