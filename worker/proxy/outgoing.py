"""Turns a harness's request into the one that goes upstream."""

from typing import Any

import orjson

from orchestrator.spec.task import NetworkMode
from worker.proxy.dialects.dialect import Endpoint, Notes
from worker.proxy.failures import Cause, Failure
from worker.proxy.payload import Json, as_object
from worker.proxy.refused_settings import without_refused_settings
from worker.proxy.translation import MALFORMED, translate_request
from worker.proxy.upstream import Outgoing, Request, Route

_HOLDERS = ("messages", "input", "contents", "content", "parts", "output")
_NOTICE = "[A file on the web was left out: this task has no access to the web.]"


def prepare(request: Request, route: Route, network: NetworkMode, notes: Notes) -> Outgoing:
    """Passes on the harness's own bytes unless something in them must change."""
    harness, provider, body = request.dialect, route.upstream.dialect(request), request.body
    if network != "public":
        removed: list[str] = []
        body = _without_web_files(harness.without_web_tools(body, removed), removed)
        notes.dropped += (f"{name}: removed, as the network is {network}" for name in removed)
    if provider is not harness:
        if request.endpoint is not Endpoint.TURN:
            raise Failure(Cause.MISMATCH, 404, f"{provider.api} has nothing like {request.path}.")
        try:
            body = translate_request(body, harness, provider, request.stream, notes)
        except MALFORMED as error:
            message = (
                f"This {harness.api} request cannot be translated to {provider.api}: {error!r}"
            )
            raise Failure(Cause.MISMATCH, 400, message) from error
        body = without_refused_settings(body, route, notes)
    body = provider.pinned(body, route.model.name, request.stream)
    if request.endpoint is Endpoint.TURN:
        body = provider.tuned(body, route.model)
    raw = request.raw if body == request.body else orjson.dumps(body)
    return Outgoing(request, provider, body, raw)


def _without_web_files(value: Any, removed: list[str]) -> Any:
    """A provider fetches an image or a document that is given by its address."""
    if isinstance(value, list):
        return [_without_web_files(item, removed) for item in value]
    if not isinstance(value, dict):
        return value
    if address := _web_address(value):
        removed.append(address[:200])
        if "type" not in value:
            return {"text": _NOTICE}
        kind = "input_text" if str(value["type"]).startswith("input_") else "text"
        return {"type": kind, "text": _NOTICE}
    inner = [key for key in _HOLDERS if isinstance(value.get(key), list | dict)]
    if value.get("type") == "tool_use" or not inner:
        return value
    return value | {key: _without_web_files(value[key], removed) for key in inner}


def _web_address(part: Json) -> str | None:
    for key in part.keys() & {"image_url", "file_url", "file", "source", "fileData", "file_data"}:
        holder = as_object(part[key])
        names = ("url", "file_data", "fileUri", "file_uri")
        for address in (part[key], *(holder.get(name) for name in names)):
            if isinstance(address, str) and address[:64].lstrip().lower().startswith("http"):
                return address
    return None
