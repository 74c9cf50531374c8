"""An agent's changes to its working directory, as a patch that `git apply` takes."""

import base64
import difflib
import hashlib
import operator
import os
import stat
import zlib
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.worker.sandbox.entries import Entry
from sweepyard.worker.workdir import FileChange

# difflib can take time that grows with the square of this. Past it, a file's middle is one hunk.
_MOST_LINES_TO_MATCH = 5000
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_ESCAPES = {ord("\t"): b"\\t", ord("\n"): b"\\n", ord('"'): b'\\"', ord("\\"): b"\\\\"}


class Blob(NamedTuple):
    mode: bytes
    content: bytes

    @property
    def id(self) -> bytes:
        header = b"blob %d\0" % len(self.content)
        return hashlib.sha1(header + self.content, usedforsecurity=False).hexdigest().encode()


def write_patch(
    path: Path, changes: Mapping[str, FileChange], scrubber: Scrubber, max_bytes: int
) -> None:
    """With no change there is no file. Text before the first diff names what is left out."""
    diffs, left_out = [], []
    # Deletions go first, since a folder may take a file's place.
    for name, change in sorted(changes.items(), key=lambda item: (bool(item[1].new), item[0])):
        size = sum(each.size for each in (change.old, change.new) if each)
        clean = scrubber.scrub(os.fsencode(name))
        if not change.complete or size > max_bytes:
            left_out.append(b"Left out, as too large: %s\n" % _quoted(clean))
        elif diff := file_diff(clean, _blob(change.old, scrubber), _blob(change.new, scrubber)):
            diffs.append(diff)
            max_bytes -= len(diff)
    if diffs or left_out:
        path.write_bytes(b"".join((*left_out, *diffs)))


def file_diff(name: bytes, old: Blob | None, new: Blob | None) -> bytes:
    if old == new:
        return b""
    if old and new and old.mode[:3] != new.mode[:3]:  # between a file and a link
        return file_diff(name, old, None) + file_diff(name, None, new)
    a, b = _quoted(b"a/" + name), _quoted(b"b/" + name)
    lines = [b"diff --git %s %s\n" % (a, b)]
    if not (old and new):
        lines += [b"new file mode %s\n" % new.mode] if new else []
        lines += [b"deleted file mode %s\n" % old.mode] if old else []
    elif old.mode != new.mode:
        lines.append(b"old mode %s\nnew mode %s\n" % (old.mode, new.mode))
    before, after = (each.content if each else b"" for each in (old, new))
    if before != after:
        lines.append(
            b"index %s..%s\n" % tuple(each.id if each else b"0" * 40 for each in (old, new))
        )
        if b"\0" in before or b"\0" in after:
            lines += (b"GIT binary patch\n", *_literal(after))
        else:
            tab = b"\t" * (b" " in name)
            lines.append(b"--- %s\n" % (a + tab if old else b"/dev/null"))
            lines.append(b"+++ %s\n" % (b + tab if new else b"/dev/null"))
            lines += _hunks(_lines(before), _lines(after))
    return b"".join(lines)


def _blob(entry: Entry | None, scrubber: Scrubber) -> Blob | None:
    if entry is None:
        return None
    mode = b"120000" if stat.S_ISLNK(entry.mode) else b"100755" if entry.mode & 0o100 else b"100644"
    return Blob(mode, scrubber.scrub(entry.content))


def _lines(content: bytes) -> list[bytes]:
    """Only a line feed ends a line for git, where `splitlines` also takes a carriage return."""
    *whole, last = content.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Matches only what lies between the common start and the common end."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        start = _common(old, new)
        end = _common(old[start:][::-1], new[start:][::-1])
        a, b = len(old) - end, len(new) - end
        middle: list[Any] = [("replace", start, a, start, b)]
        if max(a, b) - start <= _MOST_LINES_TO_MATCH:
            inner = difflib.SequenceMatcher(None, old[start:a], new[start:b]).get_opcodes()
            middle = [(tag, *(start + each for each in at)) for tag, *at in inner]
        self._opcodes = [
            ("equal", 0, start, 0, start),
            *middle,
            ("equal", a, len(old), b, len(new)),
        ]

    def get_opcodes(self) -> list[Any]:
        return self._opcodes


def _common(old: list[bytes], new: list[bytes]) -> int:
    return sum(takewhile(bool, map(operator.eq, old, new)))


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Matcher(old, new).get_grouped_opcodes():
        (_, a1, _, b1, _), (_, _, a2, _, b2) = group[0], group[-1]
        yield b"@@ -%s +%s @@\n" % (_span(a1, a2 - a1), _span(b1, b2 - b1))
        for tag, a1, a2, b1, b2 in group:
            marked = (
                [(b" ", old[a1:a2])] if tag == "equal" else [(b"-", old[a1:a2]), (b"+", new[b1:b2])]
            )
            for mark, lines in marked:
                yield from (mark + each + _NO_NEWLINE * (each[-1:] != b"\n") for each in lines)


def _span(start: int, count: int) -> bytes:
    return b"%d,%d" % (start + bool(count), count)


def _literal(content: bytes) -> Iterator[bytes]:
    """Git's form: lines of base 85, each led by a letter for the number of bytes that it holds."""
    packed = zlib.compress(content)
    yield b"literal %d\n" % len(content)
    for offset in range(0, len(packed), 52):
        piece = packed[offset : offset + 52]
        letter = len(piece) + (64 if len(piece) <= 26 else 70)
        yield b"%c%s\n" % (letter, base64.b85encode(piece, pad=True))
    yield b"\n"


def _quoted(name: bytes) -> bytes:
    escaped = b"".join(
        _ESCAPES.get(byte) or (bytes([byte]) if 32 <= byte != 127 else b"\\%03o" % byte)
        for byte in name
    )
    return name if escaped == name else b'"%s"' % escaped
