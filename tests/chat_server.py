"""A model provider on loopback that gives scripted replies, for blocking tests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sweepyard.worker.proxy.blame.controls import TOOL_NAME


@contextmanager
def chat_server(*messages, answer=None):
    """Yields its address, and the requests that it has had. Past the last message it fails.

    `answer` takes the place of the messages: it is given each request, and returns the reply.
    """
    replies, requests = iter(messages), []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            if TOOL_NAME.encode() in raw:  # The check that a worker makes before its first trial.
                message = {"content": "OK"}
            else:
                requests.append(request := json.loads(raw))
                message = answer(request) if answer else next(replies, None)
            choice = {"message": {"role": "assistant", **(message or {})}, "finish_reason": "stop"}
            usage = (
                {"usage": {"prompt_tokens": len(raw) // 4, "completion_tokens": 9}}
                if answer
                else {}
            )
            self.send_response(200 if message else 400)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]} | usage).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
