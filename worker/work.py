"""What an agent left in its sandbox, taken out before any test can change it."""

import asyncio
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from sweepyard.orchestrator.archive.trees import DEFAULT_CAPS
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.result import Change
from sweepyard.orchestrator.spec.task import MAIN, Artifact, Step
from sweepyard.orchestrator.units import MB
from sweepyard.worker.backend import SandboxLost, SandboxSpec
from sweepyard.worker.environment import AGENT_LOGS, ARTIFACTS, RunningEnvironment
from sweepyard.worker.sandbox.entries import Entry, Parcel
from sweepyard.worker.sandbox.output import Output, discard
from sweepyard.worker.sandbox.sandbox import Command, Sandbox, shell
from sweepyard.worker.suspects import Suspects
from sweepyard.worker.workdir import Workdir, WorkdirChanges

WORKDIR = "workdir"
"""Where the working directory's changes are in the archived artifacts."""

Transcript = Callable[[], Iterable[Call]]
"""Gives the agent's calls in a step. They are read only as they are iterated over."""


@dataclass(frozen=True)
class Named:
    """An artifact that the task names."""

    artifact: Artifact
    parcel: Parcel

    def entries(self) -> Iterator[Entry]:
        return (each for each in self.parcel.entries() if not self._excluded(each))

    def contained(self) -> Iterator[Entry]:
        """Without the links that lead out of the artifact, as Harbor hands it to a verifier."""
        for entry in self.entries():
            if stat.S_ISLNK(entry.mode):
                target = entry.content
                place = os.path.dirname(self.parcel.relative(entry))
                leads_to = os.path.normpath(os.path.join(place, os.fsdecode(target)))
                if leads_to.partition("/")[0] in ("", ".."):
                    continue
                entry = replace(entry, chunks=[target])
            yield entry

    def _excluded(self, entry: Entry) -> bool:
        """As tar's --exclude: a pattern may match any run of a path's parts."""
        path = f"/{self.parcel.relative(entry)}/" if self.artifact.exclude else ""
        patterns = (each.removeprefix("./").strip("/") for each in self.artifact.exclude)
        return any(fnmatchcase(path, f"*/{pattern}/*") for pattern in patterns)


@dataclass(frozen=True)
class Work:
    step: Step
    changes: WorkdirChanges | None
    """In the working directory. None if the sandbox died, and its record of that with it."""
    named: tuple[Named, ...]
    logs: Named
    processes_left: bool
    start: str | None
    """See `Change.start`. None if there is state beside the working directory."""
    calls: Transcript | None = None
    """None if the agent has no model."""
    suspects: Suspects = field(default_factory=Suspects)
    snapshot: SandboxSpec | None = None
    """The sandbox before any test ran, kept only if there are suspects to try."""

    @property
    def changed(self) -> Parcel | None:
        return self.changes.files if self.changes else None

    def change(self, workdir: str) -> Change:
        return Change(
            workdir=workdir,
            deleted=tuple(self.changed.deleted()) if self.changed else (),
            complete=self.whole and self.start is not None,
            processes_left=self.processes_left,
            start=self.start or None,
        )

    @property
    def whole(self) -> bool:
        return self.changed is not None and all(each.complete for each in self.parcels)

    @property
    def parcels(self) -> list[Parcel]:
        return [*filter(None, [self.changed]), *(each.parcel for each in self.named)]

    def links(self) -> list[str]:
        entries = (entry for parcel in self.parcels for entry in parcel.entries())
        return [entry.path for entry in entries if stat.S_ISLNK(entry.mode)]

    def members(self) -> Iterator[Entry]:
        """The named artifacts, under the paths that they have in the archive."""
        for named in (*self.named, self.logs):
            root = PurePosixPath(place_in_archive(self.step, named.artifact))
            entries = (each for each in named.entries() if not stat.S_ISDIR(each.mode))
            yield from (replace(e, path=str(root / named.parcel.relative(e))) for e in entries)


def place_in_archive(step: Step, artifact: Artifact) -> str:
    destination = (artifact.destination or artifact.source).lstrip("/")
    return str(PurePosixPath("named", step.name, destination))


async def take_work(
    environment: RunningEnvironment,
    step: Step,
    workdir: Workdir | None,
    start: str | None,
    output: Output = discard,
) -> Work:
    """In Harbor's order: the sandbox's hooks and artifacts, then those of side services."""
    sandbox, settings = environment.sandbox, environment.context.sandboxes.settings
    # What crosses to a separate verifier decides the score, so the archive's cap must not cut it.
    crosses = step.verifier.environment is not None
    named_mb = sandbox.spec.limits.storage_mb if crosses else settings.artifacts_mb
    max_files = max(settings.artifact_files, DEFAULT_CAPS.files * crosses)

    async def collect(source: Sandbox, root: str, megabytes: int) -> Parcel:
        return await source.collect(
            source.absolute(root),
            max_bytes=megabytes * MB,
            max_files=max_files,
        )

    async def named_in(service: str, source: Sandbox) -> list[Named]:
        for hook in (each for each in step.verifier.collect if each.service == service):
            command = Command(shell(hook.command), hook.user, timeout=hook.timeout)
            if (await source.run(command, output)).status:
                output(f"The collect hook `{hook.command}` failed.\n".encode())
        artifacts = (*step.artifacts, Artifact(source=ARTIFACTS))
        own = {each.source: each for each in reversed(artifacts) if each.service == service}
        return [Named(each, await collect(source, each.source, named_mb)) for each in own.values()]

    named = await named_in(MAIN, sandbox)
    changes = await workdir.changes(environment) if workdir and workdir.sandbox is sandbox else None
    if crosses and step is environment.context.task.steps[-1]:
        await sandbox.kill_agent()
    for service, side in environment.services.sides.items():
        with suppress(SandboxLost):  # the agent may have brought it down
            named += await named_in(service, side)
    logs, processes = await asyncio.gather(
        collect(sandbox, AGENT_LOGS, settings.log_mb), sandbox.agent_processes()
    )
    named_logs = Named(Artifact(source=AGENT_LOGS), logs)
    return Work(step, changes, tuple(named), named_logs, processes > 0, start)
