"""Serves the depot's API on loopback, which the agent shares."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

PAGES = json.loads(Path(__file__).with_name("ground_truth.json").read_text())["pages"]
PATHS = ["/parcels", *(f"/parcels?page={number}" for number in range(2, len(PAGES) + 1)), None]


class Depot(BaseHTTPRequestHandler):
    busy_once: ClassVar = {"/parcels?page=2"}

    def do_GET(self):
        if self.path in self.busy_once:
            self.busy_once.discard(self.path)
            self._answer(503, {"error": "busy, try again"})
        elif self.path in PATHS:
            page = PATHS.index(self.path)
            parcels = [{"grams": grams} for grams in PAGES[page]]
            self._answer(200, {"parcels": parcels, "next": PATHS[page + 1]})
        else:
            self._answer(404, {"error": "no such page"})

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def prepare_runtime(context):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Depot)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {"DEPOT_URL": f"http://127.0.0.1:{server.server_port}", "server": server}


def cleanup_runtime(context, state):
    state["server"].shutdown()
