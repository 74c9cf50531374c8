"""A provider that speaks Gemini: chat's requests for it, and its replies as chat."""

import mimetypes
from collections.abc import Iterator
from typing import Any

from sweepyard.orchestrator.dialects.dialect import THINKING_BUDGETS, Events, Notes
from sweepyard.orchestrator.dialects.gemini.names import SETTINGS, TOOL_CHOICES
from sweepyard.orchestrator.dialects.openai_chat.plain import Chunks, content_parts, new_call_id
from sweepyard.orchestrator.dialects.payload import (
    Json,
    as_arguments,
    as_object,
    as_objects,
    present,
    to_json,
)
from sweepyard.orchestrator.spec.prices import Tokens

# Gemini wants each call's thought signature back. This one stands for a call that had none.
_NO_SIGNATURE = "skip_thought_signature_validator"
_FINISH_REASONS = dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length") | dict.fromkeys(
    ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "ESCALATION"),
    "content_filter",
)
_MODES = {choice: mode for mode, choice in TOOL_CHOICES.items()}
_GO_ON = {"role": "user", "parts": [{"text": "Continue."}]}
_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}


def tokens(reply: Json) -> Tokens | None:
    usage = as_object(reply.get("usageMetadata"))
    if "promptTokenCount" not in usage:
        return None
    groundings = (each.get("groundingMetadata", {}) for each in reply.get("candidates", ()))
    queries = sum(len(each.get("webSearchQueries", ())) for each in groundings)
    once = _is_second_generation(reply.get("modelVersion", ""))
    return Tokens(
        input=usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0),
        output=usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
        cache_read=usage.get("cachedContentTokenCount", 0),
        searches=min(queries, 1) if once else queries,
        service_tier=usage.get("serviceTier"),
    )


def thinking_config(effort: str, model: str) -> Json:
    """Gemini refuses a level beside a budget."""
    budget = THINKING_BUDGETS.get(effort) if _is_second_generation(model) else None
    return {
        "thinkingLevel": None if budget else _LEVELS.get(effort, effort),
        "thinkingBudget": budget,
    }


def _is_second_generation(model: str) -> bool:
    """Those take only a thinking budget, and charge once for a call's searches."""
    return "gemini-2" in model


def request_from_chat(chat: Json, notes: Notes) -> Json:
    """Takes a request in chat's plain form, and uses it up."""
    messages = chat.pop("messages")
    request: Json = {}
    if messages and messages[0]["role"] == "system":
        request["systemInstruction"] = {"parts": [{"text": messages.pop(0)["content"]}]}
    request["contents"] = _contents(messages, notes)
    if tools := chat.pop("tools", None):
        request["tools"] = [{"functionDeclarations": [_declaration(tool) for tool in tools]}]
    if choice := chat.pop("tool_choice", None):
        request["toolConfig"] = {"functionCallingConfig": _calling(choice)}
    if config := _config(chat, notes.model.known_as):
        request["generationConfig"] = config
    unsent = chat.keys() - {"model", "stream", "stream_options"}
    notes.dropped += (f"{key}: Gemini lacks it" for key in sorted(unsent))
    return request


async def events_as_chat(events: Events, notes: Notes) -> Events:
    chunks = Chunks(notes.model.name)
    reason, used = None, None
    async for event in events:
        used = tokens(event) or used
        if as_object(event.get("promptFeedback")).get("blockReason"):
            reason = "content_filter"
        for candidate in as_objects(event.get("candidates"))[:1]:
            reason = _FINISH_REASONS.get(candidate.get("finishReason", ""), reason)
            for part in as_objects(as_object(candidate.get("content")).get("parts")):
                for chunk in _as_chunks(part, chunks, notes):
                    yield chunk
    for chunk in chunks.end(reason, used):
        yield chunk


def _as_chunks(part: Json, chunks: Chunks, notes: Notes) -> Iterator[Json]:
    if call := part.get("functionCall"):
        call_id = call.get("id") or new_call_id()
        notes.keep_reasoning(call_id, part.get("thoughtSignature"))
        function = {"name": call["name"], "arguments": to_json(call.get("args") or {})}
        yield from chunks.call(chunks.calls, call_id, function)
    elif "text" in part:
        yield from (chunks.think if part.get("thought") else chunks.say)(part["text"])
    else:
        notes.dropped.append(f"reply: a part with {', '.join(part)}")


def _contents(messages: list[Json], notes: Notes) -> list[Json]:
    contents: list[Json] = []
    names: dict[str, str] = {}
    previous = None
    for message in messages:
        role = message["role"]
        if role == "tool":
            result = {"name": names[message["tool_call_id"]], "id": message["tool_call_id"]}
            parts = [{"functionResponse": {**result, "response": {"output": message["content"]}}}]
        else:
            parts = [*_shown_parts(message["content"], notes), *_call_parts(message, names, notes)]
        if role == previous == "tool":  # The results of one turn's calls must come together.
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        previous = role
    # After some harnesses' compaction, the first turn or the last is the model's.
    if contents and contents[0]["role"] == "model":
        contents.insert(0, _GO_ON)
    if contents and contents[-1]["role"] == "model":
        contents.append(_GO_ON)
    return contents


def _call_parts(message: Json, names: dict[str, str], notes: Notes) -> Iterator[Json]:
    for number, call in enumerate(message.get("tool_calls", ())):
        name = names[call["id"]] = call["function"]["name"]
        arguments = as_arguments(call["function"]["arguments"])
        signature = notes.reasoning.get(call["id"]) or (None if number else _NO_SIGNATURE)
        function_call = {"id": call["id"], "name": name, "args": arguments}
        yield present({"functionCall": function_call, "thoughtSignature": signature})


def _shown_parts(content: Any, notes: Notes) -> Iterator[Json]:
    for part in content_parts(content):
        media = as_object(part.get("image_url") or part.get("file"))
        url = media.get("url") or media.get("file_data") or ""
        if "text" in part:
            yield {"text": part["text"]}
        elif url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            yield {"inlineData": {"mimeType": kind, "data": data}}
        elif url:
            yield {"fileData": present({"mimeType": mimetypes.guess_type(url)[0], "fileUri": url})}
        else:
            notes.dropped.append(f"messages: a {part.get('type')} part")


def _declaration(tool: Json) -> Json:
    function = tool["function"]
    fields = {"name": function["name"], "description": function.get("description")}
    return present({**fields, "parametersJsonSchema": function.get("parameters") or None})


def _calling(choice: Any) -> Json:
    if isinstance(choice, str):
        return {"mode": _MODES[choice]}
    return {"mode": "ANY", "allowedFunctionNames": [choice["function"]["name"]]}


def _config(chat: Json, model: str) -> Json:
    if "max_completion_tokens" in chat:
        chat["max_tokens"] = chat.pop("max_completion_tokens")
    if isinstance(chat.get("stop"), str):
        chat["stop"] = [chat["stop"]]
    config = {own: chat.pop(name, None) for name, own in SETTINGS.items()}
    if effort := chat.pop("reasoning_effort", None):
        config["thinkingConfig"] = {
            **present(thinking_config(effort, model)),
            "includeThoughts": True,
        }
    wanted = as_object(chat.pop("response_format", None))
    if wanted.get("type", "text") != "text":
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = as_object(wanted.get("json_schema")).get("schema")
    return present(config)
