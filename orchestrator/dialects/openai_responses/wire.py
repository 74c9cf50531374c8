"""Responses' paths, streams, usage and errors."""

import uuid
from collections.abc import Iterator
from typing import ClassVar

from sweepyard.orchestrator.dialects import sse
from sweepyard.orchestrator.dialects.dialect import (
    Assembly,
    Endpoint,
    Events,
    HarnessDialect,
    Notes,
)
from sweepyard.orchestrator.dialects.openai_chat.wire import OVERFLOW_CODE, Chat, openai_error
from sweepyard.orchestrator.dialects.openai_responses import (
    custom_tools,
    requests,
    stream,
    transcript,
)
from sweepyard.orchestrator.dialects.payload import Json, as_object, as_objects, merged
from sweepyard.orchestrator.dialects.web_access import without_tools, without_web_files
from sweepyard.orchestrator.spec.prices import Tokens

_PREAMBLE = ("response.created", "response.queued", "response.in_progress")
_ENDS = ("response.completed", "response.incomplete")
_WEB_TOOLS = ("web_search", "mcp", "x_search")


class _Assembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif response := as_object(event.get("response")):
            self._body = {**response, "output": response.get("output") or self._items}
            self.finished = event.get("type") in _ENDS


class Responses(HarnessDialect):
    api = "openai-responses"
    library_format = "open_responses"
    assembly = _Assembly
    transcript: ClassVar = transcript
    sdk_variables = Chat.sdk_variables
    telltale = r"/v1/responses|responses\.create"
    passed_headers = Chat.passed_headers
    essential = ("model", "stream", "input", "tools", "tool_choice", "store")
    setting_groups = ("reasoning",)
    conversation_key = "input"
    opens_strictly = True
    keep_alive = sse.encode({"type": "keepalive", "sequence_number": 0}, "keepalive")
    endpoints: ClassVar = {
        Endpoint.TURN: "/responses",
        Endpoint.COMPACT: "/responses/compact",
        Endpoint.COUNT: "/responses/input_tokens",
    }
    param_places: ClassVar = {
        "effort": ("reasoning", "effort"),
        "max_tokens": ("max_output_tokens",),
    }

    def pinned(self, request: Json, model: str, stream: bool) -> Json:
        changes: Json = {"model": model, "models": None}
        if request.get("background"):  # It would be billed after its reply, out of our sight.
            changes["background"] = False
        return merged(request, changes)

    def tokens(self, reply: Json) -> Tokens | None:
        usage = as_object(reply.get("usage"))
        if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
            return None
        cache = as_object(usage.get("input_tokens_details"))
        return Tokens(
            input=usage["input_tokens"],
            output=usage["output_tokens"],
            cache_read=cache.get("cached_tokens") or 0,
            cache_write=cache.get("cache_write_tokens") or 0,
            searches=sum(map(_is_search, as_objects(reply.get("output")))),
            service_tier=reply.get("service_tier"),
        )

    def events(self, reply: Json) -> Iterator[Json]:
        return stream.events(reply)

    def is_preamble(self, event: Json) -> bool:
        return event.get("type") in _PREAMBLE

    def error(self, event: Json) -> Json | None:
        if event.get("type") == "error":
            return super().error(event) or event
        if event.get("type") == "response.failed":
            return super().error(as_object(event.get("response"))) or {
                "message": "The response failed."
            }
        return super().error(event)

    def error_reply(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def overflow_reply(self, message: str) -> Json:
        return openai_error(400, message, OVERFLOW_CODE)

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools") or transcript.offered(request))

    def count_reply(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def searched(self, reply: Json) -> bool:
        items = as_objects(reply.get("output"))
        return any(str(item.get("type")).startswith(_WEB_TOOLS) for item in items)

    def without_web_access(self, request: Json, removed: list[str]) -> Json:
        request = without_tools(request, _WEB_TOOLS, removed)
        if isinstance(items := request.get("input"), list):  # An item can bring more tools.
            kept = [without_tools(as_object(item), _WEB_TOOLS, removed) or item for item in items]
            request = {**request, "input": kept}
        return without_web_files(request, self.conversation_key, removed)

    def request_to_library(self, request: Json, notes: Notes) -> Json:
        return requests.to_library(request, notes)

    def opening(self, notes: Notes) -> bytes:
        """OpenAI's SDK takes no other first event, and no other id in a later one."""
        notes.reply_id = f"resp_{uuid.uuid4().hex}"
        reply = {"id": notes.reply_id, "object": "response", "created_at": 0, "output": []}
        return self.encode(next(stream.events(reply | {"model": notes.model.name})))

    async def events_from_library(self, events: Events, notes: Notes) -> Events:
        async for event in custom_tools.restored(events, notes.request):
            announced = notes.reply_id and "response" in event
            yield merged(event, {"response": {"id": notes.reply_id}}) if announced else event

    def request_from_library(self, request: Json, notes: Notes) -> Json:
        return requests.from_library(request, notes)

    async def events_to_library(self, events: Events, notes: Notes) -> Events:
        tidier = stream.Tidier(notes)
        async for event in events:
            for tidy in tidier.tidy(event, self.tokens(as_object(event.get("response")))):
                yield tidy


def _is_search(item: Json) -> bool:
    """Opening a page, or looking in one, is not charged for."""
    action = as_object(item.get("action")).get("type", "search")
    return item.get("type") == "web_search_call" and action == "search"
