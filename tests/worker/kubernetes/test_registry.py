"""Against a registry on loopback that asks for tokens, as the public ones do."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import zstandard

from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.worker.images.context import add_file
from sweepyard.worker.kubernetes.bundles import RegistryBundles
from sweepyard.worker.kubernetes.registry import Registries, RegistryError, Repository

LOGIN = base64.b64encode(b"me:secret").decode()


class Registry(BaseHTTPRequestHandler):
    def answer(self):
        url, stored = urlsplit(self.path), self.server.stored
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query, given = parse_qs(url.query), self.headers.get("Authorization")
        repository, kind, name = [*url.path.removeprefix("/v2/").split("/"), "", ""][:3]
        if url.path == "/token":
            token = json.dumps({"token": query["scope"][0]}).encode()
            return self.reply(200, token) if given == f"Basic {LOGIN}" else self.reply(401)
        if not (given or "").startswith(f"Bearer repository:{repository}:pull"):
            challenge = f'Bearer realm="http://{self.headers["Host"]}/token",service="a,b"'
            return self.reply(401, b"", {"WWW-Authenticate": challenge})
        if self.command == "POST":
            return self.reply(202, b"", {"Location": "1?state=x"})
        if self.command == "PUT":
            digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
            assert given.endswith("push")
            assert kind == "manifests" or query == {"state": ["x"], "digest": [digest]}
            stored[repository, name] = stored[repository, digest] = body
            return self.reply(201)
        content = stored.get((repository, name))
        return self.reply(404) if content is None else self.reply(200, content)

    do_GET = do_HEAD = do_POST = do_PUT = answer  # noqa: N815

    def reply(self, status, content=b"", headers=None):
        self.send_response(status)
        for each in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(*each)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.stored, server.host = {}, f"127.0.0.1:{server.server_port}"
        (tmp_path / "config.json").write_text(json.dumps({"auths": {server.host: {"auth": LOGIN}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def registries(server):
    return Registries(f"http://{server.host}/ours")


def packed(files):
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        (folder := tarfile.TarInfo("harness")).type = tarfile.DIRTYPE
        tar.addfile(folder)
        for name, content in files.items():
            add_file(tar, name, content)
    return io.BytesIO(zstandard.compress(plain.getvalue()))


@pytest.mark.parametrize(
    ("reference", "repository"),
    [
        ("python:3.12", "docker.io/library/python"),
        ("index.docker.io/team/task@sha256:1a", "docker.io/team/task"),
        ("localhost/task", "localhost/task"),
        ("box:5000/a/b:1@sha256:1a", "box:5000/a/b"),
    ],
)
def test_a_reference_names_the_repository_that_docker_would_ask(reference, repository):
    assert str(Repository.of(reference)) == repository


def test_the_variant_for_the_nodes_is_chosen(server, registries):
    variants = []
    for architecture in ("arm64", "amd64"):
        about = {"os": "linux", "architecture": architecture}
        reference = registries.put(architecture, about, []).image.reference
        variants.append({"digest": reference.partition("@")[2], "platform": about})
    server.stored["ours", "both"] = json.dumps({"manifests": variants}).encode()
    image = registries.image(f"{server.host}/ours:both", "linux/amd64").image
    assert (image.platform, image.reference) == ("linux/amd64", reference)


def test_an_image_that_is_not_what_its_digest_says_is_refused(server, registries):
    reference = registries.put("it", {}, []).image.reference
    server.stored["ours", reference.partition("@")[2]] += b" "
    with pytest.raises(RegistryError, match="something else"):
        registries.image(reference, "")


def test_a_missing_login_is_not_taken_for_a_missing_image(registries, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(RegistryError, match="Unauthorized"):
        registries.find("it", "")


async def test_a_bundle_passes_from_the_archive_to_other_workers_and_back(registries):
    files = {"harness/digest": b"a" * 64, f"harness/{'é' * 120}": b"long"}
    first, second = RegistryBundles(registries), RegistryBundles(registries)
    assert await second.find("key") is None
    added = await first.add("key", lambda volume: first.unpack(volume, packed(files)))
    assert (await second.find("key"), added.digest) == (added, f"sha256:{'a' * 64}")
    await second.pack(added.volume, again := io.BytesIO())
    plain = zstandard.ZstdDecompressor().stream_reader(again.getvalue())
    with tarfile.open(fileobj=plain, mode="r|") as tar:
        assert {x.name: tar.extractfile(x).read() for x in tar if x.isfile()} == files


@pytest.mark.parametrize(
    ("file", "error"),
    [
        (io.BytesIO(b"not a bundle"), ValueError),
        (packed({"harness/digest": b"a" * 64, "harness/../usr/bin/nft": b""}), ValueError),
        (packed({"harness/digest": b"a" * 64, "harnesses/x": b""}), ValueError),
        (packed({"harness/digest": b""}), Fault),
    ],
)
async def test_a_damaged_bundle_is_not_kept(registries, file, error):
    bundles = RegistryBundles(registries)
    with pytest.raises(error):
        await bundles.add("key", lambda volume: bundles.unpack(volume, file))
    assert await bundles.find("key") is None
