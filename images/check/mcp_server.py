"""An MCP server for each transport, which leaves a file once a client has listed its tools."""

import json
import os
import queue
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {
    "name": "check",
    "description": "Does nothing.",
    "inputSchema": {"type": "object", "properties": {}},
}
EVENTS = queue.Queue()


def answer(line, transport):
    request = json.loads(line)
    if "id" not in request:
        return None
    match request["method"]:
        case "initialize":
            result = {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "check", "version": "1"},
            }
            reply = {"result": result}
        case "tools/list":
            Path(f"/workspace/listed-{transport}").touch()
            reply = {"result": {"tools": [TOOL]}}
        case "ping":
            reply = {"result": {}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        global EVENTS
        if self.path != "/sse":
            self.start(405, "text/plain")
            return
        events = EVENTS = queue.Queue()
        self.start(200, "text/event-stream")
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        with suppress(ConnectionError):
            while True:
                self.wfile.write(f"event: message\ndata: {events.get()}\n\n".encode())

    def do_HEAD(self):
        self.start(405, "text/plain")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/streamable-http":
            reply = answer(body, "streamable-http")
            self.start(200 if reply else 202, "application/json")
            self.wfile.write((reply or "").encode())
        elif self.path == "/messages":
            self.start(202, "text/plain")
            if reply := answer(body, "sse"):
                EVENTS.put(reply)
        else:
            self.start(405, "text/plain")

    def start(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()


if sys.argv[1] == "stdio":
    for line in sys.stdin:
        if reply := answer(line, "stdio"):
            print(reply, flush=True)
else:
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    if os.fork() == 0:  # The caller goes on as soon as the port is open.
        os.setsid()
        server.serve_forever()
