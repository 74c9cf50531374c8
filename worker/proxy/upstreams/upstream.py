"""What every upstream takes and gives."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

import orjson

from sweepyard.orchestrator.dialects.dialect import Dialect, Endpoint, HarnessDialect
from sweepyard.orchestrator.dialects.payload import JSON_TYPE, Json, as_objects
from sweepyard.orchestrator.spec.call import Usage
from sweepyard.worker.proxy.token_history import Sample

ABANDONED = 499
"""The status recorded for a call that was ended before its reply."""


class Request(NamedTuple):
    """A call as the harness made it."""

    dialect: HarnessDialect
    endpoint: Endpoint
    body: Json
    raw: bytes
    path: str
    stream: bool = False
    query: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}

    @property
    def offers_tools(self) -> bool:
        """Side calls, such as for a title or a summary, offer none."""
        return self.dialect.offers_tools(self.body)

    @property
    def kind(self) -> tuple[str, bool]:
        return self.dialect.api, self.offers_tools

    @property
    def has_conversation(self) -> bool:
        turns = self.body.get(self.dialect.conversation_key)
        return bool(turns and (isinstance(turns, str | dict) or as_objects(turns) == turns))


class Outgoing(NamedTuple):
    """The same call, as it goes upstream."""

    request: Request
    dialect: Dialect
    body: Json
    raw: bytes

    @property
    def translated(self) -> bool:
        return self.dialect is not self.request.dialect


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    recorded_usage: Usage | None = None
    departure: str | None = None
    sample: Sample | None = None

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


def whole_answer(status: int, headers: Mapping[str, str], body: bytes) -> Answer:
    async def chunks() -> AsyncIterator[bytes]:
        yield body

    return Answer(status, headers, chunks())


def json_answer(body: object, status: int = 200) -> Answer:
    return whole_answer(status, {"content-type": JSON_TYPE}, orjson.dumps(body))


class Upstream(Protocol):
    def dialect(self, request: Request) -> Dialect:
        """The one in which to make this call."""

    def send(self, outgoing: Outgoing) -> AbstractAsyncContextManager[Answer]:
        """Raises Failure where no answer comes, as its chunks do where one breaks off."""
