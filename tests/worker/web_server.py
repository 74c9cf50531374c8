"""A stand-in for the world outside a sandbox."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler as Files
from http.server import ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from tests.cluster.namespaces import OUTSIDE, cluster_folder
from tests.waiting import wait_until


def docker(*args):
    return subprocess.run(["docker", *args], capture_output=True, text=True).stdout.strip()


def web_server():
    """Yields the address of a server of /big on ports 8000 and 8001. It is a private one."""
    return _on_the_node() if cluster_folder() else _in_a_container()


@contextmanager
def _on_the_node():
    address = OUTSIDE[int(os.getenv("PYTEST_XDIST_WORKER", "0").removeprefix("gw"))]
    with TemporaryDirectory() as folder, ExitStack() as servers:
        Path(folder, "big").write_bytes(bytes(40 << 20))
        for port in (8000, 8001):
            server = ThreadingHTTPServer((address, port), partial(Files, directory=folder))
            Thread(target=servers.enter_context(server).serve_forever).start()
            servers.callback(server.shutdown)
        yield address


@contextmanager
def _in_a_container():
    serve = "truncate -s 40M big; for p in 8000 8001; do python3 -um http.server $p & done; wait"
    container = docker("run", "--detach", "--rm", "sweepyard-base", "sh", "-c", serve)
    address = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    try:
        wait_until(lambda: docker("logs", container).count("Serving") == 2)
        yield docker("inspect", "--format", address, container)
    finally:
        docker("rm", "--force", container)
