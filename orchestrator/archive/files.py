"""The files of one archived attempt. Any of them is absent when it would be empty."""

import io
import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.call_log import read_calls
from sweepyard.orchestrator.archive.records import read_record
from sweepyard.orchestrator.archive.store import Store, Unreadable
from sweepyard.orchestrator.archive.trees import Caps, Unpackable, read_members, unpack
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.result import Attempt, Change, Result
from sweepyard.orchestrator.spec.task import Task

LEFT_OUT = "artifacts-left-out.jsonl"
VERIFIER = "verifier"
_BLOCK = 2**16
_BINARY_DATA = re.compile(r"^GIT binary patch\n(?:(?!diff --git ).*\n?)*+", re.MULTILINE)


class ArtifactFile(NamedTuple):
    path: str
    size: int
    named: bool = False
    """Kept because the task names it, whether or not the agent changed it."""


class Listing(NamedTuple):
    work: list[ArtifactFile]
    """What the agent added or changed, and what the task names."""
    verifier: list[ArtifactFile]
    """What the tests wrote in /logs/verifier."""

    def work_once(self, change: Change | None) -> list[ArtifactFile]:
        """A task that is graded elsewhere names its working directory, and so its changes."""
        if not change:
            return self.work
        workdir = change.workdir.strip("/") + "/"
        return [file for file in self.work if not (file.named and file.path.startswith(workdir))]


@dataclass(frozen=True)
class AttemptFiles:
    store: Store
    sweep: str
    trial: str
    attempt: str | None
    """None for a pending trial, which has no files."""

    @classmethod
    def of(cls, store: Store, result: Result) -> "AttemptFiles":
        return cls(store, result.sweep, result.trial, result.attempt)

    def open(self, name: str) -> BinaryIO | None:
        if self.attempt is None:
            return None
        try:
            return self.store.open(self._key(name))
        except FileNotFoundError:
            return None

    def calls(self) -> list[Call]:
        """In order of `seq`."""
        with self.open(layout.CALLS) or io.BytesIO() as stream:
            try:
                return sorted(read_calls(stream), key=lambda call: call.seq)
            except ValueError as error:
                raise Unreadable(self.store, self._key(layout.CALLS), error) from error

    def calls_as_stored(self, limit: int) -> bytes:
        """The first `limit` bytes of their JSON, which is far quicker to search than to parse."""
        with self.open(layout.CALLS) or io.BytesIO() as stream, suppress(zstandard.ZstdError):
            frames = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
            return b"".join(islice(iter(partial(frames.read, _BLOCK), b""), limit // _BLOCK))
        return b""

    def patch(self, limit: int = 2**19) -> str:
        """The start of layout.PATCH, to be read: binary files' data is left out."""
        with self.open(layout.PATCH) or io.BytesIO() as stream:
            text = stream.read(limit).decode(errors="replace")
            cut = (
                "\n[The rest is left out. `sweepyard pull` gives it all.]" if stream.read(1) else ""
            )
        return _BINARY_DATA.sub("A binary file\n", text) + cut

    def record(self) -> Attempt | None:
        return read_record(self.store, Attempt, self._key(layout.RECORD)) if self.attempt else None

    def log(self, name: str, tail: int = 2**18) -> str:
        """The last `tail` bytes of layout.HARNESS_LOG or GRADER_LOG."""
        with self.open(name) or io.BytesIO() as stream:
            stream.seek(max(0, stream.seek(0, io.SEEK_END) - tail))
            return stream.read(tail).decode(errors="replace")

    def listing(self, limit: int = 10_000) -> Listing:
        """The first `limit` plain files of each kind, or those before any damage."""
        found = Listing([], [])
        with self.open(layout.ARTIFACTS) or io.BytesIO() as stream, suppress(Unpackable):
            for member, content in read_members(stream):
                files = found.verifier if _is_verifiers(member.name) else found.work
                if content and len(files) < limit:
                    named = member.name.startswith("named/")
                    files.append(ArtifactFile(_shown_path(member.name), member.size, named))
        return found

    def artifact(self, path: str, limit: int = 2**20, *, verifier: bool = False) -> bytes | None:
        """The first `limit` bytes of a file in the `listing`, or all of it for -1."""
        with self.open(layout.ARTIFACTS) or io.BytesIO() as stream, suppress(Unpackable):
            for member, content in read_members(stream):
                name = member.name
                if content and (_is_verifiers(name), _shown_path(name)) == (verifier, path):
                    return content.read(limit)
        return None

    def copy(self, name: str, target: Path, caps: Caps) -> list[str]:
        """Returns a warning if the copy is cut short."""
        with self.open(name) or io.BytesIO() as stream, target.open("wb") as file:
            while file.tell() < caps.size and (block := stream.read(_BLOCK)):
                file.write(block)
            return [f"{name} is cut at {caps.size // 2**20:,} MiB."] if stream.read(1) else []

    def unpack_artifacts(self, folder: Path, caps: Caps) -> list[str]:
        """Makes `artifacts/` and `verifier/`, and LEFT_OUT if need be. Warns if it is cut short."""
        work, listing, warnings = folder / "artifacts", folder / LEFT_OUT, []
        # One pass unpacks both. The agent cannot have given a file of its own this name.
        aside = uuid.uuid4().hex

        def rename(member: str) -> str:
            return f"{aside}/" * _is_verifiers(member) + _harmless_path(member)

        with listing.open("w") as lines:

            def skipped(member: str, reason: str) -> None:
                path = member if _is_verifiers(member) else artifact_path(member)
                print(json.dumps({"path": path[:500], "reason": reason[:500]}), file=lines)

            try:
                if stream := self.open(layout.ARTIFACTS):
                    with stream:
                        unpack(stream, work, skipped=skipped, rename=rename, caps=caps)
            except Unpackable as error:
                warnings.append(f"its artifacts are incomplete, as {error}.")
        if not listing.stat().st_size:
            listing.unlink()
        (work / aside).mkdir(parents=True, exist_ok=True)
        (work / aside).rename(folder / VERIFIER)
        return warnings

    def _key(self, name: str) -> str:
        return layout.attempt(self.sweep, self.trial, self.attempt or "") + name


def packed_task(store: Store, digest: str) -> Task | None:
    """Reads only the pack's first member. None if the pack is missing or damaged."""
    with (
        suppress(FileNotFoundError, Unpackable, ValueError),
        store.open(layout.pack(digest)) as pack,
    ):
        for _, content in read_members(pack):
            return Task.model_validate_json(content.read() if content else b"")
    return None


def _is_verifiers(member: str) -> bool:
    return member.startswith(f"{VERIFIER}/")


def _shown_path(member: str) -> str:
    """A file's name need not be UTF-8, but a page's text must."""
    return os.fsencode(artifact_path(member)).decode(errors="backslashreplace")


def _harmless_path(member: str) -> str:
    """A repository's config can name commands, which a shell's prompt would run on `cd`."""
    return re.sub(r"(?i)(?<![^/])(\.git)(?![^/])", r"_\1", artifact_path(member))


def artifact_path(member: str) -> str:
    """Less the first step, which is `workdir`, `named` or `verifier`."""
    return member.partition("/")[2]
