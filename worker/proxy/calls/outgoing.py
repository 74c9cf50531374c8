"""Turns a harness's request into the one that goes upstream."""

import orjson

from sweepyard.orchestrator.dialects.dialect import Endpoint, Notes
from sweepyard.orchestrator.dialects.payload import merged, nested
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.proxy.calls.translation import MALFORMED, translate_request
from sweepyard.worker.proxy.faults.failures import Cause, Failure
from sweepyard.worker.proxy.faults.settings import Place, settings_of
from sweepyard.worker.proxy.upstreams.route import Route
from sweepyard.worker.proxy.upstreams.token_server import TokenServer, asking_for_tokens
from sweepyard.worker.proxy.upstreams.upstream import Outgoing, Request

_TOKEN_KEYS = ("logprobs", "return_token_ids")


def prepare(
    request: Request, route: Route, network: NetworkMode, refused: set[Place], notes: Notes
) -> Outgoing:
    """Passes on the harness's own bytes unless something in them must change."""
    harness, provider, body = request.dialect, route.upstream.dialect(request), request.body
    if network != "public":
        removed: list[str] = []
        body = harness.without_web_access(body, removed)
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
    for place in sorted(settings_of(body, provider).keys() & refused) if refused else ():
        notes.dropped.append(f"{'.'.join(place)}: the provider refuses it")
        body = merged(body, nested(place, None))
    body = provider.pinned(body, route.model.name, request.stream)
    if request.endpoint is Endpoint.TURN:
        body = provider.tuned(body, route.model)
        if cap := _largest_cap(route.model, translated=provider is not harness):
            body = provider.capped(body, cap)
            if harness.capped(request.body, cap) is not request.body:
                notes.dropped.append(f"max_tokens: lowered to {cap}, to fit the model")
        if isinstance(route.upstream, TokenServer):
            body = asking_for_tokens(body, notes)
        elif provider is not harness:
            asked = (key for key in _TOKEN_KEYS if request.body.get(key) or body.get(key))
            notes.dropped += (f"{key}: lost in translation. Use --tokens" for key in asked)
    raw = request.raw if body == request.body else orjson.dumps(body)
    return Outgoing(request, provider, body, raw)


def _largest_cap(model: Model, *, translated: bool) -> int | None:
    """A harness may know its own maker's models better than our guess at the cap does."""
    if model.params.keys() & {"max_tokens", "max_completion_tokens", "max_output_tokens"}:
        return None
    if translated or model.max_output_tokens:
        return model.output_cap
    return model.context_window and model.context_window // 2
