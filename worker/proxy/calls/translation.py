"""From a harness's dialect to a provider's and back, through linguafranca."""

import itertools
import re
from typing import Any

import linguafranca
import orjson
from linguafranca import ConversionWarning, FormatName
from linguafranca._linguafranca import convert_request_json_str  # type: ignore[import-not-found]

from sweepyard.orchestrator.dialects.dialect import Dialect, Events, HarnessDialect, Notes
from sweepyard.orchestrator.dialects.payload import Json, as_list, as_object, present, to_json
from sweepyard.worker.proxy.calls.tool_names import with_fit_tool_names, with_own_tool_names

# What a body of an unforeseen shape raises, in the library or in a dialect.
MALFORMED = (linguafranca.ConversionError, AttributeError, LookupError, TypeError, ValueError)

_UNKNOWN_VARIANT = re.compile(r"unknown variant `([^`]*)`")
_MOST_UNKNOWNS = 8
# The library converts by way of Responses, which has no stop sequences.
_STOP_KEYS = {"openai_chat_completions": "stop", "anthropic_messages": "stop_sequences"}
# The model never reads the first three, and the dialects hand reasoning back by themselves.
_NO_LOSS = ("store", "metadata", "user", "input[].reasoning", "input[].encrypted_content")
_INDEX = re.compile(r"\[\d+]")


def translate_request(
    request: Json, harness: HarnessDialect, provider: Dialect, stream: bool, notes: Notes
) -> Json:
    request = harness.request_to_library(present(request), notes)
    request = {**request, "model": notes.model.name, "stream": stream}
    if harness.library_format != provider.library_format:
        request = provider.before_library(request, "input" if "input" in request else "messages")
        request = _converted_request(request, harness, provider, notes)
    return provider.request_from_library(with_fit_tool_names(request, notes), notes)


def translate_events(
    events: Events, provider: Dialect, harness: HarnessDialect, notes: Notes
) -> Events:
    """Unstreamed replies come this way too, so that there is one translation and not two."""
    events = provider.events_to_library(events, notes)
    if notes.tool_names:
        events = with_own_tool_names(events, notes)
    if harness.library_format != provider.library_format:
        events = _converted_events(events, provider, harness, notes)
    return harness.events_from_library(events, notes)


def _converted_request(request: Json, source: Dialect, target: Dialect, notes: Notes) -> Json:
    """A setting that is newer than the library is left out, and does not fail the call."""
    stop: Json = {}
    old, new = _STOP_KEYS.get(source.library_format), _STOP_KEYS.get(target.library_format)
    if old and new and request.get(old):
        stop, request = {new: as_list(request[old])}, present({**request, old: None})
    for tries in itertools.count():
        try:
            converted = _convert(request, source.library_format, target.library_format)
            break
        except linguafranca.SchemaValidationError as error:
            unknown = _UNKNOWN_VARIANT.match(str(error))
            if unknown is None or tries == _MOST_UNKNOWNS:
                raise
            request = _without(request, unknown[1], depth=2)
            notes.dropped.append(f"{unknown[1]}: the translator does not know it")
    _note([ConversionWarning(**each) for each in converted.get("warnings", ())], notes)
    return {**converted["value"], **stop}


def _convert(request: Json, source: str, target: str) -> Any:
    """The library's public wrapper goes through `json`, which takes longer than its own work."""
    return orjson.loads(convert_request_json_str(to_json(request), source, target, None))


def _without(value: Any, word: str, depth: int) -> Any:
    """A copy that lacks each value that is `word`, or has it for a type."""

    def kept(item: Any) -> bool:
        return word not in (item, as_object(item).get("type"))

    if depth and isinstance(value, list):
        return [_without(item, word, depth - 1) for item in value if kept(item)]
    if depth and isinstance(value, dict):
        return {key: _without(item, word, depth - 1) for key, item in value.items() if kept(item)}
    return value


async def _converted_events(
    events: Events, source: Dialect, target: Dialect, notes: Notes
) -> Events:
    conversion = linguafranca.aconvert_response_stream(
        events,
        source_format=FormatName(source.library_format),
        target_format=FormatName(target.library_format),
    )
    async for event in conversion:
        yield event
    _note(conversion.take_warnings(), notes)


def _note(warnings: list[ConversionWarning], notes: Notes) -> None:
    for warning in warnings:
        # With its index, a field of every message would be named once for each.
        field = _INDEX.sub("[]", warning.field)
        if warning.action != "added" and field not in _NO_LOSS:
            notes.dropped.append(f"{field}: {warning.message}")
