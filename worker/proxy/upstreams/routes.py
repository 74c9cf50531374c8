"""Finds what answers a call: a provider, a mock, a recording or the proxy itself."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp

from sweepyard.orchestrator.dialects.dialect import Dialect, Endpoint
from sweepyard.orchestrator.dialects.payload import estimated_tokens
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.call import Role
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.prices import find_tariff
from sweepyard.worker.proxy.accounting import Pricing
from sweepyard.worker.proxy.grant import Grant
from sweepyard.worker.proxy.upstreams.fork import Fork
from sweepyard.worker.proxy.upstreams.mock import MockUpstream
from sweepyard.worker.proxy.upstreams.provider import ProviderUpstream
from sweepyard.worker.proxy.upstreams.replay import RecordedReply, ReplayUpstream
from sweepyard.worker.proxy.upstreams.route import Route
from sweepyard.worker.proxy.upstreams.token_server import TokenServer
from sweepyard.worker.proxy.upstreams.upstream import Answer, Outgoing, Request, json_answer

# Longer than for a record, since this changes what the agent hears: a shorter key is a local
# server's placeholder, such as "not-needed", which a model may well say.
_SHORTEST_KEY = 12


class Routes:
    def __init__(self, grant: Grant, client: Callable[[], aiohttp.ClientSession]) -> None:
        self._grant, self._client = grant, client
        self.made: dict[Role, Route] = {}
        self.forks: dict[Role, Fork] = {}
        if grant.fork_at:
            for role in grant.models.keys() - {"judge"}:
                calls = (call for call in grant.replay or () if call.role == role)
                self.forks[role] = Fork(calls, grant.fork_at, strict=role == "agent")

    def recorded(self, role: Role, request: Request) -> Route | None:
        """For a call in the replayed part of a fork. Raises Fault where the fork departs."""
        if role not in self.forks or not (call := self.forks[role].take(request)):
            return None
        model = Model(use=call.model, label=call.model)
        return Route(model, RecordedReply(call), Pricing(lambda tokens: 0.0), Scrubber(()))

    async def get(self, role: Role) -> Route | None:
        model = self._grant.models.get(role)
        if model is not None and role not in self.made:
            self.made.setdefault(role, await self._make(role, model))
        return self.made.get(role)

    async def _make(self, role: Role, model: Model) -> Route:
        grant = self._grant
        if grant.only_replays:
            recording = ReplayUpstream(call for call in grant.replay or () if call.role == role)
            return Route(model, recording, Pricing(lambda tokens: 0.0), Scrubber(()))
        pricing = Pricing(await asyncio.to_thread(find_tariff, model, grant.credentials))
        if model.is_mock:
            return Route(model, MockUpstream(model.name, grant.solution), pricing, Scrubber(()))
        try:
            provider = (TokenServer if model.tokens else ProviderUpstream)(
                self._client(), model, grant.credentials
            )
        except BadInput as error:
            grant.meter.key_refused(model, str(error))
            raise Fault(Outcome.PROVIDER_ERROR, str(error)) from error
        keys = [key for key in provider.secrets if len(key) >= _SHORTEST_KEY]
        return Route(model, provider, pricing, Scrubber(keys))


def side_route(request: Request, route: Route) -> Route:
    """The route for a model list or a token count, which the provider is seldom asked for."""
    upstream = route.upstream
    counts = request.endpoint is Endpoint.COUNT and isinstance(upstream, ProviderUpstream)
    if counts and upstream.dialect(request) is request.dialect:
        return route
    return replace(route, upstream=_SideAnswers(route.model.name))


class _SideAnswers:
    def __init__(self, model: str) -> None:
        self._model = model

    def dialect(self, request: Request) -> Dialect:
        return request.dialect

    @asynccontextmanager
    async def send(self, outgoing: Outgoing) -> AsyncIterator[Answer]:
        request = outgoing.request
        if request.endpoint is Endpoint.MODELS:
            yield json_answer(request.dialect.models_reply(request.path, self._model))
        else:
            yield json_answer(request.dialect.count_reply(estimated_tokens(len(request.raw))))
