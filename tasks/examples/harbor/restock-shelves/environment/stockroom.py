"""The side service. It keeps every order in a file that only the verifier is given."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ITEMS = [
    {"sku": "bolt-m6", "stock": 140, "minimum": 100},
    {"sku": "hinge", "stock": 3, "minimum": 20},
    {"sku": "rope-8mm", "stock": 12, "minimum": 12},
    {"sku": "shackle", "stock": 0, "minimum": 6},
]
RECORD = Path("/data/orders.json")
orders = []


class Stockroom(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/items":
            self.reply(200, ITEMS)
        else:
            self.reply(404, {"error": "no such path"})

    def do_POST(self):
        if self.path != "/orders":
            return self.reply(404, {"error": "no such path"})
        try:
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            sku, quantity = order["sku"], order["quantity"]
        except (KeyError, TypeError, ValueError):
            return self.reply(400, {"error": "send JSON with sku and quantity"})
        if sku not in [item["sku"] for item in ITEMS] or type(quantity) is not int or quantity < 1:
            return self.reply(400, {"error": "give a known sku and a whole quantity above 0"})
        orders.append({"sku": sku, "quantity": quantity})
        RECORD.write_text(json.dumps(orders))
        return self.reply(201, orders[-1])

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


RECORD.parent.mkdir(exist_ok=True)
RECORD.write_text("[]")
HTTPServer(("", 8000), Stockroom).serve_forever()
