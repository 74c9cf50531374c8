"""Chat's paths, streams, usage and errors."""

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from sweepyard.orchestrator.dialects import sse
from sweepyard.orchestrator.dialects.dialect import (
    Endpoint,
    Events,
    HarnessDialect,
    Notes,
)
from sweepyard.orchestrator.dialects.openai_chat import harness_side, provider_side, transcript
from sweepyard.orchestrator.dialects.openai_chat.assembly import ChatAssembly
from sweepyard.orchestrator.dialects.openai_chat.mending import ChatDecoder, mended_reply
from sweepyard.orchestrator.dialects.payload import Json, as_object, as_objects, merged, present
from sweepyard.orchestrator.dialects.web_access import without_tools, without_web_files
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.prices import Tokens

OVERFLOW_CODE = "context_length_exceeded"
OPENAI_REASONER = re.compile(r"gpt-([5-9]|\d\d)(\W|$)(?!turbo)|o\d")
"""These models refuse sampling settings, and `max_tokens` by that name."""

_SEARCH_KEYS = ("web_search_options", "search_parameters", "plugins", "enable_search")
_SEARCH_TOOLS = ("web_search", "browser_search", "openrouter:web", "mcp")


class Chat(HarnessDialect):
    api = "openai-chat"
    library_format = "openai_chat_completions"
    assembly = ChatAssembly
    decoder = ChatDecoder
    transcript: ClassVar = transcript
    sdk_variables: ClassVar = {
        "OPENAI_BASE_URL": "{url}/v1",
        "OPENAI_API_BASE": "{url}/v1",
        "OPENAI_API_KEY": "{token}",
    }
    telltale = r"OPENAI_(BASE_URL|API_BASE|API_KEY)|chat/completions"
    passed_headers = ("openai-beta",)
    essential = ("model", "stream", "messages", "tools", "tool_choice")
    endpoints: ClassVar = {Endpoint.TURN: "/chat/completions"}
    param_places: ClassVar = {"effort": ("reasoning_effort",)}
    stream_end = sse.DONE
    keep_alive = sse.encode(
        {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
        | {"choices": [{"index": 0, "delta": {}, "finish_reason": None}]}
    )

    def recognise(self, path: str, headers: Mapping[str, str]) -> Endpoint | None:
        if path.removeprefix("/v1").startswith("/models"):
            return Endpoint.MODELS
        return super().recognise(path, headers)

    def pinned(self, request: Json, model: str, stream: bool) -> Json:
        # `models` and `fallbacks` are gateways' lists of other models to try.
        changes: Json = {"model": model, "models": None, "fallbacks": None}
        if stream:
            changes["stream_options"] = {"include_usage": True}
        return merged(request, changes)

    def tuned(self, request: Json, model: Model) -> Json:
        caps = {"max_tokens": None, "max_completion_tokens": None}
        if caps.keys() & model.params.keys():  # OpenAI refuses a request that has both.
            request = merged(request, caps)
        request = super().tuned(request, model)
        if request.get("max_tokens") and OPENAI_REASONER.match(model.known_as):
            renamed = {"max_tokens": None, "max_completion_tokens": request["max_tokens"]}
            request = merged(request, renamed)
        return provider_side.with_cache_markers(request, model)

    @property
    def cap_places(self) -> tuple[tuple[str, ...], ...]:
        return ("max_tokens",), ("max_completion_tokens",)

    def mended(self, reply: Json) -> Json:
        return mended_reply(reply)

    def expects(self, request: Json, event: Json) -> bool:
        if event.get("choices") or not event.get("usage"):
            return True
        return bool(as_object(request.get("stream_options")).get("include_usage"))

    def ends(self, raw: bytes) -> bool:
        return b"[DONE]" in raw

    def encode(self, event: Json) -> bytes:
        return sse.encode(event)

    def tokens(self, reply: Json) -> Tokens | None:
        usage = as_object(reply.get("usage") or as_object(reply.get("x_groq")).get("usage"))
        if usage.get("prompt_tokens") is None or usage.get("completion_tokens") is None:
            return None
        cache = as_object(usage.get("prompt_tokens_details"))
        output = usage["completion_tokens"]
        reasoning = as_object(usage.get("completion_tokens_details")).get("reasoning_tokens") or 0
        if usage.get("total_tokens") == usage["prompt_tokens"] + output + reasoning:
            output += reasoning  # Some servers count it beside the completion, not inside.
        return Tokens(
            input=usage["prompt_tokens"],
            output=output,
            cache_read=cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            cache_write=cache.get("cache_write_tokens") or 0,
            service_tier=reply.get("service_tier"),
            charged_usd=_charged(usage),
        )

    def events(self, reply: Json) -> Iterator[Json]:
        head = {**reply, "object": "chat.completion.chunk", "choices": []}
        usage = head.pop("usage", None)
        for index, choice in enumerate(reply["choices"]):
            delta = present(choice["message"])
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
            reason = choice.get("finish_reason") or "stop"
            said = {"index": index, "delta": delta, "finish_reason": None}
            sampled = present({key: choice.get(key) for key in ("logprobs", "token_ids")})
            yield {**head, "choices": [said | sampled]}
            yield {**head, "choices": [{"index": index, "delta": {}, "finish_reason": reason}]}
        if usage:
            yield {**head, "usage": usage}

    def error(self, event: Json) -> Json | None:
        choices = as_objects(event.get("choices"))
        if any(each.get("finish_reason") == "insufficient_system_resource" for each in choices):
            return {"message": "The provider cut its reply short, for want of capacity."}
        holders = (event, as_object(event.get("x_groq")), *choices)
        return next(filter(None, map(super().error, holders)), None)

    def error_reply(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def overflow_reply(self, message: str) -> Json:
        # LiteLLM, and so the harnesses built on it, go by OpenAI's words and not by the code.
        said = "This model's maximum context length is exceeded. Reduce the length of the messages."
        return openai_error(400, f"{said} {message}", OVERFLOW_CODE)

    def searched(self, reply: Json) -> bool:
        messages = (as_object(choice.get("message")) for choice in as_objects(reply.get("choices")))
        return bool(reply.get("citations")) or any(each.get("annotations") for each in messages)

    def without_web_access(self, request: Json, removed: list[str]) -> Json:
        keys = [key for key in _SEARCH_KEYS if key in request]
        removed += keys
        request = without_tools(merged(request, dict.fromkeys(keys)), _SEARCH_TOOLS, removed)
        return without_web_files(request, self.conversation_key, removed)

    def request_to_library(self, request: Json, notes: Notes) -> Json:
        return harness_side.request_to_library(request, notes)

    def events_from_library(self, events: Events, notes: Notes) -> Events:
        return harness_side.events_from_library(events, notes.request)

    def request_from_library(self, request: Json, notes: Notes) -> Json:
        return provider_side.request_from_library(request, notes)

    def events_to_library(self, events: Events, notes: Notes) -> Events:
        return provider_side.events_to_library(events, self.tokens, notes)


def _charged(usage: Json) -> float | None:
    """With the user's own key behind it, OpenRouter's `cost` is only its fee."""
    if not isinstance(cost := usage.get("cost"), int | float):
        return None
    upstream = as_object(usage.get("cost_details")).get("upstream_inference_cost")
    return cost + (upstream if usage.get("is_byok") and upstream else 0)


def openai_error(status: int, message: str, code: str | None = None) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
