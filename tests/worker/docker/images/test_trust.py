"""A worker with a certificate authority of its own, and a server that only it vouches for."""

import subprocess

import pytest

from sweepyard.orchestrator.spec.task import ImageSource
from sweepyard.worker.backend import ImageRequest
from tests.task_files import write_files
from tests.waiting import wait_until
from tests.worker.trials import open_bench, scoring

SERVE = """
import http.server, os, ssl
open("/both.pem", "w").write(os.environ["PEM"])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/both.pem")
server = http.server.ThreadingHTTPServer(("", 443), http.server.SimpleHTTPRequestHandler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
print("Serving", flush=True)
server.serve_forever()
"""
# pip's own copy of requests ignores the system's roots, and so does Node when it is told to.
FETCH = (
    'curl -fsSo /dev/null $URL && node --use-bundled-ca -e "https.get(process.env.URL)'
    ".on('response', () => process.exit())\" && python3 -c \"from pip._vendor import requests;"
    " requests.get('$URL')\""
)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its address. The worker's file holds the private key too, as some people's do."""
    container = output("docker", "run", "--detach", "--rm", "sweepyard-base", "sleep", "600")
    where = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    address, both = output("docker", "inspect", "--format", where, container), tmp_path / "ca.pem"
    both.write_text(
        output(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
            *("-addext", f"subjectAltName=IP:{address}", "-keyout", "-"),
        )
    )
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(both))
    run = ("docker", "exec", f"--env=PEM={both.read_text()}", container, "python3", "-c", SERVE)
    with subprocess.Popen(run, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as serving:
        wait_until(serving.stdout.readline)
        yield address
        output("docker", "rm", "--force", container)


async def test_builds_agents_tests_and_services_trust_what_the_worker_trusts(server, tmp_path):
    dockerfile = f"""
        FROM sweepyard-base AS first
        ARG URL=https://{server}/
        USER nobody
        RUN {FETCH}
        ADD $URL /listing
        FROM sweepyard-base
        COPY --from=first /listing /
        RUN update-ca-certificates --fresh
        ENV URL=https://{server}/
    """
    compose = f"""
        services:
          side:
            image: sweepyard-base
            read_only: true
            user: nobody
            command: sleep 600
            healthcheck: {{test: "curl -fsS https://{server}/", interval: 1s}}
    """
    no_key = "! grep -rq 'PRIVATE KEY' /etc/ssl/certs/*.crt /usr/local/share/ca-certificates"
    files = {"environment/Dockerfile": dockerfile, "environment/docker-compose.yaml": compose}
    async with open_bench(tmp_path) as bench:
        test = scoring(f"[ -e fetched ] && {FETCH} && {no_key}")
        task = bench.task(test, f"{FETCH} && touch fetched", files=files)
        ran = await bench.run(task, allow_hosts=(server,))
        base = await bench.backend.base_image()
    assert ran.score == ("completed", 1), ran.attempt.error
    assert ran.attempt.provenance.service_images == {"side": base.id}


def bundle_that_trusts(server, image, path, scratch):
    container = output("docker", "create", image.local_id, "true")
    output("docker", "cp", f"{container}:{path}", scratch / "bundle")
    output("docker", "rm", container)
    output("curl", "-fsS", "--cacert", scratch / "bundle", f"https://{server}/")
    return (scratch / "bundle").read_text()


async def test_an_image_with_no_shell_and_no_roots_gets_them(server, tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/Dockerfile").write_text("FROM scratch\nCOPY Dockerfile /\nENV PIP_CERT=/own")
    async with open_bench(tmp_path) as bench:
        image = await bench.backend.image(ImageRequest(ImageSource(context="bare"), tmp_path))
    bundle = bundle_that_trusts(server, image, image.env["SSL_CERT_FILE"], tmp_path)
    assert bundle.count("BEGIN CERTIFICATE") > 100
    assert image.env["PIP_CERT"] == "/own"


async def test_a_store_laid_out_as_red_hats_keeps_its_links_and_its_own_roots(server, tmp_path):
    real, link = "/etc/pki/ca-trust/extracted/roots.pem", "/etc/pki/tls/certs/ca-bundle.crt"
    dockerfile = f"""
        FROM sweepyard-base AS made
        RUN install -D /dev/null /r{real} && echo its own > /r{real} \\
         && mkdir -p /r/etc/pki/tls/certs && ln -s {real} /r{link}
        FROM scratch
        COPY --from=made /r /
    """
    write_files(tmp_path / "image", {"Dockerfile": dockerfile})
    async with open_bench(tmp_path) as bench:
        image = await bench.backend.image(ImageRequest(ImageSource(context="image"), tmp_path))
    bundle = bundle_that_trusts(server, image, real, tmp_path)
    assert bundle.startswith("its own")
    assert image.env["PIP_CERT"] == link
