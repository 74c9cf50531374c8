"""Sources made unchangeable: a ref becomes a commit, and a folder a digest in the archive."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathspec import GitIgnoreSpec

from orchestrator.archive.packs import folder_digest, store_folder
from orchestrator.archive.store import Store
from orchestrator.errors import BadInput
from orchestrator.formats import git
from orchestrator.spec.harness import Source

_NEVER_PACKED = GitIgnoreSpec.from_lines([".git", ".env", ".venv/", "__pycache__/", ".DS_Store"])


def pin_commit(source: Source, base: Path) -> Source:
    """The address may still hold credentials, until `for_workers`."""
    assert source.git
    local = base / os.path.expanduser(source.git)
    url = str(local.resolve()) if os.path.isdir(local) else source.git
    commit = git.resolve_ref(url, source.commit or source.ref)
    return source.model_copy(update={"git": url, "commit": commit})


def for_workers(source: Source, store: Store | None) -> Source:
    """Credentials in an address are never stored, so the code that they open is sent instead."""
    address = git.without_credentials(source.git or "")
    if not source.git or address == source.git:
        return source
    with cloned(source) as folder:
        digest = store_folder(store, folder) if store else folder_digest(folder)
    return source.model_copy(update={"git": address, "folder_digest": digest})


@contextmanager
def cloned(source: Source) -> Iterator[Path]:
    assert source.git
    assert source.commit
    with tempfile.TemporaryDirectory(prefix="sweepyard-clone-") as scratch:
        root = git.checkout(source.git, source.commit, Path(scratch)).resolve()
        folder = (root / (source.subdir or "")).resolve()
        if not folder.is_dir() or not folder.is_relative_to(root):
            address = git.without_credentials(source.git)
            raise BadInput(f"{address} has no folder {source.subdir!r}. Check the path.")
        yield folder


def pin_folder(folder: Path, store: Store | None) -> Source:
    left_out = list(_ignored(folder))
    digest = store_folder(store, folder, left_out) if store else folder_digest(folder, left_out)
    return Source(folder_digest=digest)


def _ignored(folder: Path) -> Iterator[str]:
    """What a clone would lack too: keys, caches and installed dependencies."""
    rules = {folder: _NEVER_PACKED}
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        if ".gitignore" in files and (here / ".gitignore").is_file():
            lines = (here / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
            rules[here] = GitIgnoreSpec.from_lines(lines) + _NEVER_PACKED
        nearest_first = [each for each in (here, *here.parents) if each in rules]
        for name in [*(f"{each}/" for each in folders), *files]:
            verdicts = (
                rules[root].check_file(f"{parent}/{name}"[len(str(root)) + 1 :]).include
                for root in nearest_first
            )
            if next((verdict for verdict in verdicts if verdict is not None), False):
                yield (here / name).relative_to(folder).as_posix()
                if name.endswith("/"):
                    folders.remove(name[:-1])
