"""Settings that a harness meant for its own maker's models, and that this model refuses.

Only the provider knows which those are. So a translated request that is refused for one is sent
again without it, as are the attempt's later requests.
"""

import re
from collections.abc import Iterator

from worker.proxy.dialects.dialect import Notes
from worker.proxy.failures import Cause, Failure
from worker.proxy.payload import Json, as_object, merged, nested
from worker.proxy.upstream import Outgoing, Route

_GROUPS = ("generationConfig", "inferenceConfig", "additionalModelRequestFields")
_ESSENTIAL = {
    *("model", "stream", "messages", "input", "contents", "system", "systemInstruction"),
    *("tools", "tool_choice", "toolConfig", "max_tokens", *_GROUPS),
}
# An inner key as short as "type" is in every other error.
_SHORTEST_INNER_KEY = 6


def learn_refused_settings(failure: Failure, sent: Outgoing, route: Route) -> bool:
    """Says whether the failure names any that was not known."""
    if failure.cause is not Cause.MISMATCH or not sent.translated:
        return False
    message = _folded(str(failure))
    named = set()
    for place, value in _settings(sent.body):
        inner = (key for key in as_object(value) if len(key) >= _SHORTEST_INNER_KEY)
        if any(_folded(word) in message for word in (place[-1], *inner)):
            named.add(place)
    learnt = not named <= route.refused_settings
    route.refused_settings |= named
    return learnt


def without_refused_settings(body: Json, route: Route, notes: Notes) -> Json:
    for place, _ in list(_settings(body)):
        if place in route.refused_settings:
            notes.dropped.append(f"{'.'.join(place)}: the provider refuses it")
            body = merged(body, nested(place, None))
    return body


def _settings(body: Json) -> Iterator[tuple[tuple[str, ...], object]]:
    yield from (((key,), value) for key, value in body.items() if key not in _ESSENTIAL)
    for group in _GROUPS:
        yield from (((group, key), value) for key, value in body.get(group, {}).items())


def _folded(text: str) -> str:
    return re.sub(r"[_ ]", "", text).lower()
