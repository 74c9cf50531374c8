"""A stand-in for the servers that give token ids, each in its own way.

A token is a byte. Its log-probability is a hash of all the tokens before it, so a test can tell
whether an exported token stands after exactly what the model had read.
"""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KINDS = ("vllm", "sglang", "llama.cpp")


def logprobs_of(before, sampled):
    state = zlib.crc32(bytes(before))
    return [-(state := zlib.crc32(bytes([token]), state)) / 2**32 for token in sampled]


def sampled_in(sequence):
    """The text under the mask of an exported line, whose log-probabilities must recompute."""
    ids, mask = sequence["completion_ids"], sequence["loss_mask"]
    expected = logprobs_of(sequence["prompt_ids"], ids)
    assert sequence["logprobs"] == [each * kept for each, kept in zip(expected, mask, strict=True)]
    return bytes(token for token, kept in zip(ids, mask, strict=True) if kept).decode()


def said(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    calls = (each["function"] for each in message.get("tool_calls") or ())
    return text + "".join(f"[{c['name']} {json.loads(c['arguments'])}]" for c in calls) + "<end>"


def template(request):
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    turns = "".join(f"<{each['role']}>{said(each)}" for each in request["messages"])
    return f"{tools}{turns}<assistant>"


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


class TokenServer(ThreadingHTTPServer):
    def __init__(self, kind):
        """Any other kind than those of KINDS gives log-probabilities, and no ids."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind, self.url, self.requests = kind, f"http://127.0.0.1:{self.server_port}/v1", []
        self.model = lambda request: {"content": "Done. 完成"}
        self.template = template
        self.spoil = lambda reply: None

    def answer(self, path, request):
        if self.kind == "llama.cpp" and path == "/apply-template":
            return {"prompt": self.template(request)}
        if self.kind == "llama.cpp" and path == "/tokenize":
            assert (request["add_special"], request["parse_special"]) == (True, True)
            return {"tokens": list(request["content"].encode())}
        if path != "/v1/chat/completions" or request.get("stream"):
            return None
        self.requests.append(request)
        message = {"role": "assistant", **self.model(request)}
        prompt, sampled = list(self.template(request).encode()), list(said(message).encode())
        reason = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "message": message, "finish_reason": reason}
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(sampled)}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
        reply |= {"choices": [choice], "usage": usage}
        entries = [{"token": "?", "logprob": each} for each in logprobs_of(prompt, sampled)]
        if request.get("logprobs"):
            choice["logprobs"] = {"content": entries}
        if self.kind == "llama.cpp":
            reply["timings"] = {"predicted_n": len(sampled)}
            for entry, token in zip(entries, sampled, strict=True):
                entry["id"] = token
        elif self.kind == "vllm" and request.get("return_token_ids"):
            reply["prompt_token_ids"], choice["token_ids"] = prompt, sampled
        elif self.kind == "sglang" and request.get("return_token_ids"):
            choice |= {"prompt_token_ids": prompt, "response_token_ids": sampled}
        self.spoil(reply)
        return reply

    def handle_error(self, *_):
        """A cancelled trial hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.answer(self.path, request)
        self.send_response(200 if reply else 400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply or {"error": {"message": "Not supported."}}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def token_server(kind="vllm"):
    with TokenServer(kind) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
