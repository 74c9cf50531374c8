import json
import os
import subprocess
import uuid
from contextlib import contextmanager

import pytest

from tests.deploy.checkout import ROOT
from tests.waiting import wait_until

ACEBENCH = ROOT.parent / "shared/data/acebench"
TASK = "ace-bench_normal_single_turn_single_function_5"


@contextmanager
def running(process):
    with process:
        try:
            yield
        finally:
            process.terminate()


def start_in_container(image):
    passed = [f"--env={name}" for name in os.environ if name.startswith("AWS_")]
    passed += ["--env=SWEEPYARD_REDIS_URL", "--env=SWEEPYARD_ARCHIVE"]
    socket = "--volume=/var/run/docker.sock:/var/run/docker.sock"
    # The host's network, since this test's Redis and S3 listen on loopback.
    run = ["docker", "run", "--rm", "--init", "--network=host", socket, *passed, image]
    return subprocess.Popen([*run, "worker", "-n", "1", "--name", f"boxed{uuid.uuid4().hex[:6]}"])


@pytest.mark.timeout(1200)
@pytest.mark.skipif(not ACEBENCH.exists(), reason="needs ACEBench's data beside the checkout")
@pytest.mark.parametrize("more", [1, pytest.param(20, marks=pytest.mark.heavy)])
def test_real_harnesses_score_on_two_workers_and_every_call_is_pulled(
    sweepyard, redis_url, s3_archive, worker_image, tmp_path, monkeypatch, more
):
    monkeypatch.setenv("SWEEPYARD_REDIS_URL", redis_url)
    monkeypatch.chdir(tmp_path)
    sweepyard("tasks", "import", "acebench", ACEBENCH, "-o", "ace")
    others = sorted({path.parent.name for path in tmp_path.glob("ace/**/task.toml")} - {TASK})
    picks = [f"-i{name}" for name in (TASK, *others[:: len(others) // more][:more])]
    grid = ["-a", "mini-swe-agent", "-a", "baseline", "-m", "mock/solver", "-m", "mock/idle"]

    with running(sweepyard.start("worker", "-n", 1)), running(start_in_container(worker_image)):
        wait_until(lambda: len(sweepyard.json("status")["workers"]) == 2)
        results = sweepyard.json("run", *grid, "-p", "ace", *picks, "--name", "ace")

    assert len(results) == 4 * (1 + more)
    assert {(each["model"], each["reward"]) for each in results} == {
        ("mock/solver", 1),
        ("mock/idle", 0),
    }
    assert {each["provenance"]["worker"].startswith("boxed") for each in results} == {True, False}

    monkeypatch.delenv("SWEEPYARD_REDIS_URL")
    monkeypatch.setenv("SWEEPYARD_HOME", str(tmp_path / "another-machine"))
    sweepyard("pull", "ace", "-o", "pulled")
    for result in results:
        lines = (tmp_path / "pulled" / result["trial"] / "calls.jsonl").read_text().splitlines()
        calls = list(map(json.loads, lines))
        assert len(calls) == result["usage"]["calls"] > 0
        assert all(call["request"]["messages"] and call["response"]["choices"] for call in calls)
