"""Work as an attempt's artifacts.tar.zst."""

import os
import stat
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import zstandard

from sweepyard.orchestrator.archive.files import VERIFIER
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.worker.sandbox.entries import Entry, Parcel
from sweepyard.worker.work import WORKDIR, Work


def write_artifacts(
    path: Path,
    steps: Sequence[Work],
    verifier_files: Mapping[str, Parcel],
    scrubber: Scrubber,
    max_bytes: int,
) -> bool:
    """Says whether all fitted. With nothing to hold, there is no file."""
    members = chain(
        _below(WORKDIR, steps[-1].changed),
        *(work.members() for work in steps),
        *(_below(f"{VERIFIER}/{step}", files) for step, files in verifier_files.items()),
    )
    if (first := next(members, None)) is None:
        return True
    fitted = True
    with zstandard.open(path, "wb") as file:
        for member in chain([first], members):
            if stat.S_ISREG(member.mode) and member.size > max_bytes:
                fitted = False
                continue
            max_bytes -= member.size
            for block in _blocks(member, scrubber):
                file.write(block)
        file.write(bytes(2 * tarfile.BLOCKSIZE))
    return fitted


def _below(folder: str, parcel: Parcel | None) -> Iterator[Entry]:
    if parcel:
        for entry in parcel.entries():
            if (path := parcel.relative(entry)) != ".":
                yield replace(entry, path=os.path.join(folder, path))


def _blocks(entry: Entry, scrubber: Scrubber) -> Iterator[bytes]:
    member = tarfile.TarInfo(os.fsdecode(scrubber.scrub(os.fsencode(entry.path))))
    member.mode, member.mtime = entry.mode & 0o777, int(entry.mtime)
    if stat.S_ISDIR(entry.mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(entry.mode):
        member.type = tarfile.SYMTYPE
        member.linkname = os.fsdecode(scrubber.scrub(entry.content))
    else:
        member.size = entry.size
    yield member.tobuf()
    if member.size:
        content = scrubber.stream()
        yield from map(content.feed, entry.chunks)
        yield content.flush() + bytes(-member.size % tarfile.BLOCKSIZE)
