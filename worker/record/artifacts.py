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
from sweepyard.orchestrator.archive.trees import TAR_END, tar_header, tar_padding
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
        file.write(TAR_END)
    return fitted


def _below(folder: str, parcel: Parcel | None) -> Iterator[Entry]:
    if parcel:
        for entry in parcel.entries():
            if (path := parcel.relative(entry)) != ".":
                yield replace(entry, path=os.path.join(folder, path))


def _blocks(entry: Entry, scrubber: Scrubber) -> Iterator[bytes]:
    name, mtime = os.fsdecode(scrubber.scrub(os.fsencode(entry.path))), int(entry.mtime)
    if stat.S_ISDIR(entry.mode):
        yield tar_header(name, tarfile.DIRTYPE, entry.mode & 0o777, 0, mtime)
    elif stat.S_ISLNK(entry.mode):
        target = os.fsdecode(scrubber.scrub(entry.content))
        yield tar_header(name, tarfile.SYMTYPE, entry.mode & 0o777, 0, mtime, target)
    else:
        yield tar_header(name, tarfile.REGTYPE, entry.mode & 0o777, entry.size, mtime)
        content = scrubber.stream()
        yield from map(content.feed, entry.chunks)
        yield content.flush() + tar_padding(entry.size)
