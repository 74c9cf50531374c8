"""The files of one archived attempt. Any of them is absent when it would be empty."""

import io
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from tarfile import TarError
from typing import BinaryIO, NamedTuple

import zstandard

from orchestrator.archive import layout
from orchestrator.archive.call_log import read_calls
from orchestrator.archive.store import Store
from orchestrator.archive.trees import Unpackable, read_members
from orchestrator.errors import BadInput
from orchestrator.spec.call import Call
from orchestrator.spec.result import Result

_BLOCK = 2**16


class Artifact(NamedTuple):
    path: str
    """As `pull` writes it under artifacts/."""
    size: int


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
            return self.store.open(layout.attempt(self.sweep, self.trial, self.attempt) + name)
        except FileNotFoundError:
            return None

    def calls(self) -> list[Call]:
        """In order of `seq`."""
        with self.open(layout.CALLS) or io.BytesIO() as stream:
            try:
                return sorted(read_calls(stream), key=lambda call: call.seq)
            except (zstandard.ZstdError, ValueError, LookupError, TypeError) as error:
                raise BadInput(f"The calls of trial {self.trial} are damaged: {error}") from error

    def log(self, name: str, tail: int = 2**18) -> str:
        """The last `tail` bytes of layout.HARNESS_LOG or GRADER_LOG."""
        with self.open(name) or io.BytesIO() as stream:
            blocks = deque(iter(partial(stream.read, _BLOCK), b""), maxlen=tail // _BLOCK + 2)
        return b"".join(blocks)[-tail:].decode(errors="replace")

    def artifacts(self, limit: int = 10_000) -> list[Artifact]:
        """The first `limit` plain files, or those before any damage."""
        found: list[Artifact] = []
        with self.open(layout.ARTIFACTS) or io.BytesIO() as stream, suppress(Unpackable):
            files = (member for member, content in read_members(stream) if content)
            for member in islice(files, limit):
                found.append(Artifact(artifact_path(member.name), member.size))
        return found

    def artifact(self, path: str, limit: int = 2**20) -> bytes | None:
        """The first `limit` bytes of one of `artifacts`."""
        with self.open(layout.ARTIFACTS) or io.BytesIO() as stream, suppress(Unpackable, TarError):
            for member, content in read_members(stream):
                if content and artifact_path(member.name) == path:
                    return content.read(limit)
        return None


def artifact_path(member: str) -> str:
    """Less the first step, which is `workdir` or `named`."""
    return member.partition("/")[2]
