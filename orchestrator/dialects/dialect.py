"""What Sweepyard must know about one model API."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from io import StringIO
from typing import Any, ClassVar, Protocol

import orjson

from sweepyard.orchestrator.dialects import sse
from sweepyard.orchestrator.dialects.messages import Message, Part, Tool
from sweepyard.orchestrator.dialects.payload import Json, as_object, merged, nested, value_at
from sweepyard.orchestrator.spec.model import Api, HarnessApi, Model
from sweepyard.orchestrator.spec.prices import Tokens

Events = AsyncIterator[Json]

# What an effort stands for, with older models that take only a number of thinking tokens.
THINKING_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16384,
    "xhigh": 24576,
    "max": 24576,
}


class Endpoint(Enum):
    TURN = auto()
    COMPACT = auto()
    """Billed like a turn, but no part of a conversation."""
    COUNT = auto()
    MODELS = auto()

    @property
    def billed(self) -> bool:
        return self in (Endpoint.TURN, Endpoint.COMPACT)


class Decoder(Protocol):
    def feed(self, chunk: bytes) -> list[sse.Frame]: ...


class Transcript(Protocol):
    """Reads recorded bodies as a conversation, and never fails on one of the wrong shape."""

    def system(self, request: Json) -> list[Part]:
        """The instructions that are sent beside the history."""

    def history(self, request: Json) -> list[Any]: ...

    def message(self, item: Any) -> Message:
        """One item of the history, or of the reply."""

    def tools(self, request: Json) -> list[Tool]: ...

    def reply(self, response: Json) -> list[Any]: ...


@dataclass
class Notes:
    """What the stages of one call's translation share."""

    model: Model
    request: Json
    """As the harness sent it."""
    reasoning: dict[str, Any]
    """The attempt's, in the provider's own form, by the id of the tool call that it led to,
    or by the `prefix` that led to it.

    A provider wants that back, signed and whole, and another dialect cannot carry it.
    """
    dropped: list[str] = field(default_factory=list)
    tool_names: dict[str, str] = field(default_factory=dict)
    """The harness's name for each tool that the provider knows by another."""
    prefix: str = ""
    """A digest of the conversation as it was sent, to which Claude binds its thinking."""
    call_ids: set[str] = field(default_factory=set)
    """Those of the tool calls in the conversation so far."""
    reply_id: str | None = None
    """The id that the harness was given for its reply before the provider gave one."""

    def keep_reasoning(self, call_id: str, reasoning: object) -> None:
        if reasoning and self.reasoning.setdefault(call_id, reasoning) != reasoning:
            self.reasoning[call_id] = None  # Some servers give the same ids in every turn.


class Assembly(ABC):
    """Puts a stream's events together into the shape of an unstreamed reply."""

    def __init__(self) -> None:
        self.finished = False
        self._body: Json = {}

    @abstractmethod
    def add(self, event: Json) -> None:
        """Leaves the event unchanged."""

    def body(self) -> Json:
        return as_object(orjson.loads(orjson.dumps(self._body, default=StringIO.getvalue)))

    @staticmethod
    def _append(holder: Json, key: str, text: str) -> None:
        """In linear time, however many deltas there are."""
        if not isinstance(sofar := holder.get(key), StringIO):
            holder[key] = StringIO()
            holder[key].write(sofar or "")
        holder[key].write(text)


