"""Folders, packed into the archive under the digest of their content."""

import hashlib
import os
import re
import shutil
import stat
import tarfile
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import zstandard

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.records import parse_record
from sweepyard.orchestrator.archive.store import Store, in_parallel
from sweepyard.orchestrator.archive.trees import (
    TAR_END,
    TreeEntry,
    Unpackable,
    chunks_of,
    link_or_copy,
    tar_blocks,
    tar_header,
    tar_padding,
    unpack,
    walk,
)
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.secrets import SecretFinder
from sweepyard.orchestrator.spec.task import Task
from sweepyard.orchestrator.units import MB

_KEPT_SECONDS = 2 * 24 * 3600
_LARGEST_HELD = 1 * MB
_ALL_HELD = 128 * MB
_ENTRY_BYTES = 1024
_NO_SECRETS = SecretFinder()
_FILES = "files"
_TASK = "task.json"
_ENVIRONMENT = "environment"
_APART_FROM_BYTES = 256 * 1024


class HoldsSecret(BadInput):
    """Something that is stored, or is about to be, holds the value of a known secret."""


class Packer(ExitStack):
    """Searches folders for secrets as it digests them, and stores none until `upload`.

    So a sweep that is refused leaves nothing in the archive. With no store it is a dry run.
    """

    def __init__(self, store: Store | None = None, secrets: SecretFinder = _NO_SECRETS) -> None:
        super().__init__()
        self.store, self.secrets = store, secrets
        self._waiting: dict[str, _Source] = {}
        self._environments: dict[str, _Source] = {}
        self._room = _ALL_HELD

    def add_folder(self, folder: Path, ignored: Collection[str] = ()) -> str:
        """Returns its digest. A temporary folder is kept until `upload` by `enter_context`."""
        return self._add(_Source(folder, ignored))

    def add_task(self, task: Task, folder: Path) -> str:
        return self._add(_Source(folder, task.ignored, task))

    def upload(self) -> None:
        for waiting in (self._environments, self._waiting):  # No pack names one that is missing.
            if self.store and waiting:
                _upload(self.store, waiting)
            waiting.clear()

    def _add(self, source: "_Source") -> str:
        with _reading(source.folder):
            entries = source.entries()
            source = source._replace(held=(held := self._hold(entries)))
            contents = list(_contents(entries, self.secrets, held.read if held else chunks_of))
        digest = _digest(contents, source.task)
        prefix = f"{_ENVIRONMENT}/"
        size = sum(each.status.st_size for each in entries if each.name.startswith(prefix))
        if source.task and size >= _APART_FROM_BYTES:
            # A set's tasks often share a large one, such as a repository, so it is its own pack.
            below = [each.removeprefix(prefix) for each in contents if each.startswith(prefix)]
            source = source._replace(environment=(own := _digest(below, None)))
            ignored = [
                name.removeprefix(prefix) for name in source.ignored if name.startswith(prefix)
            ]
            self._environments[own] = _Source(source.folder / _ENVIRONMENT, ignored, keeps_git=True)
        self._waiting[digest] = source
        return digest

    def _hold(self, entries: list[TreeEntry]) -> "_Tree | None":
        """Small folders stay in memory until they are packed, and so are read once."""
        files = [each for each in entries if stat.S_ISREG(each.status.st_mode)]
        size = sum(each.status.st_size for each in files) + _ENTRY_BYTES * len(entries)
        has_links = any(stat.S_ISLNK(each.status.st_mode) for each in entries)
        if not self.store or has_links or size > min(_LARGEST_HELD, self._room):
            return None
        self._room -= size
        return _Tree(entries, {each: tuple(chunks_of(each)) for each in files}.__getitem__)


_Reader = Callable[[TreeEntry], Iterable[bytes]]


class _Tree(NamedTuple):
    entries: list[TreeEntry]
    read: _Reader


class _Source(NamedTuple):
    folder: Path
    ignored: Collection[str]
    task: Task | None = None
    environment: str | None = None
    """The digest of the pack that holds the task's environment/, if it has one of its own."""
    keeps_git: bool = False
    held: _Tree | None = None

    def entries(self) -> list[TreeEntry]:
        return walk(self.folder, self.ignored if self.keeps_git else {".git", *self.ignored})


def folder_digest(folder: Path, ignored: Collection[str] = ()) -> str:
    """Of names, contents, links and execute bits, less the folder's .git and `ignored` paths."""
    return Packer().add_folder(folder, ignored)


def fetch_folder(
    store: Store, digest: str, cache: Path, secrets: SecretFinder | None = None
) -> Path:
    """Unpacks into `cache`/`digest` once, atomically. Links stay links: do not follow them.

    A worker gives its own `secrets`, which the command that packed the folder may not have known.
    """
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise Unpackable(f"{digest!r} is not a digest")
    unpacked = cache / digest
    if not unpacked.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=cache) as scratch:
            draft = Path(scratch, digest)
            with store.open(layout.pack(digest)) as stream:
                unpack(stream, draft, links=True, skipped=_refuse)
            if any((draft / name).is_symlink() for name in (_FILES, _TASK, _ENVIRONMENT)):
                _refuse(_FILES, "a link")
            if secrets:
                _refuse_archived_secret(draft / _FILES, layout.pack(digest), secrets)
            if (draft / _ENVIRONMENT).is_file():
                shared = fetch_folder(store, (draft / _ENVIRONMENT).read_text(), cache, secrets)
                own = draft / _FILES / _ENVIRONMENT
                shutil.copytree(shared, own, symlinks=True, copy_function=link_or_copy)
            try:
                draft.rename(unpacked)
            except OSError:
                if not unpacked.is_dir():  # Otherwise another thread was first.
                    raise
    os.utime(unpacked)
    return unpacked / _FILES


def forget_unused(cache: Path) -> None:
    """Removes what has not been fetched for two days. It is unpacked again when it is needed."""
    for unpacked in cache.glob("[!.]*"):
        with suppress(FileNotFoundError):  # Another worker on this home was first.
            if time.time() - unpacked.stat().st_mtime > _KEPT_SECONDS:
                # Moved away first, so that nobody finds half a task.
                with tempfile.TemporaryDirectory(prefix=".old-", dir=cache) as trash:
                    unpacked.rename(Path(trash, "pack"))


def fetch_task(
    store: Store, digest: str, cache: Path, secrets: SecretFinder | None = None
) -> tuple[Task, Path]:
    folder = fetch_folder(store, digest, cache, secrets)
    description = folder.with_name(_TASK).read_bytes()
    return parse_record(store, Task, layout.pack(digest), description), folder


def _refuse(name: str, reason: str) -> NoReturn:
    raise Unpackable(f"its member {name!r} cannot be unpacked: {reason}")


def _refuse_archived_secret(folder: Path, key: str, secrets: SecretFinder) -> None:
    for entry in walk(folder):
        if name := _describe(entry, secrets, chunks_of)[1]:
            raise HoldsSecret(
                f"The file {entry.name} holds the value of this worker's {name}, so no sandbox is "
                f"given it. It is also in the archive, in {key}: delete that, replace the key, "
                "and remove it from the file."
            )


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot pack {folder}: {error}.") from error


def _digest(contents: Iterable[str], task: Task | None) -> str:
    digest = hashlib.sha256(task.fingerprint().encode() if task else b"")
    for each in contents:
        digest.update(os.fsencode(each))
    return digest.hexdigest()


def _contents(entries: list[TreeEntry], secrets: SecretFinder, read: _Reader) -> Iterator[str]:
    for entry in entries:
        content, secret = _describe(entry, secrets, read)
        if secret:
            raise HoldsSecret(
                f"{entry.path} holds the value of {secret}, which would be archived, and could "
                "reach a sandbox. Remove it from the file, or move the file out of the folder. "
                "A harness needs no key, as the proxy holds it. A task can read a variable as "
                "${NAME}, with --pass-env NAME."
            )
        yield f"{entry.name}\0{content}\0"


def _describe(entry: TreeEntry, secrets: SecretFinder, read: _Reader) -> tuple[str, str | None]:
    """What stands for the entry in a digest, and the name of a secret that it holds."""
    if stat.S_ISDIR(entry.status.st_mode):
        return "folder", None
    if stat.S_ISLNK(entry.status.st_mode):
        return f"link {os.readlink(entry.path)}", None
    digest, secret, before = hashlib.sha256(), None, b""
    for chunk in read(entry):
        digest.update(chunk)
        secret = secret or secrets.find(before + chunk)
        before = chunk[-secrets.overlap :]
    return f"{entry.mode:o} {digest.hexdigest()}", secret


def _upload(store: Store, sources: dict[str, _Source]) -> None:
    stored = in_parallel(store, store.exists, map(layout.pack, sources))
    new = [digest for digest, exists in zip(sources, stored, strict=True) if not exists]
    compress = _compressor().compress
    store.write_all(
        {
            layout.pack(digest): compress(b"".join(_tar(source, source.held)))
            for digest in new
            if (source := sources[digest]).held
        }
    )
    large = (digest for digest in new if not sources[digest].held)
    in_parallel(store, lambda digest: _read_and_upload(store, digest, sources[digest]), large)


def _read_and_upload(store: Store, digest: str, source: _Source) -> None:
    with _reading(source.folder), tempfile.NamedTemporaryFile() as file:
        tree = _Tree(source.entries(), chunks_of)
        with _compressor().stream_writer(file, closefd=False) as compressed:
            for block in _tar(source, tree):
                compressed.write(block)
        file.flush()
        # A pack under the wrong digest would stand in for the right one in every later sweep.
        if _digest(_contents(tree.entries, _NO_SECRETS, chunks_of), source.task) != digest:
            raise BadInput(f"{source.folder} changed while it was being packed. Run this again.")
        store.upload(layout.pack(digest), Path(file.name))


def _compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(write_checksum=True)


def _tar(source: _Source, tree: _Tree) -> Iterator[bytes]:
    entries = tree.entries
    about = {_TASK: source.task.model_dump_json().encode()} if source.task else {}
    if source.environment:
        about[_ENVIRONMENT] = source.environment.encode()
        entries = [each for each in entries if each.name.partition("/")[0] != _ENVIRONMENT]
    for name, text in about.items():
        yield tar_header(name, tarfile.REGTYPE, 0o644, len(text)) + text + tar_padding(len(text))
    yield tar_header(_FILES, tarfile.DIRTYPE, 0o755)
    yield from tar_blocks(entries, f"{_FILES}/", tree.read)
    yield TAR_END
