"""What an agent left in its sandbox, taken out before any test can change it."""

import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from orchestrator.spec.result import Change
from orchestrator.spec.task import Artifact, Step
from worker.sandbox.entries import Entry, Parcel
from worker.sandbox.sandbox import Command, Output, shell
from worker.stage import AGENT_LOGS, ARTIFACTS, Stage

_MB = 1 << 20


@dataclass(frozen=True)
class Named:
    """An artifact that the task names."""

    artifact: Artifact
    parcel: Parcel

    def entries(self) -> Iterator[Entry]:
        return (each for each in self.parcel.entries() if not self._excluded(each))

    @property
    def destination(self) -> str:
        return (self.artifact.destination or self.artifact.source).strip("/")

    def _excluded(self, entry: Entry) -> bool:
        """As tar's --exclude: a pattern may match any run of a path's parts."""
        path = f"/{self.parcel.relative(entry)}/" if self.artifact.exclude else ""
        patterns = (each.removeprefix("./").strip("/") for each in self.artifact.exclude)
        return any(fnmatchcase(path, f"*/{pattern}/*") for pattern in patterns)


@dataclass(frozen=True)
class Work:
    step: Step
    changed: Parcel | None
    """In the working directory. None if the sandbox died, and its record of that with it."""
    named: tuple[Named, ...]
    logs: Named
    processes_left: bool

    def change(self, workdir: str) -> Change:
        return Change(
            workdir=workdir,
            deleted=tuple(self.changed.deleted()) if self.changed else (),
            complete=bool(self.changed) and all(each.complete for each in self.parcels),
            processes_left=self.processes_left,
        )

    @property
    def parcels(self) -> list[Parcel]:
        return [*filter(None, [self.changed]), *(each.parcel for each in self.named)]

    def links(self) -> list[str]:
        entries = (entry for parcel in self.parcels for entry in parcel.entries())
        return [entry.path for entry in entries if stat.S_ISLNK(entry.mode)]

    def members(self) -> Iterator[Entry]:
        """The named artifacts, under the paths that they have in the archive."""
        for named in (*self.named, self.logs):
            root = PurePosixPath("named", self.step.name, named.destination)
            entries = (each for each in named.entries() if not stat.S_ISDIR(each.mode))
            yield from (replace(e, path=str(root / named.parcel.relative(e))) for e in entries)


async def take_work(stage: Stage, step: Step, output: Output) -> Work:
    sandbox, settings = stage.sandbox, stage.job.yard.settings.sandbox
    # What crosses to a separate verifier decides the score, so the archive's cap must not cut it.
    crosses = step.verifier.environment is not None
    named_mb = sandbox.blueprint.limits.storage_mb if crosses else settings.artifacts_mb

    async def collect(root: str, megabytes: int, changed_only: bool = False) -> Parcel:
        parcel = await sandbox.collect(
            sandbox.absolute(root),
            max_bytes=megabytes * _MB,
            max_files=settings.artifact_files,
            changed_only=changed_only,
        )
        stage.resources.callback(parcel.close)
        return parcel

    for hook in step.verifier.collect:
        command = Command(shell(hook.command), hook.user, timeout=hook.timeout)
        if (await sandbox.run(command, output)).status:
            output(f"The collect hook `{hook.command}` failed.\n".encode())
    workdir = sandbox.absolute(".")
    changed = None
    if workdir in sandbox.surveyed:
        changed = await collect(workdir, settings.artifacts_mb, changed_only=True)
    artifacts = (*step.artifacts, Artifact(source=ARTIFACTS))
    named = [Named(each, await collect(each.source, named_mb)) for each in artifacts]
    logs = Named(Artifact(source=AGENT_LOGS), await collect(AGENT_LOGS, settings.log_mb))
    return Work(step, changed, tuple(named), logs, await sandbox.agent_processes() > 0)
