"""Real services for the tests. One that is missing fails the test that needs it."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest
from hypothesis import settings

from tests.waiting import free_port, port_is_open, wait_until

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

_INHERITED = ("SWEEPYARD_", "AWS_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has its own home and archive, and none of the developer's settings or keys."""
    for name in list(os.environ):
        if name.startswith(_INHERITED):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SWEEPYARD_HOME", str(home))
    monkeypatch.setenv("SWEEPYARD_CONFIG", str(home / "config.toml"))
    (home / "config.toml").touch()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return home


@contextmanager
def _server(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: port_is_open(port))
            yield
        finally:
            process.kill()


@pytest.fixture
def redis_url():
    port = free_port()
    with _server(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port):
        yield f"redis://127.0.0.1:{port}/0"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The variables that lead boto3 to a running MinIO."""
    port, user, password = free_port(), "sweepyard-tests", uuid.uuid4().hex
    env = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    folder = tmp_path_factory.mktemp("minio")
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
    with _server(command, port, env=os.environ | env):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_DEFAULT_REGION": "us-east-1",
        }


@pytest.fixture
def s3_archive(s3_server, home, monkeypatch):
    """Points the settings at a new bucket, and returns its address."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{uuid.uuid4().hex}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    monkeypatch.setenv("SWEEPYARD_ARCHIVE", f"s3://{bucket}/archive")
    return f"s3://{bucket}/archive"


class Command:
    """The installed `sweepyard`, run as a user runs it."""

    path = Path(sys.executable).with_name("sweepyard")

    def __call__(self, *args, exits=0, **options):
        done = subprocess.run(self._line(args), capture_output=True, text=True, **options)
        assert done.returncode == exits, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args, **options):
        return subprocess.Popen(self._line(args), text=True, **options)

    def _line(self, args):
        return [self.path, *map(str, args)]


@pytest.fixture
def sweepyard():
    return Command()
