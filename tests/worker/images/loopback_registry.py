"""A registry on loopback, which can ask for a login and impose a rate limit."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MEDIA = "application/vnd.docker."
_MANIFEST = f"{_MEDIA}distribution.manifest.v2+json"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry(ThreadingHTTPServer):
    def __init__(self, architecture):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.image = f"{self.address}/box:1"
        self.architecture = architecture
        self.objects, self.layers = {}, set()
        self.login = None
        self.refusals_left = self.downloads = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def push(self):
        """Points the tag at a new image, and returns its reference by digest."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            tar.addfile(tarfile.TarInfo(uuid.uuid4().hex))
        rootfs = {"type": "layers", "diff_ids": [_digest(packed.getvalue())]}
        config = {"architecture": self.architecture, "os": "linux", "config": {}, "rootfs": rootfs}
        layer = self._add("image.rootfs.diff.tar.gzip", gzip.compress(packed.getvalue()))
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._add("container.image.v1+json", json.dumps(config).encode()),
            "layers": [layer],
        }
        self.layers.add(layer["digest"])
        self.objects["1"] = json.dumps(manifest).encode()
        return f"{self.address}/box@{self._add('', self.objects['1'])['digest']}"

    def require_login(self):
        """Returns what `docker login` would write to its config."""
        self.login = base64.b64encode(b"worker:hunter2").decode()
        return {"auths": {self.address: {"auth": self.login}}}

    def _add(self, kind, data):
        self.objects[_digest(data)] = data
        return {"mediaType": _MEDIA + kind, "size": len(data), "digest": _digest(data)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, name = self.server, self.path.rpartition("/")[2]
        if registry.login and self.headers["Authorization"] != f"Basic {registry.login}":
            self._refuse(401, "UNAUTHORIZED", {"WWW-Authenticate": 'Basic realm="test"'})
        elif self.path == "/v2/":
            self._reply(200, b"{}", {})
        elif registry.refusals_left:
            registry.refusals_left -= 1
            self._refuse(429, "TOOMANYREQUESTS", {})
        elif data := registry.objects.get(name):
            registry.downloads += name in registry.layers
            self._reply(
                200, data, {"Content-Type": _MANIFEST, "Docker-Content-Digest": _digest(data)}
            )
        else:
            self._refuse(404, "MANIFEST_UNKNOWN", {})

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *args):
        pass

    def _refuse(self, status, code, headers):
        self._reply(status, json.dumps({"errors": [{"code": code}]}).encode(), headers)

    def _reply(self, status, body, headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
