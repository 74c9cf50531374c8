"""Bytes by key, in a folder or on S3."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from sweepyard.orchestrator.archive.errors import ArchiveUnavailable, Unreadable

__all__ = ["ArchiveUnavailable", "Store", "Unreadable", "in_parallel", "open_store"]

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Store(Protocol):
    """Blocking, and safe to share between threads. A missing key raises FileNotFoundError."""

    address: str
    parallelism: int
    """How many requests are worth making at once."""

    def read(self, key: str) -> bytes:
        """Refuses more than errors.LARGEST_READ."""

    def open(self, key: str) -> BinaryIO:
        """The stream can seek."""

    def write(self, key: str, data: bytes) -> None:
        """Readers see all of the data or none of it."""

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        """`write` for each, but faster."""

    def create(self, key: str, data: bytes) -> bool:
        """Writes unless the key exists, and says whether it now holds `data`.

        Some S3 servers write regardless. So look first: this only settles a race.
        """

    def upload(self, key: str, path: Path) -> None: ...

    def exists(self, key: str) -> bool: ...

    def keys(self, prefix: str) -> Iterator[str]:
        """All the keys below a prefix that ends in a slash."""

    def folders(self, prefix: str) -> Iterator[str]:
        """The names one level below a prefix that ends in a slash."""

    def delete(self, key: str) -> None: ...


def open_store(address: str) -> Store:
    # boto3 takes longer to import than most commands take to run.
    if address.startswith("s3://"):
        from sweepyard.orchestrator.archive.s3 import S3Store

        return S3Store(address)
    if "://" in address:
        raise ArchiveUnavailable(
            f"Cannot use an archive at a {address.partition('://')[0]}:// address. "
            "Set SWEEPYARD_ARCHIVE to a folder or to s3://bucket/prefix."
        )
    from sweepyard.orchestrator.archive.folder import FolderStore

    return FolderStore(address)


def in_parallel(store: Store, request: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """`map`, for a function that spends its time waiting on the store."""
    items = list(items)
    if min(store.parallelism, len(items)) <= 1:
        return list(map(request, items))
    with ThreadPoolExecutor(store.parallelism) as threads:
        return list(threads.map(request, items))
