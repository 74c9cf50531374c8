"""What an agent changed in its working directory, and what was there before.

The whole directory is neither copied nor walked. What the task's set-up wrote is kept at the start.
The rest is still in the image, and is fetched from there only if the agent has touched it.
"""

import asyncio
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sweepyard.orchestrator.formats.ignore_rules import IgnoreRules
from sweepyard.orchestrator.units import MB
from sweepyard.worker.environment import RunningEnvironment
from sweepyard.worker.image_files import LARGEST_ORIGINAL, open_image_files
from sweepyard.worker.sandbox.entries import Entry, Parcel, contents
from sweepyard.worker.sandbox.sandbox import Sandbox

_MAX_INDEX = 7 * MB


@dataclass(frozen=True)
class FileChange:
    old: Entry | None
    new: Entry | None
    complete: bool = True
    """False if the old version was too large to keep."""


@dataclass(frozen=True)
class WorkdirChanges:
    files: Parcel
    """Those whose content is new, and the paths that are gone."""
    for_patch: dict[str, FileChange]
    """By relative path, without what git ignores."""


@dataclass(frozen=True)
class Workdir:
    sandbox: Sandbox
    set_up: Parcel

    @classmethod
    async def survey(cls, sandbox: Sandbox) -> "Workdir":
        root = sandbox.absolute(".")
        return cls(sandbox, await sandbox.ask("survey", root, root=root, largest=LARGEST_ORIGINAL))

    async def changes(self, environment: RunningEnvironment) -> WorkdirChanges:
        sandbox, settings = self.sandbox, environment.context.sandboxes.settings
        async with open_image_files(environment) as image:
            listings = None
            while wanted := contents((await sandbox.ask("compare", listings=listings)).entries()):
                listings = await image.listings(wanted)
            # `git commit` renews the time of every pack that it reads, and changes none of them.
            touched = contents((await sandbox.ask("touched")).entries())
            originals = await image.digests([path for path, digest in touched.items() if digest])
            files = await sandbox.ask(
                "collect_changes",
                self.set_up.root,
                but=[path for path, digest in originals.items() if digest == touched[path]],
                max_bytes=settings.artifacts_mb * MB,
                max_files=settings.artifact_files,
            )
            new = {each.path: each for each in files.entries() if not stat.S_ISDIR(each.mode)}
            existed = {*(new.keys() & touched), *map(sandbox.absolute, files.deleted())}
            paths = await _not_ignored(sandbox, new.keys() | existed, existed)
            old = {each.path: each for each in self.set_up.entries() if each.path in paths}
            old |= await image.files((existed & paths) - old.keys())
        for_patch = {}
        for path in paths:
            before = old.get(path) if path in existed else None
            was_folder = before is not None and stat.S_ISDIR(before.mode)
            known = path not in existed or (before is not None and not before.too_large)
            change = FileChange(None if was_folder else before, new.get(path), known)
            for_patch[os.path.relpath(path, self.set_up.root)] = change
        return WorkdirChanges(files, for_patch)


async def _not_ignored(sandbox: Sandbox, paths: set[str], existed: Collection[str]) -> set[str]:
    """As in git, no rule applies to a file that is tracked."""
    root = Path(sandbox.absolute("."))
    candidates = [path for path in map(Path, paths) if ".git" not in path.relative_to(root).parts]
    folders = list({above for path in candidates for above in path.parents} - {*root.parents})
    names = [root / ".git/info/exclude", *(folder / ".gitignore" for folder in folders)]
    local, *texts = await asyncio.gather(*(sandbox.read(str(name)) for name in names))
    rules = IgnoreRules()
    for folder, text in zip(folders, texts, strict=True):
        rules.add(folder, b"\n".join(filter(None, (local if folder == root else None, text))))
    hidden = {each for each in folders if each != root and rules.exclude(each, is_folder=True)}
    ignored = {
        path
        for path in candidates
        if not hidden.isdisjoint(path.parents) or rules.exclude(path, is_folder=False)
    }
    if maybe_tracked := [path for path in ignored if str(path) in existed]:
        index = await sandbox.read(f"{root}/.git/index", _MAX_INDEX) or b""
        tracked = (p for p in maybe_tracked if os.fsencode(p.relative_to(root)) + b"\0" in index)
        ignored.difference_update(tracked)
    return {str(path) for path in candidates if path not in ignored}
