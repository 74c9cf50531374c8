"""OpenAI's Chat Completions."""

from typing import Any

from orchestrator.transcripts.messages import (
    Content,
    Image,
    Message,
    Other,
    Part,
    Reasoning,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    as_list,
    as_text,
    objects,
)

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}


def system(request: dict[str, Any]) -> list[Part]:
    return []


def history(request: dict[str, Any]) -> list[Any]:
    return as_list(request.get("messages"))


def message(item: Any) -> Message:
    if not isinstance(item, dict):
        return Message("user", content(item))
    role, said = as_text(item.get("role")), content(item.get("content") or item.get("refusal"))
    if role in ("tool", "function"):
        return Message("tool", (ToolResult(as_text(item.get("tool_call_id")), said),))
    thought = item.get("reasoning_content") or item.get("reasoning")
    reasoning = [Reasoning(as_text(thought))] if thought else []
    calls = map(_tool_call, objects(item.get("tool_calls") or item.get("function_call")))
    return Message(_ROLES.get(role, "user"), (*reasoning, *said, *calls))


def content(value: Any) -> tuple[Content, ...]:
    return tuple(map(_part, as_list(value)))


def tools(request: dict[str, Any]) -> list[Tool]:
    declared = map(_inner, objects(request.get("tools") or request.get("functions")))
    return [Tool.of(tool, tool.get("parameters")) for tool in declared]


def reply(response: dict[str, Any]) -> list[Any]:
    match response:
        case {"choices": [{"message": dict(said)}, *_]}:
            return [said]
    return []


def _part(part: Any) -> Content:
    match part:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return Text(text)
        case {"image_url": str(url) | {"url": str(url)}}:
            return Image.at(url)
    return Other.of(part)


def _tool_call(call: dict[str, Any]) -> ToolCall:
    inner = _inner(call)
    arguments = inner.get("arguments", inner.get("input"))
    return ToolCall(as_text(call.get("id")), as_text(inner.get("name")), as_text(arguments))


def _inner(wrapper: dict[str, Any]) -> dict[str, Any]:
    return next(iter(objects(wrapper.get("function") or wrapper.get("custom"))), wrapper)
