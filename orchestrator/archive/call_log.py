"""An attempt's calls, stored so that a history which is sent again and again is kept once.

The file is zstd over JSON Lines, a line a call. A request is cut into pieces: the value of each
key, or each item where that value is a list. A line holds the pieces that no earlier line had,
under `pieces`, and they are numbered in order of appearance. Its `layout` gives each key of the
request as one piece's number, or as a list of [first, past-the-last] runs of numbers.
"""

import hashlib
import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import zstandard

from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.call import Call

# An attempt is stopped once its log passes either. A reader takes twice as much, and no more.
MAX_LOG_BYTES = 512 * 2**20
MAX_LIST_ITEMS = 25_000_000

_REMEMBERED_PIECES = 50_000
# No conversation is longer, and cutting up a flood would hold up the worker's other trials.
_LONGEST_CUT_LIST = 10_000
_LARGEST_WINDOW_LOG = 26
_OWN_FIELDS = {"api", "model", "usage", "started_at"}
_BULKY_FIELDS = {"request", "response", "tokens"}


class CallLogWriter:
    """The file is readable after each `write`, and is made by the first."""

    def __init__(self, path: Path, scrubber: Scrubber | None = None) -> None:
        self._path = path
        self._scrubber = scrubber or Scrubber(())
        self._numbers: dict[bytes, int] = {}
        self._lists: dict[str, tuple[bytes, list[int]]] = {}
        """By key, the last request's: as JSON, and as piece numbers."""
        self._pieces = 0
        self._list_items = 0
        self.size = 0
        """Before compression."""

    @property
    def full(self) -> bool:
        return self.size > MAX_LOG_BYTES or self._list_items > MAX_LIST_ITEMS

    def write(self, *calls: Call) -> None:
        lines = b"".join(map(self._line, calls))
        with self._path.open("ab") as file:
            file.write(zstandard.compress(lines, level=1))
        self.size += len(lines)

    def close(self) -> None:
        """Compresses the file again as a whole, which finds what different lines share."""
        if not self.size:
            return
        window_log = min(max(self.size.bit_length(), 10), _LARGEST_WINDOW_LOG)
        settings = zstandard.ZstdCompressionParameters.from_level(
            3, source_size=self.size, window_log=window_log, enable_ldm=True, write_checksum=True
        )
        compressor = zstandard.ZstdCompressor(compression_params=settings)
        draft = self._path.with_name(f".{self._path.name}")
        with self._path.open("rb") as old, compressor.stream_writer(draft.open("wb")) as new:
            shutil.copyfileobj(_decompressed(old), new)
        draft.replace(self._path)

    def _line(self, call: Call) -> bytes:
        if len(self._numbers) > _REMEMBERED_PIECES:
            self._numbers.clear()
        line = call.model_dump(mode="json", exclude=_BULKY_FIELDS, exclude_defaults=True)
        line["response"] = call.response
        if call.tokens:
            line["tokens"] = {name: value for name, value in call.tokens if value}
        if isinstance(call.request, dict):
            new = line["pieces"] = []
            line["layout"] = self._layout(call.request, new)
        else:
            line["request"] = call.request
        text = orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
        if self._scrubber.scrub(text) != text:
            line = orjson.loads(text)
            line |= {key: self._scrubber.scrub_json(line[key]) for key in line.keys() - _OWN_FIELDS}
            text = orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
        return text

    def _layout(self, request: dict[str, Any], new: list[orjson.Fragment]) -> dict[str, Any]:
        layout: dict[str, Any] = {}
        earlier, self._lists = self._lists, {}
        for key, value in request.items():
            if not isinstance(value, list) or len(value) > _LONGEST_CUT_LIST:
                layout[key] = self._number(value, new)
                continue
            self._list_items += len(value)
            # A history is, as a rule, the last one and a little more. Only the rest is hashed.
            text, (last, known) = orjson.dumps(value), earlier.get(key, (b"[]", []))
            goes_on = text.startswith(memoryview(last)[:-1]) and text[len(last) - 1] in b",]"
            numbers = known if goes_on else []
            numbers += [self._number(item, new) for item in value[len(numbers) :]]
            self._lists[key], layout[key] = (text, numbers), _runs(numbers)
        return layout

    def _number(self, piece: Any, new: list[orjson.Fragment]) -> int:
        text = orjson.dumps(piece)
        number = self._numbers.setdefault(hashlib.sha256(text).digest(), self._pieces)
        if number == self._pieces:
            new.append(orjson.Fragment(text))
            self._pieces += 1
        return number


def read_calls(stream: BinaryIO) -> Iterator[Call]:
    """In the order in which they ended. Calls share their equal pieces, so do not change them.

    Raises ValueError for a file that is damaged, or that would unpack to more than any attempt's.
    """
    pieces = _Pieces()
    lines, room = _decompressed(stream), 2 * MAX_LOG_BYTES
    try:
        # A last line with no end is still being written, or its worker was killed.
        while (text := lines.readline(room)).endswith(b"\n"):
            room -= len(text)
            line = orjson.loads(text)
            if "layout" in line:
                line["request"] = pieces.request(line.pop("pieces"), line.pop("layout"))
            yield Call.model_validate(line)
    except (zstandard.ZstdError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"the record of calls is damaged: {error!r}") from error
    if len(text) == room:
        raise ValueError("the record of calls unpacks to more than any attempt can write")


def calls_so_far(copy: bytes) -> list[Call]:
    """Of a log that is still being written, and so may end in anything."""
    calls: list[Call] = []
    with suppress(ValueError):
        calls.extend(read_calls(io.BytesIO(copy)))
    return calls


class _Pieces:
    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self._room = 2 * MAX_LIST_ITEMS

    def request(self, new: list[Any], layout: dict[str, Any]) -> dict[str, Any]:
        self._pieces += new
        return {key: self._value(place) for key, place in layout.items()}

    def _value(self, place: int | list[list[int]]) -> Any:
        if isinstance(place, int):
            return self._pieces[place]
        items = []
        for first, end in place:
            items += (run := self._pieces[first:end])
            self._room -= len(run)
            if self._room < 0:
                raise ValueError("the recorded requests are longer than any attempt can send")
        return items


def _decompressed(stream: BinaryIO) -> BinaryIO:
    frames = zstandard.ZstdDecompressor().stream_reader(
        stream, read_across_frames=True, closefd=False
    )
    return io.BufferedReader(frames)


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs
