"""The JSON object in a model's reply, whatever words or fences are around it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

_MAX_REPLY_LENGTH = 50_000
_Shape = TypeVar("_Shape", bound=BaseModel)


def last_object(reply: str, shape: type[_Shape]) -> _Shape | None:
    """The last that fits, as a model may first quote one that the agent wrote for itself."""
    for value in reversed(list(_json_objects(reply[-_MAX_REPLY_LENGTH:]))):
        with suppress(ValidationError):
            return shape.model_validate(value)
    return None


def _json_objects(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(strict=False), 0
    while (position := text.find("{", position)) >= 0:
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
        else:
            yield value
