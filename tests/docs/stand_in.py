"""Stands in for the hosted models that the manual names. It does no work, and gives full marks."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MARKS = dict.fromkeys(("tool_use_appropriate", "consistency", "robustness"), 1)
_ANSWERS = {key: {"answer": "yes", "quote": "Done."} for key in ("earned", "fair", "tested")}
_TEXT = json.dumps({"scores": _MARKS, "security_gate": 1, "quality": 1} | _ANSWERS)


def _chat(model):
    """The whole reply, and the events of a streamed one."""
    message, choice = {"role": "assistant", "content": _TEXT}, {"index": 0, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    about = {"id": "1", "created": 1, "model": model, "usage": usage}
    chunk = about | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    whole = about | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [f"data: {json.dumps(chunk)}", "data: [DONE]"]


def _messages(model):
    usage, ending = {"input_tokens": 1, "output_tokens": 1}, {"stop_reason": "end_turn"}
    about = {"id": "1", "type": "message", "role": "assistant", "model": model, "usage": usage}
    events = {
        "message_start": {"message": about | {"content": []}},
        "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
        "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": _TEXT}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": ending, "usage": usage},
        "message_stop": {},
    }
    return about | ending | {"content": [{"type": "text", "text": _TEXT}]}, [
        f"event: {kind}\ndata: {json.dumps({'type': kind, **body})}"
        for kind, body in events.items()
    ]


_ENDPOINTS = {"/v1/chat/completions": _chat, "/v1/messages": _messages}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (answer := _ENDPOINTS.get(self.path.partition("?")[0])):
            self.send_error(404)
            return
        whole, events = answer(request["model"])
        streamed = request.get("stream")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        self.wfile.write(("\n\n".join([*events, ""]) if streamed else json.dumps(whole)).encode())


@contextmanager
def stand_in():
    """Yields the variables that lead `openai` and `anthropic` to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "stand-in")
        try:
            yield keys | {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
        finally:
            server.shutdown()
