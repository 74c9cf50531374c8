"""One module for each dialect. None of them fails on a body of the wrong shape."""

from typing import Any, Protocol

from orchestrator.spec.model import HarnessApi
from orchestrator.transcripts.dialects import anthropic, gemini, openai_chat, openai_responses
from orchestrator.transcripts.messages import Message, Part, Tool


class Dialect(Protocol):
    def system(self, request: dict[str, Any]) -> list[Part]:
        """The instructions that are sent beside the history."""

    def history(self, request: dict[str, Any]) -> list[Any]: ...

    def message(self, item: Any) -> Message:
        """One item of the history, or of the reply."""

    def tools(self, request: dict[str, Any]) -> list[Tool]: ...

    def reply(self, response: dict[str, Any]) -> list[Any]: ...


DIALECTS: dict[HarnessApi, Dialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
