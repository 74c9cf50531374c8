"""All that pages are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sweepyard.orchestrator.archive.files import packed_task
from sweepyard.orchestrator.archive.packs import fetch_task
from sweepyard.orchestrator.archive.store import Unreadable
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.trees import Unpackable
from sweepyard.orchestrator.formats.discovery import LoadedTask
from sweepyard.orchestrator.formats.sources import TaskSet
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.task import Task
from sweepyard.orchestrator.transcripts.failures import FailureReader
from sweepyard.orchestrator.web.addresses import named
from sweepyard.orchestrator.web.search_index import SearchIndex
from sweepyard.orchestrator.web.snapshot import Snapshot, Sweep
from sweepyard.orchestrator.wording import naturally


class Disclosure(NamedTuple):
    """What a published site may hold. The dashboard shows everything."""

    graders: bool
    solutions: bool
    raw_calls: bool
    variables: bool
    """The values of the variables and files that a sweep set, which may be secret."""


_EVERYTHING = Disclosure(graders=True, solutions=True, raw_calls=True, variables=True)


class KnownTask(NamedTuple):
    taskset: str
    name: str
    category: str | None
    difficulty: str | None
    source: str
    """What `-p` takes."""
    content: LoadedTask | str
    """On disk, or the digest of its pack."""


@dataclass
class _Kept:
    """What has been read of files that never change. It outlives a snapshot."""

    tasks: dict[str, Task | None] = field(default_factory=dict)
    failures: FailureReader | None = None


@dataclass(frozen=True)
class Site:
    settings: Settings
    archive: Archive
    snapshot: Snapshot
    added: Sequence[TaskSet] = ()
    disclosure: Disclosure = _EVERYTHING
    live: bool = True
    _kept: _Kept = field(default_factory=_Kept)

    def sweep(self, slug: str) -> Sweep:
        return self.snapshot.sweeps[named("sweep", slug, self.snapshot.sweeps)]

    @cached_property
    def tasksets(self) -> dict[str, dict[str, KnownTask]]:
        """Sorted by name, each task as `-p` has it or else as it last ran."""
        found: dict[str, dict[str, KnownTask]] = {}
        for plan in (sweep.plan for sweep in reversed(list(self.snapshot.sweeps.values()))):
            for it in plan.tasks:
                source = plan.sources.get(it.taskset, it.taskset)
                known = KnownTask(
                    it.taskset, it.name, it.category, it.difficulty, source, it.digest
                )
                found.setdefault(it.taskset, {})[it.name] = known
        for name, origin, tasks in self.added:
            for loaded in tasks:
                task = loaded.task
                known = KnownTask(name, task.name, task.category, task.difficulty, origin, loaded)
                found.setdefault(name, {})[task.name] = known
        return {
            name: {key: tasks[key] for key in sorted(tasks, key=naturally)}
            for name, tasks in sorted(found.items())
        }

    def taskset(self, slug: str) -> dict[str, KnownTask]:
        return self.tasksets[named("task set", slug, self.tasksets)]

    @property
    def failure_reader(self) -> FailureReader:
        self._kept.failures = self._kept.failures or FailureReader(self.archive.store)
        return self._kept.failures

    @property
    def search_index(self) -> SearchIndex:
        return SearchIndex(self.archive.store, self.settings.cache)

    def describe_task(self, content: LoadedTask | str) -> Task | None:
        """As `open_task`, but fetches none of its files."""
        if isinstance(content, LoadedTask):
            return content.task
        if content not in self._kept.tasks:
            self._kept.tasks[content] = packed_task(self.archive.store, content)
        return self._kept.tasks[content]

    def open_task(self, content: LoadedTask | str) -> tuple[Task, Path] | None:
        """None if its pack has been deleted from the archive, or is damaged."""
        if isinstance(content, LoadedTask):
            return content
        try:
            return fetch_task(self.archive.store, content, self.settings.packs)
        except (FileNotFoundError, Unpackable, Unreadable):
            return None
