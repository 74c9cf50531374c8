"""Google's generateContent, which takes each field in camelCase or in snake_case."""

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


def system(request: dict[str, Any]) -> list[Part]:
    instruction = _fields(request).get("systeminstruction")
    return list(message(instruction).parts) if instruction else []


def history(request: dict[str, Any]) -> list[Any]:
    return as_list(request.get("contents"))


def message(item: Any) -> Message:
    fields = item if isinstance(item, dict) else {"parts": item}
    parts = tuple(filter(None, map(_part, as_list(fields.get("parts")))))
    return Message("assistant" if fields.get("role") == "model" else "user", parts)


def tools(request: dict[str, Any]) -> list[Tool]:
    found = []
    for group in objects(request.get("tools")):
        for tool in map(_fields, objects(_fields(group).get("functiondeclarations"))):
            found.append(Tool.of(tool, tool.get("parametersjsonschema") or tool.get("parameters")))
    return found


def reply(response: dict[str, Any]) -> list[Any]:
    match response:
        case {"candidates": [{"content": dict(said)}, *_]}:
            return [said]
    return []


def _part(part: Any) -> Part | None:
    match _fields(part):
        case {"text": ""}:
            return None
        case {"thought": True, "text": str(text)}:
            return Reasoning(text)
        case {"functioncall": dict(call)}:
            return ToolCall(*(as_text(call.get(field)) for field in ("id", "name", "args")))
        case {"functionresponse": dict(result)}:
            return _result(result)
    return _content(part)


def _result(result: dict[str, Any]) -> ToolResult:
    response = result.get("response")
    keys = list(response) if isinstance(response, dict) else []
    output = result["response"][keys[0]] if keys in (["output"], ["error"]) else response
    content = (Text(as_text(output)), *map(_content, as_list(result.get("parts"))))
    return ToolResult(as_text(result.get("id")), content, is_error="error" in keys)


def _content(part: Any) -> Content:
    if isinstance(part, str):
        return Text(part)
    fields = _fields(part)
    match fields | _fields(fields.get("inlinedata") or fields.get("filedata")):
        case {"text": str(text)}:
            return Text(text)
        case {"mimetype": str(kind), "data": str(data)} if kind.startswith("image/"):
            return Image(kind, data)
        case {"mimetype": str(kind), "fileuri": str(url)} if kind.startswith("image/"):
            return Image(kind, url=url)
    return Other.of(part)


def _fields(value: Any) -> dict[str, Any]:
    """Under names that are the same for both spellings."""
    pairs = value.items() if isinstance(value, dict) else ()
    return {name.replace("_", "").lower(): field for name, field in pairs if field is not None}
