"""Anthropic's Messages."""

from typing import Any

from orchestrator.transcripts.messages import (
    Content,
    Image,
    Message,
    Other,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    as_list,
    as_text,
    objects,
)

# Claude Code puts this in the system prompt. It is no instruction, and can differ in each call.
_BILLING_HEADER = "x-anthropic-billing-header:"


def system(request: dict[str, Any]) -> list[Part]:
    blocks = map(_content, as_list(request.get("system")))
    return [
        block
        for block in blocks
        if not (isinstance(block, Text) and block.text.startswith(_BILLING_HEADER))
    ]


def history(request: dict[str, Any]) -> list[Any]:
    return objects(request.get("messages"))


def message(item: Any) -> Message:
    parts = tuple(filter(None, map(_part, as_list(item.get("content")))))
    role = item.get("role")
    return Message(role if role in ("assistant", "system") else "user", parts)


def tools(request: dict[str, Any]) -> list[Tool]:
    return [Tool.of(tool, tool.get("input_schema")) for tool in objects(request.get("tools"))]


def reply(response: dict[str, Any]) -> list[Any]:
    return [response] if "content" in response else []


def _part(block: Any) -> Part | None:
    match block:
        case {"type": "thinking" | "redacted_thinking"}:
            return Reasoning(as_text(block["thinking"])) if block.get("thinking") else None
        case {"type": "tool_use"}:
            return ToolCall(*(as_text(block.get(field)) for field in ("id", "name", "input")))
        case {"type": "tool_result"}:
            content = tuple(map(_content, as_list(block.get("content"))))
            failed = bool(block.get("is_error"))
            return ToolResult(as_text(block.get("tool_use_id")), content, failed)
    return _content(block)


def _content(block: Any) -> Content:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return Image(media_type, data)
        case {"type": "image", "source": {"url": str(url)}}:
            return Image.at(url)
    return Other.of(block)
