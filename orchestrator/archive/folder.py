"""An archive in a folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from orchestrator.archive.store import ArchiveUnavailable


class FolderStore:
    def __init__(self, address: str) -> None:
        self._root = Path(address).expanduser().absolute()
        self.address = str(self._root)

    def read(self, key: str) -> bytes:
        return (self._root / key).read_bytes()

    def open(self, key: str) -> BinaryIO:
        return (self._root / key).open("rb")

    def write(self, key: str, data: bytes) -> None:
        with self._draft(key) as draft:
            draft.write_bytes(data)
            draft.replace(self._root / key)

    def create(self, key: str, data: bytes) -> bool:
        with self._draft(key) as draft:
            draft.write_bytes(data)
            try:
                os.link(draft, self._root / key)
            except FileExistsError:
                return self.read(key) == data
        return True

    def upload(self, key: str, path: Path) -> None:
        with self._draft(key) as draft:
            shutil.copyfile(path, draft)
            draft.replace(self._root / key)

    def exists(self, key: str) -> bool:
        return (self._root / key).is_file()

    def keys(self, prefix: str) -> Iterator[str]:
        for path in sorted((self._root / prefix).rglob("[!.]*")):
            if path.is_file():
                yield path.relative_to(self._root).as_posix()

    def folders(self, prefix: str) -> Iterator[str]:
        return (path.name for path in sorted((self._root / prefix).glob("*/")))

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    @contextmanager
    def _draft(self, key: str) -> Iterator[Path]:
        folder = (self._root / key).parent
        draft = Path(tempfile.mktemp(prefix=".draft-", dir=folder))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise ArchiveUnavailable(
                f"Cannot write to the archive at {self.address}: {error.strerror}. "
                "Set SWEEPYARD_ARCHIVE to a folder that you can write to."
            ) from error
