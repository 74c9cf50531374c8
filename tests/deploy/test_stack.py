import os
import shutil
import subprocess
import urllib.request
import uuid

import pytest
from dotenv import dotenv_values

from tests.deploy.checkout import ROOT
from tests.waiting import free_port, wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns(".git", ".venv", ".tools", ".*_cache", "*.env")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignored)


def test_the_compose_stack_runs_a_sweep_on_workers_in_containers(sweepyard, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", f"sweepyard-test-{uuid.uuid4().hex[:8]}")
    monkeypatch.setenv("SLOTS", "1")
    for name in ("REDIS_PORT", "S3_PORT", "DASHBOARD_PORT"):
        monkeypatch.setenv(name, str(free_port()))
    compose = ["docker", "compose", "--file", "deploy/compose.yaml"]
    try:
        subprocess.run(["make", "stack"], check=True)
        subprocess.run([*compose, "up", "--detach", "--scale", "worker=2"], check=True)
        for name, value in dotenv_values("deploy/client.env").items():
            monkeypatch.setenv(name, value)
        wait_until(lambda: len(sweepyard.json("status")["workers"]) == 2)

        flags = ["-a", "baseline", "-m", "mock/solver", "-p", "starter", "--name", "stacked"]
        results = sweepyard.json("run", *flags)
        assert {each["reward"] for each in results} == {1}
        assert len({each["provenance"]["worker"] for each in results}) == 2

        token = dotenv_values("deploy/.env")["DASHBOARD_TOKEN"]
        address = f"http://127.0.0.1:{os.environ['DASHBOARD_PORT']}/metrics"
        request = urllib.request.Request(address, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request) as reply:
            assert b'sweepyard_trials{state="scored",sweep="stacked"} 8' in reply.read()
    finally:
        subprocess.run([*compose, "down", "--volumes", "--rmi", "local"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_outside_the_checkout(sweepyard, checkout, tmp_path, monkeypatch, source):
    def run(*command):
        subprocess.run(command, cwd=checkout, check=True)

    if source == "wheel":
        run("uv", "build", "--quiet", "--wheel")
        package = next(checkout.glob("dist/*.whl"))
    else:
        run("git", "init", "--quiet")
        run("git", "add", ".")
        run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "All")
        package = f"git+file://{checkout}"
    run("uv", "venv", "--quiet", tmp_path / "venv")
    run("uv", "pip", "install", "--quiet", "--python", tmp_path / "venv", package)
    shutil.rmtree(checkout)
    monkeypatch.chdir(tmp_path)
    sweepyard.path = tmp_path / "venv/bin/sweepyard"

    results = sweepyard.json("run", "-a", "mini-swe-agent", "-m", "mock/solver", "-p", "starter")
    assert [each["reward"] for each in results] == [1] * 8