class Dialect(ABC):
    """An API as a provider speaks it."""

    api: ClassVar[Api]
    library_format: ClassVar[str]
    """The translation library's name for this dialect, or for the one it is adapted from."""
    assembly: ClassVar[type[Assembly]]
    decoder: ClassVar[type[Decoder]] = sse.SseDecoder
    param_places: ClassVar[Mapping[str, tuple[str, ...]]]
    """Where `effort` goes in a request, and each usual setting that is not a key of its own."""
    essential: ClassVar[tuple[str, ...]]
    """The keys of a request that are no mere settings, and so are never dropped."""
    setting_groups: ClassVar[tuple[str, ...]] = ()
    """The keys that hold more settings."""
    key_header: ClassVar[str] = "authorization"

    @abstractmethod
    def path(self, endpoint: Endpoint, model: str, stream: bool) -> str: ...

    def headers(self, key: str, key_header: str | None = None) -> dict[str, str]:
        """`key_header` takes the bare key, in place of the dialect's own header."""
        if key_header:
            return {key_header: key}
        scheme = "Bearer " if self.key_header == "authorization" else ""
        return {self.key_header: scheme + key} if key else {}

    def pinned(self, request: Json, model: str, stream: bool) -> Json:
        """A copy that can reach only this model, and whose reply will say what it used."""
        return {**request, "model": model}

    def tuned(self, request: Json, model: Model) -> Json:
        """A copy with the settings that the sweep fixes."""
        effort = self.effort_settings(model.effort, model.known_as) if model.effort else {}
        for name, value in (effort | model.params).items():
            request = merged(request, nested(self.param_places.get(name, (name,)), value))
        return request

    def effort_settings(self, effort: str, model: str) -> Json:
        return {"effort": effort}

    @property
    def cap_places(self) -> tuple[tuple[str, ...], ...]:
        """Where a request may limit the length of its reply."""
        return (self.param_places.get("max_tokens", ("max_tokens",)),)

    def capped(self, request: Json, cap: int) -> Json:
        """The request, or a copy that asks for a reply of no more than `cap` tokens."""
        for place in self.cap_places:
            if isinstance(asked := value_at(request, place), int) and asked > cap:
                request = merged(request, nested(place, cap))
        return request

    def mended(self, reply: Json) -> Json:
        """An unstreamed reply, or a copy that keeps to the API. `decoder` mends streams."""
        return reply

    @abstractmethod
    def tokens(self, reply: Json) -> Tokens | None: ...

    @abstractmethod
    def events(self, reply: Json) -> Iterator[Json]:
        """The stream that would have carried an unstreamed reply."""

    def ends(self, raw: bytes) -> bool:
        """Whether a frame with no event in it marks the end of a whole reply."""
        return False

    def is_preamble(self, event: Json) -> bool:
        """Whether this event says only that the request has arrived."""
        return False

    def error(self, event: Json) -> Json | None:
        """The error in an event or a reply that came with status 200."""
        error = event.get("error")
        return (as_object(error) or {"message": str(error)}) if error else None

    def searched(self, reply: Json) -> bool:
        """Whether the provider searched or fetched from the web for this reply."""
        return False

    def before_library(self, request: Json, key: str) -> Json:
        """Readies a request of another format, whose conversation is under `key`."""
        return request

    def request_from_library(self, request: Json, notes: Notes) -> Json:
        return request

    def events_to_library(self, events: Events, notes: Notes) -> Events:
        return events


class HarnessDialect(Dialect):
    """An API that a harness can speak too."""

    api: ClassVar[HarnessApi]
    endpoints: ClassVar[Mapping[Endpoint, str]]
    """The path of each, below the version."""
    transcript: ClassVar[Transcript]
    sdk_variables: ClassVar[Mapping[str, str]]
    """What leads the dialect's SDK to the proxy's `{url}`, with the attempt's `{token}`."""
    telltale: ClassVar[str]
    """A pattern for the words by which a harness's README shows that it speaks this."""
    passed_headers: ClassVar[tuple[str, ...]] = ()
    passed_query: ClassVar[tuple[str, ...]] = ()
    """Like `passed_headers`, the harness's own go to a provider of the same dialect."""
    conversation_key: ClassVar[str] = "messages"
    stream_end: ClassVar[bytes] = b""
    opens_strictly: ClassVar[bool] = False
    """Whether its SDKs refuse a stream that begins with a keep-alive."""
    keep_alive: ClassVar[bytes]
    """An event that says nothing. Harnesses time the gaps between events, and skip comments."""

    def path(self, endpoint: Endpoint, model: str, stream: bool) -> str:
        return self.endpoints[endpoint]

    def recognise(self, path: str, headers: Mapping[str, str]) -> Endpoint | None:
        below = path.removeprefix("/v1")
        return next((kind for kind, known in self.endpoints.items() if known == below), None)

    def streams(self, path: str, query: Mapping[str, str], request: Json) -> bool:
        return bool(request.get("stream"))

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools"))

    def encode(self, event: Json) -> bytes:
        return sse.encode(event, event["type"])

    def opening(self, notes: Notes) -> bytes:
        """What a translated stream must begin with, if a keep-alive would be its first event."""
        return b""

    def whole(self, path: str, reply: bytes) -> bytes:
        """An unstreamed reply, as this path gives it."""
        return reply

    def expects(self, request: Json, event: Json) -> bool:
        """False for an event that only `pinned` asked for."""
        return True

    @abstractmethod
    def error_reply(self, status: int, message: str) -> Json: ...

    def overflow_reply(self, message: str) -> Json:
        """An error by which this dialect's harnesses know to shorten their context."""
        return self.error_reply(400, message)

    def models_reply(self, path: str, model: str) -> Json:
        entry = {"id": model, "object": "model", "created": 0, "owned_by": "sweepyard"}
        return {"object": "list", "data": [entry]} if path.endswith("/models") else entry

    def count_reply(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    @abstractmethod
    def without_web_access(self, request: Json, removed: list[str]) -> Json:
        """A copy that gives the provider nothing to search or fetch."""

    def request_to_library(self, request: Json, notes: Notes) -> Json:
        return request

    def events_from_library(self, events: Events, notes: Notes) -> Events:
        return events


def known_parts(holder: Json, key: str, kinds: tuple[str, ...], notes: Notes) -> Json:
    """A copy whose content lacks the parts that would make the library refuse all of it."""
    if not isinstance(parts := holder.get(key), list):
        return holder
    unknown = [part["type"] for part in parts if part["type"] not in kinds]
    notes.dropped += (f"{key}: a {kind} part" for kind in unknown)
    return {**holder, key: [part for part in parts if part["type"] in kinds]}
