"""A real `sweepyard serve`, and clients for it."""

import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urljoin

from tests.conftest import Command

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def chromium():
    """How Playwright is to launch the machine's own browser."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium must be on PATH."
    return {"executable_path": path, "args": _OFFLINE}


class Server(NamedTuple):
    url: str
    """As the command printed it."""

    def get(self, path, status=200, **headers):
        request = urllib.request.Request(urljoin(self.url, path), headers=headers)
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            text = reply.read().decode()
        assert reply.status == status, text
        return text

    def json(self, path, status=200):
        return json.loads(self.get(path, status))


def environment(home, **variables):
    (home / "config.toml").touch()
    others = {name: value for name, value in os.environ.items() if "SWEEPYARD_" not in name}
    ours = {"SWEEPYARD_HOME": str(home), "SWEEPYARD_CONFIG": str(home / "config.toml")}
    return others | ours | variables


@contextmanager
def serving(home, *flags, **variables):
    options = {"stdout": subprocess.PIPE, "env": environment(home, **variables)}
    with Command().start("serve", "--port", 0, *flags, **options) as process:
        try:
            yield Server(process.stdout.readline().split()[-1])
        finally:
            process.kill()
