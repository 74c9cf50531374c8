"""OpenAI's Responses. Its plain messages have the shape that Chat Completions gives them."""

from typing import Any

from orchestrator.transcripts.dialects import openai_chat
from orchestrator.transcripts.messages import (
    Message,
    Other,
    Part,
    Reasoning,
    Tool,
    ToolCall,
    ToolResult,
    as_list,
    as_text,
    objects,
)

_ACTIONS = ("local_shell_call", "shell_call", "computer_call", "apply_patch_call")


def system(request: dict[str, Any]) -> list[Part]:
    return list(openai_chat.content(request.get("instructions")))


def history(request: dict[str, Any]) -> list[Any]:
    return as_list(request.get("input"))


def message(item: Any) -> Message:
    kind = as_text(item.get("type")) if isinstance(item, dict) else ""
    if kind in ("", "message"):
        return openai_chat.message(item)
    call_id = as_text(item.get("call_id") or item.get("id"))
    if kind == "reasoning":
        texts = (part.get("text") for part in objects(item.get("content") or item.get("summary")))
        return Message("assistant", tuple(Reasoning(as_text(text)) for text in texts if text))
    if kind in ("function_call", "custom_tool_call"):
        arguments = as_text(item.get("arguments", item.get("input")))
        return Message("assistant", (ToolCall(call_id, as_text(item.get("name")), arguments),))
    if kind in _ACTIONS:
        action = as_text(item.get("action") or item.get("operation"))
        return Message("assistant", (ToolCall(call_id, kind.removesuffix("_call"), action),))
    if kind.endswith("_call_output"):
        return Message("tool", (ToolResult(call_id, openai_chat.content(item.get("output"))),))
    if kind == "additional_tools":
        return Message("system", ())
    return Message("assistant" if kind.endswith("_call") else "user", (Other.of(item),))


def tools(request: dict[str, Any]) -> list[Tool]:
    # Codex declares its tools in one of the first items, in namespaces.
    holders = [request, *objects(history(request)[:8])]
    declared = [tool for holder in holders for tool in objects(holder.get("tools"))]
    flat = (tool for each in declared for tool in objects(each.get("tools")) or [each])
    return [Tool.of(tool, tool.get("parameters")) for tool in flat]


def reply(response: dict[str, Any]) -> list[Any]:
    return objects(response.get("output"))
