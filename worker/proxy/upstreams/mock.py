"""Models that need no key. They speak chat, and reach other harnesses through translation."""

import base64
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from sweepyard.orchestrator.dialects.dialect import Dialect
from sweepyard.orchestrator.dialects.openai_chat import DIALECT as CHAT
from sweepyard.orchestrator.dialects.openai_chat.plain import content_text, new_call_id, usage_of
from sweepyard.orchestrator.dialects.payload import (
    Json,
    as_object,
    as_objects,
    estimated_tokens,
    to_json,
)
from sweepyard.orchestrator.spec.prices import Tokens
from sweepyard.worker.proxy.upstreams.upstream import Answer, Outgoing, Request, json_answer

_VERDICT = {
    "quality": 1.0,
    "scores": {"tool_use_appropriate": 1.0, "consistency": 1.0, "robustness": 1.0},
    "security_gate": 1,
    "notes": "mock/judge gives full marks without reading.",
}
_COMMAND_KEYS = ("command", "cmd", "script", "commands")
_YIELD_KEYS = {"yield_time_ms", "yieldMs"}
_LONG_WAIT_MS = 120_000
_SHELL_NAME = re.compile(
    r"bash|shell|terminal|exec|command|(?<![a-z])(z?sh|cmd)(?![a-z])", re.IGNORECASE
)
# Words in a prompt: mini-swe-agent ends only on this command; aider and Terminus have no tools.
_LAST_COMMAND = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_EDITS_BY_LISTING = "file listing"
_TYPES_KEYSTROKES = '"keystrokes"'
_ENDED = "mock/solver has ended"
_FINISH_TOOLS = ("finish", "attempt_completion", "submit", "task_done", "final_answer")
_HEREDOC = re.compile(
    r"^cat\s*> *(?P<path>[^/\s]\S*) *<< *\W*(?P<end>\w+)\W*?\n(?P<text>.*?)^(?P=end)$",
    re.MULTILINE | re.DOTALL,
)
_NO_SHELL = (
    "mock/solver found no shell tool among: {}. It looks for one that is named like sh, bash, "
    "shell, terminal, exec or command, and takes `command`, `cmd`, `script` or one required string."
)
_EMPTY_VALUES = {"boolean": False, "integer": 0, "number": 0, "array": [], "object": {}}


class MockUpstream:
    def __init__(self, name: str, solution: Callable[[], Awaitable[str | None]] | None) -> None:
        self._name = name
        self._solution = solution if name == "solver" else None
        self.solved = False
        self._typed = False

    def dialect(self, request: Request) -> Dialect:
        return CHAT

    @asynccontextmanager
    async def send(self, outgoing: Outgoing) -> AsyncIterator[Answer]:
        message = {"role": "assistant", **await self._message(outgoing.body)}
        reason = "tool_calls" if "tool_calls" in message else "stop"
        sent, given = estimated_tokens(len(outgoing.raw)), estimated_tokens(len(to_json(message)))
        yield json_answer(
            {
                "id": f"chatcmpl-{uuid.uuid4().hex}",
                "object": "chat.completion",
                "created": int(time.time()),
                "model": self._name,
                "choices": [{"index": 0, "message": message, "finish_reason": reason}],
                "usage": usage_of(Tokens(sent, given)),
            }
        )

    async def _message(self, request: Json) -> Json:
        if self._name == "judge":
            return {"content": to_json(_VERDICT)}
        tools = [as_object(tool.get("function")) for tool in as_objects(request.get("tools"))]
        shell = _shell_tool(tools)
        messages = as_objects(request.get("messages"))
        prompt = "\n".join(content_text(each.get("content")) for each in messages)
        if not tools and _TYPES_KEYSTROKES in prompt:
            return {"content": to_json(await self._type(prompt))}
        if self._solution and not self.solved and (shell or _EDITS_BY_LISTING in prompt):
            self.solved = True
            if command := await self._solution():
                return _run(shell, command) if shell else {"content": _file_listings(command)}
        if shell and _LAST_COMMAND in prompt:
            return _run(shell, _LAST_COMMAND)
        if finish := next((tool for tool in tools if tool.get("name") in _FINISH_TOOLS), None):
            return _call(finish, {})
        if self._solution and not self.solved and tools:
            names = ", ".join(str(tool.get("name")) for tool in tools)
            return {"content": _NO_SHELL.format(names)}
        return {"content": "Done."}

    async def _type(self, prompt: str) -> Json:
        """Types the solution into a terminal, and then waits until the screen shows its end."""
        keys = ""
        if self._solution and not self.solved:
            self.solved = True
            if command := await self._solution():
                # Encoded, or a tab would complete a name, and the echo look like the end.
                encoded = base64.b64encode(f"(\n{command}\n); echo {_ENDED}".encode()).decode()
                keys, self._typed = f'eval "$(echo {encoded} | base64 -d)"\n', True
        waits = self._typed and _ENDED not in prompt
        commands = [{"keystrokes": keys, "duration": 1 if keys else 5}] if waits else []
        return {"analysis": "", "plan": "", "commands": commands, "task_complete": not waits}


def _shell_tool(tools: list[Json]) -> Json | None:
    """Of the tools that take a command, the one whose name is most plainly a shell's."""
    shells = [t for t in tools if _command_key(t) and _SHELL_NAME.search(str(t.get("name")))]
    return min(shells, key=_obscurity, default=None)


def _obscurity(shell: Json) -> tuple[bool, int]:
    return _command_key(shell) not in _COMMAND_KEYS, len(str(shell["name"]))


def _properties(tool: Json) -> Json:
    return as_object(as_object(tool.get("parameters")).get("properties"))


def _command_key(tool: Json) -> str | None:
    properties, required = _properties(tool), as_object(tool.get("parameters")).get("required")
    keys = [key for key in _COMMAND_KEYS if key in properties]
    match required:
        case [str(only)] if as_object(properties.get(only)).get("type") == "string":
            keys.append(only)
    return next(iter(keys), None)


def _run(shell: Json, command: str) -> Json:
    key = _command_key(shell) or ""
    arguments: Json = {key: command}
    if as_object(_properties(shell)[key]).get("type") == "array":
        arguments[key] = [command] if key == "commands" else ["sh", "-c", command]
    # Or the harness would hand the model a running command, and the mock would end the turn.
    for name in _properties(shell).keys() & _YIELD_KEYS:
        most = as_object(_properties(shell)[name]).get("maximum")
        arguments[name] = most if isinstance(most, int) else _LONG_WAIT_MS
    return _call(shell, arguments)


def _call(tool: Json, arguments: Json) -> Json:
    for name in as_object(tool.get("parameters")).get("required") or ():
        arguments.setdefault(name, _filler(as_object(_properties(tool).get(name))))
    function = {"name": tool["name"], "arguments": to_json(arguments)}
    call = {"id": new_call_id(), "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}


def _filler(schema: Json) -> Any:
    choices = schema.get("enum") or [_EMPTY_VALUES.get(str(schema.get("type")), "Done.")]
    return schema.get("default", choices[0])


def _file_listings(command: str) -> str:
    """The files that a solution writes, as an editor with no tools, such as aider, takes them."""
    return "\n".join(f"{m['path']}\n```\n{m['text']}```\n" for m in _HEREDOC.finditer(command))
