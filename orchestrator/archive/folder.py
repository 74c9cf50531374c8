"""An archive in a folder. A write that has returned survives a crash of the machine."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from orchestrator.archive.store import LARGEST_READ, ArchiveUnavailable, Unreadable


class FolderStore:
    parallelism = 1

    def __init__(self, address: str) -> None:
        self._root = Path(address).expanduser().absolute()
        self.address = str(self._root)

    def read(self, key: str) -> bytes:
        with self.open(key) as file:
            if os.fstat(file.fileno()).st_size > LARGEST_READ:
                raise Unreadable(self, key, "it is too large")
            return file.read()

    def open(self, key: str) -> BinaryIO:
        path = self._root / key
        with self._trying("read", passing=FileNotFoundError):
            # A downloaded archive could hold a pipe, or a link to one of the reader's own files.
            if not path.is_file() or not path.resolve().is_relative_to(self._root.resolve()):
                raise FileNotFoundError(path)
            return path.open("rb")

    def write(self, key: str, data: bytes) -> None:
        with self._draft(key, os.replace) as draft:
            draft.write(data)

    def create(self, key: str, data: bytes) -> bool:
        try:
            with self._draft(key, os.link) as draft:
                draft.write(data)
        except ArchiveUnavailable:
            if not self.exists(key):
                raise
            return self.read(key) == data
        return True

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source, self._draft(key, os.replace) as draft:
            shutil.copyfileobj(source, draft, 2**20)

    def exists(self, key: str) -> bool:
        with self._trying("read"):
            return (self._root / key).is_file()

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

    def _children(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            with self._trying("read", passing=FileNotFoundError):
                children = list(os.scandir(self._root / prefix))
        except FileNotFoundError:
            return []
        visible = (child for child in children if not child.name.startswith("."))
        return sorted(visible, key=lambda child: child.name)

    @contextmanager
    def _draft(self, key: str, publish: Callable[[Path, Path], None]) -> Iterator[BinaryIO]:
        path = self._root / key
        draft = path.with_name(f".draft-{uuid.uuid4().hex}")
        with self._trying("write to"):
            new_folders = [folder for folder in path.parents if not folder.is_dir()]
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    yield file
                    file.flush()
                    os.fsync(file)
                publish(draft, path)
            finally:
                draft.unlink(missing_ok=True)
            for entry in (path, *new_folders):
                _sync_folder(entry.parent)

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


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
