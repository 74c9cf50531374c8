"""Carries one successful answer to the caller, in the caller's dialect and as it arrives."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Protocol

import orjson

from sweepyard.orchestrator.dialects.dialect import Assembly, Decoder, Endpoint, Events, Notes
from sweepyard.orchestrator.dialects.payload import JSON_TYPE, Json, parse
from sweepyard.orchestrator.dialects.sse import Frame
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.worker.proxy.calls.translation import MALFORMED, translate_events
from sweepyard.worker.proxy.faults.empty_replies import error_finish, has_output
from sweepyard.worker.proxy.faults.failures import Cause, Failure, Reply
from sweepyard.worker.proxy.faults.provider_errors import from_error
from sweepyard.worker.proxy.upstreams.upstream import Answer, Outgoing

EVENT_STREAM = "text/event-stream"

_LAST_WORDS_SECONDS = 2
_KEEP_ALIVE_SECONDS = 5
_NO_OUTPUT = {"message": "The provider's reply holds no answer."}
_NO_STREAM = re.compile("json|html")
_KEEP_ALIVES = ("ping", "keepalive")


class Caller(Protocol):
    """The harness's end of a call. Once it is gone, writing to it does nothing."""

    @property
    def gone(self) -> bool: ...

    @property
    def streaming(self) -> bool: ...

    async def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...

    async def stream(self, data: bytes) -> None: ...

    async def end_stream(self) -> None: ...

    def cut(self) -> None:
        """Breaks the connection, so that half a reply cannot pass for a whole one."""


