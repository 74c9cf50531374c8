"""A stand-in for a provider of OpenAI chat, in a process of its own."""

import asyncio
import json
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from tests.waiting import free_port, port_is_open, wait_until

HEAD = {"id": "chatcmpl-1", "created": 1, "model": "bench"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@contextmanager
def model_server(words: int = 5, pause: float = 0) -> Iterator[str]:
    """Gives its address, less `/v1`. It pauses after each streamed word."""
    port = free_port()
    process = multiprocessing.Process(target=_serve, args=(port, words, pause))
    process.start()
    try:
        wait_until(lambda: port_is_open(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.join()


def _chunk(delta: dict, finish_reason: str | None = None, **more: object) -> bytes:
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    event = {**HEAD, "object": "chat.completion.chunk", "choices": choices, **more}
    return f"data: {json.dumps(event)}\n\n".encode()


def _serve(port: int, words: int, pause: float) -> None:
    message = {"role": "assistant", "content": "word " * words}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    whole = json.dumps({**HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE})
    word = _chunk({"content": "word "})
    end = _chunk({}, "stop") + _chunk({}, choices=[], usage=USAGE) + b"data: [DONE]\n\n"

    async def answer(request: web.Request) -> web.StreamResponse:
        if not json.loads(await request.read()).get("stream"):
            return web.json_response(text=whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(words):
            await response.write(word)
            await asyncio.sleep(pause)
        await response.write_eof(end)
        return response

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None, backlog=1024)
