"""From a harness's dialect to a provider's and back, through linguafranca."""

import linguafranca
from linguafranca import ConversionWarning, FormatName

from worker.proxy.dialects.dialect import Dialect, Events, HarnessDialect, Notes
from worker.proxy.payload import Json

# What a body of an unforeseen shape raises, in the library or in a dialect.
MALFORMED = (linguafranca.ConversionError, AttributeError, LookupError, TypeError, ValueError)


def translate_request(
    request: Json, harness: HarnessDialect, provider: Dialect, stream: bool, notes: Notes
) -> Json:
    request = harness.request_to_library(request, notes)
    request = {**request, "model": notes.model.name, "stream": stream}
    if harness.library_format != provider.library_format:
        converted = linguafranca.convert_request_json(
            request,
            source_format=FormatName(harness.library_format),
            target_format=FormatName(provider.library_format),
        )
        request = converted.value
        _note(converted.warnings, notes)
    return provider.request_from_library(request, notes)


def translate_events(
    events: Events, provider: Dialect, harness: HarnessDialect, notes: Notes
) -> Events:
    """Unstreamed replies come this way too, so that there is one translation and not two."""
    events = provider.events_to_library(events, notes)
    if harness.library_format != provider.library_format:
        events = _converted(events, provider, harness, notes)
    return harness.events_from_library(events, notes)


async def _converted(events: Events, source: Dialect, target: Dialect, notes: Notes) -> Events:
    conversion = linguafranca.aconvert_response_stream(
        events,
        source_format=FormatName(source.library_format),
        target_format=FormatName(target.library_format),
    )
    async for event in conversion:
        yield event
    _note(conversion.take_warnings(), notes)


def _note(warnings: list[ConversionWarning], notes: Notes) -> None:
    notes.dropped += (
        f"{warning.field}: {warning.message}" for warning in warnings if warning.action != "added"
    )