class Delivery:
    def __init__(self, outgoing: Outgoing, caller: Caller, keys: Scrubber, notes: Notes) -> None:
        self._request, self._provider = outgoing.request, outgoing.dialect
        self._harness = self._request.dialect
        self._caller, self._keys, self._notes = caller, keys, notes
        self._received = self._provider.assembly()
        self._whole: Json | None = None
        self._assembled: Json | None = None
        self._translated: Assembly | None = None
        self.committed = False
        """Whether the caller has had a part of the reply, so that no other can take its place."""
        self.begun = False
        """Whether the model has set to work, so that the call is paid for."""
        self.heard_at: float | None = None
        """When the model last said something."""
        self._written_at = time.monotonic()

    @property
    def finished(self) -> bool:
        return self._whole is not None or self._received.finished

    def provider_reply(self) -> Json:
        if self._whole is None and self._assembled is None:
            self._assembled = self._received.body()
        return self._whole or self._assembled or {}

    def harness_reply(self) -> Json:
        return self._translated.body() if self._translated else self.provider_reply()

    def searched(self) -> bool:
        return self._provider.searched(self.provider_reply())

    async def carry(self, answer: Answer) -> None:
        kind = answer.headers.get("content-type", "")
        streamed = "stream" in kind or (self._request.stream and not _NO_STREAM.search(kind))
        as_is = self._provider is self._harness and streamed == self._request.stream
        if streamed and as_is:
            await self._pass_stream(answer)
        elif streamed:
            await self._convert(self._events(answer))
        else:
            raw = await answer.read()
            whole = self._checked(raw)
            if (mended := self._provider.mended(whole)) is not whole:
                whole, raw = mended, orjson.dumps(mended)
            self.begun = True
            if as_is:
                self._whole = whole
                await self._reply(raw)
            else:
                await self._convert(_as_stream(self._provider.events(whole)))
                self._whole = whole

    async def _pass_stream(self, answer: Answer) -> None:
        expects, body = self._harness.expects, self._request.body
        async for frames in self._frames(answer):
            self.committed = self.committed or any(frame.event for frame in frames)
            await self._stream(b"".join([raw for raw, event in frames if expects(body, event)]))
        await self._caller.end_stream()

    async def _convert(self, events: Events) -> None:
        request, harness = self._request, self._harness
        if self._provider is not harness:
            events = translate_events(events, self._provider, harness, self._notes)
        self._translated = harness.assembly()
        try:
            async for event in events:
                self._translated.add(event)
                if request.stream and harness.expects(request.body, event):
                    self.committed = True
                    await self._stream(harness.encode(event))
        except MALFORMED as error:
            message = f"A {self._provider.api} reply cannot be given as {harness.api}: {error!r}"
            failure = Failure(Cause.MISMATCH, 502, message)
            failure.about_reply = failure.never_the_agents = True
            raise failure from error
        if request.stream:
            await self._stream(harness.stream_end)
            await self._caller.end_stream()
        else:
            await self._reply(orjson.dumps(self._translated.body()))

    async def _events(self, answer: Answer) -> Events:
        async for frames in self._frames(answer):
            for frame in frames:
                if frame.event:
                    yield frame.event

    async def _frames(self, answer: Answer) -> AsyncIterator[list[Frame]]:
        """Raises Failure in place of an error event, and where the stream ends too soon."""
        decoder, answering = self._provider.decoder(), False
        held: list[Frame] = []
        async for chunk in _with_end(answer.chunks):
            frames = decoder.feed(chunk)
            await self._raise_any_error(held, frames, answer, decoder)
            answering = answering or any(has_output(frame.event) for frame in frames)
            if not answering:
                self._assemble(frames)
                if self._received.finished:
                    raise from_error(_NO_OUTPUT)
            held += frames
            # A provider may still turn the call away after its preamble. Then another try is made.
            is_due = self.committed or (self._must_open and self._is_keep_alive_due)
            if held and (is_due or not all(self._is_preamble(f.event) for f in held)):
                yield held
                held = []
            if answering:
                self._assemble(frames)  # Only now, so that the harness has not waited for this.
            if self._is_keep_alive_due and not self._must_open:
                # The provider is alive, but nothing that it sent has reached the harness.
                opens = self._provider is not self._harness and not self._caller.streaming
                opening = self._harness.opening(self._notes) if opens else b""
                await self._stream(opening + self._harness.keep_alive)
        if not self._received.finished:
            raise Failure(Cause.OUTAGE, 502, "The provider's stream ended too soon.")

    @property
    def _is_keep_alive_due(self) -> bool:
        return self._request.stream and time.monotonic() - self._written_at > _KEEP_ALIVE_SECONDS

    @property
    def _must_open(self) -> bool:
        """Whether the provider's own first event has yet to go to a harness that takes no other."""
        return (
            self._provider is self._harness and self._harness.opens_strictly and not self.committed
        )

    def _is_preamble(self, event: Json) -> bool:
        return self._provider.is_preamble(event) or event.get("choices") == []

    async def _raise_any_error(
        self, held: list[Frame], frames: list[Frame], answer: Answer, decoder: Decoder
    ) -> None:
        for number, frame in enumerate(frames):
            error = self._provider.error(frame.event)
            if not error and (reason := error_finish(frame.event)):
                self._assemble(frames[:number])
                raise _ended_badly(reason)
            if error:
                self._assemble(frames[:number])
                # Responses tells of an error in two events, and Codex heeds only the second.
                with contextlib.suppress(Failure, TimeoutError):
                    async with asyncio.timeout(_LAST_WORDS_SECONDS):
                        async for chunk in answer.chunks:
                            frames += decoder.feed(chunk)
                failure = from_error(error)
                failure.original = Reply(200, EVENT_STREAM, b"".join(f.raw for f in held + frames))
                raise failure

    def _assemble(self, frames: list[Frame]) -> None:
        self._assembled = None
        if any(self._is_models_own(frame.event) for frame in frames):
            self.begun, self.heard_at = True, time.monotonic()
        for raw, event in frames:
            try:
                if event:
                    self._received.add(event)
                else:
                    self._received.finished |= self._provider.ends(raw)
            except MALFORMED:
                continue  # The harness may understand what we do not.

    def _is_models_own(self, event: Json) -> bool:
        return (
            bool(event) and event.get("type") not in _KEEP_ALIVES and not self._is_preamble(event)
        )

    def _checked(self, raw: bytes) -> Json:
        try:
            reply = parse(raw)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise Failure(Cause.OUTAGE, 502, f"The provider's reply is no JSON: {raw[:200]!r}")
        if error := self._provider.error(reply):
            failure = from_error(error)
            failure.original = Reply(200, JSON_TYPE, raw)
            raise failure
        if reason := error_finish(reply):
            raise _ended_badly(reason)
        if self._request.endpoint is Endpoint.TURN and not has_output(reply):
            raise from_error(_NO_OUTPUT)
        return reply

    async def _reply(self, raw: bytes) -> None:
        self.committed = True
        body = self._harness.whole(self._request.path, self._keys.scrub(raw))
        await self._caller.reply(200, {"content-type": JSON_TYPE}, body)

    async def _stream(self, data: bytes) -> None:
        if data:
            self._written_at = time.monotonic()
            await self._caller.stream(self._keys.scrub(data))


def _ended_badly(reason: str) -> Failure:
    return from_error({"message": f"The provider ended its reply with the reason {reason!r}."})


async def _with_end(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """An empty chunk tells a decoder that the stream is over."""
    async for chunk in chunks:
        yield chunk
    yield b""


async def _as_stream(events: Iterable[Json]) -> Events:
    for event in events:
        yield event
