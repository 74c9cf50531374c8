"""Sweepyard's own YAML and TOML files, read as people really write them.

The model's annotations guide the reading: keys and choices match in any letter case, one value
stands for a list of one, a plain string for `{use: ...}`, and an empty value for the default.
"""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import rtoml
from pydantic import BaseModel, JsonValue, ValidationError

from sweepyard.orchestrator.errors import BadInput, did_you_mean

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
_LONGEST_QUOTED = 80

M = TypeVar("M", bound=BaseModel)
_Place = tuple[str | int, ...]


class Invalid(BadInput):
    """Every problem with some values, each under its key."""

    def __init__(self, origin: str, problems: list[tuple[_Place, str]]) -> None:
        lines = (": ".join(filter(None, (origin, _dotted(at), why))) for at, why in problems)
        super().__init__("\n".join(lines))
        self.problems = problems


def read_user_file(path: Path, model: type[M]) -> M:
    return validate(model, read_document(path), str(path))


def read_document(path: Path) -> dict[str, Any]:
    """TOML for a name that ends in .toml, and otherwise YAML, which includes JSON."""
    syntax: Literal["toml", "yaml"] = "toml" if path.suffix.lower() == ".toml" else "yaml"
    return parse_document(read_text(path), syntax, str(path))


def read_text(path: Path | str) -> str:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise BadInput(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for this file.")
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def parse_document(text: str, syntax: Literal["toml", "yaml"], origin: str) -> dict[str, Any]:
    try:
        if syntax == "toml":
            document = rtoml.loads(text)
        else:
            from sweepyard.orchestrator.formats.plain_yaml import (
                load_yaml,  # Most commands read none.
            )

            document = load_yaml(text)
        if not isinstance(document, dict):
            raise BadInput(f"{origin} must hold keys with their values.")
        for count, depth in enumerate(_depths(document)):
            if depth > MAX_DEPTH:
                raise RecursionError
            if count > MAX_VALUES:
                raise BadInput(f"{origin} holds more than {MAX_VALUES:,} values, the limit.")
    except ValueError as error:
        hint = ". Replace its no-break spaces with plain ones." if "\xa0" in text else ""
        if any(line.lstrip().startswith("//") for line in text.splitlines()):
            hint += ". Remove its // comments."
        name = "JSON" if origin.lower().endswith(".json") else syntax.upper()
        raise BadInput(f"{origin} is not valid {name}: {error}{hint}") from error
    except RecursionError:
        raise BadInput(f"{origin} is nested more than {MAX_DEPTH} deep, the limit.") from None
    return document


def validate(model: type[M], values: Any, origin: str) -> M:
    problems: list[tuple[_Place, str]] = []
    shaped = _shape(model, values, (), problems)
    try:
        checked = model.model_validate(shaped)
    except ValidationError as error:
        problems += [(each["loc"], _explain(each)) for each in error.errors()]
    if problems:
        raise Invalid(origin, problems)
    return checked


def _depths(value: Any, depth: int = 0) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _depths(each, depth + 1)


def _shape(annotation: Any, value: Any, at: _Place, problems: list[tuple[_Place, str]]) -> Any:
    kind, args = _unwrapped(annotation)
    if value is None:
        return None
    if kind is JsonValue:
        return _as_json(value)
    if kind in (Union, UnionType) and args == (
        str,
        dict[str, JsonValue],
    ):  # Text, or a table in its place.
        if isinstance(value, PurePath):
            return os.path.join(os.curdir, value)  # As a path is written, to tell it from text.
        return _as_json(value) if isinstance(value, dict) else _shape(str, value, at, problems)
    if isinstance(value, PurePath):
        value = str(value)
    if kind is Literal:
        return next((each for each in args if _key(each) == _key(value)), _key(value))
    if kind in (tuple, list):
        items = value if isinstance(value, list | tuple) else [value]
        return [_shape(args[0], each, (*at, n), problems) for n, each in enumerate(items)]
    if kind is dict and isinstance(value, dict):
        return {key: _shape(args[1], each, (*at, key), problems) for key, each in value.items()}
    if kind is BaseModel:
        return _shape_model(args[0], value, at, problems)
    if kind is str and isinstance(value, int):
        return json.dumps(value)
    return value


@cache
def _unwrapped(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """What is inside `Annotated` and `| None`, as a kind and its arguments."""
    origin = get_origin(annotation)
    args = tuple(each for each in get_args(annotation) if each is not NoneType)
    if origin is Annotated or (origin in (Union, UnionType) and len(args) == 1):
        return _unwrapped(args[0])
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return BaseModel, (annotation,)
    return origin or annotation, args


def _shape_model(
    model: type[BaseModel], value: Any, at: _Place, problems: list[tuple[_Place, str]]
) -> Any:
    fields = _fields(model)
    if isinstance(value, str) and "use" in fields:
        value = {"use": value}
    if not isinstance(value, dict):
        return value
    shaped: dict[str, Any] = {}
    for written, each in value.items():
        name, kind = fields.get(_key(written), (None, None))
        if name is None:
            names = [name for name, _ in fields.values()]
            hint = did_you_mean(str(written), names) or f" The keys are {', '.join(names)}."
            problems.append((at, f"Unknown key {written!r}.{hint}"))
        elif name in shaped:
            problems.append((at, f"The key {name!r} is given twice. Keep one."))
        elif each is not None:
            shaped[name] = _shape(kind, each, (*at, name), problems)
    return shaped


@cache
def _fields(model: type[BaseModel]) -> dict[str, tuple[str, Any]]:
    """The name and the type of each, by `_key`."""
    named = ((field.alias or name, field.annotation) for name, field in model.model_fields.items())
    return {_key(name): (name, kind) for name, kind in named}


def _key(word: Any) -> str:
    return str(word).strip().lower().replace("_", "-")


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    return getattr(value, "typed", value)


def _explain(error: Any) -> str:
    if error["type"] == "missing":
        return "This key is required."
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "string_type" and isinstance(error["input"], float):
        return "Must be text. Put the number in quotes."
    if error["type"] in ("model_type", "dict_type"):
        return f"Expected keys with their values, not {_quoted(error['input'])}."
    return f"{error['msg'].replace('Input should', 'Must')}, not {_quoted(error['input'])}."


def _quoted(value: Any) -> str:
    """Whole or not at all, since a secret that is cut short can no longer be scrubbed."""
    written = repr(value)
    return written if len(written) <= _LONGEST_QUOTED else "the long value that it has"


def _dotted(at: _Place) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in at if part != "[key]")
    return "".join(parts).removeprefix(".")
