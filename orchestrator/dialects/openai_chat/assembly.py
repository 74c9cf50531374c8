"""A stream of chat's chunks, put together."""

from sweepyard.orchestrator.dialects.dialect import Assembly
from sweepyard.orchestrator.dialects.payload import Json, as_object, as_objects, present

# Servers repeat these in every delta, where all other text is sent once, in parts.
_REPEATED = ("role", "id", "type", "name", "format")
_REASONING_IN_PARTS = ("reasoning.text", "reasoning.summary")


class ChatAssembly(Assembly):
    def add(self, event: Json) -> None:
        choices = self._body.get("choices", [])
        self._body |= {**present(event), "object": "chat.completion", "choices": choices}
        for choice in as_objects(event.get("choices")):
            whole = _at_index(choices, choice.get("index", 0))
            message = whole.setdefault("message", {"role": "assistant", "content": None})
            self._merge(message, as_object(choice.get("delta")))
            if logprobs := as_object(choice.get("logprobs")):
                self._merge(whole.setdefault("logprobs", {}), logprobs)
            if ids := choice.get("token_ids"):
                whole.setdefault("token_ids", []).extend(ids)
            whole["finish_reason"] = choice.get("finish_reason") or whole.get("finish_reason")
            self.finished = all(each["finish_reason"] for each in choices)

    def body(self) -> Json:
        body = super().body()
        for choice in body.get("choices", ()):
            for call in choice["message"].get("tool_calls", ()):
                call.pop("index", None)
        return body

    def _merge(self, whole: Json, delta: Json) -> None:
        for key, value in present(delta).items():
            if key in _REPEATED:
                whole[key] = value or whole.get(key, value)
            elif isinstance(value, str):
                self._append(whole, key, value)
            elif isinstance(value, dict):
                self._merge(whole.setdefault(key, {}), value)
            elif key == "tool_calls":
                for call in as_objects(value):
                    self._merge(_at_index(whole.setdefault(key, []), call["index"]), call)
            elif key == "reasoning_details":
                for detail in as_objects(value):
                    self._merge(_detail_continued_by(whole.setdefault(key, []), detail), detail)
            elif isinstance(value, list):
                whole.setdefault(key, []).extend(value)
            else:
                whole[key] = value


def _at_index(items: list[Json], index: int) -> Json:
    for item in reversed(items):
        if item["index"] == index:
            return item
    items.append({"index": index})
    return items[-1]


def _detail_continued_by(details: list[Json], part: Json) -> Json:
    """OpenRouter streams a block of reasoning in parts, and wants it back whole."""
    last = details[-1] if details else {}
    same = all(last.get(key) == part.get(key) for key in ("type", "index"))
    if not (same and part.get("type") in _REASONING_IN_PARTS):
        details.append({})
    return details[-1]
