"""The fleet of deploy/kubernetes, used from the command line."""

import pytest
import tomli_w

from tests.cluster.deployment import client_variables, sandbox_pods
from tests.cluster.namespaces import CLUSTER_SETTINGS
from tests.cluster.node import apply, kubectl, resource
from tests.task_files import write_files
from tests.waiting import wait_until


@pytest.fixture
def fleet(monkeypatch):
    for name, value in client_variables().items():
        monkeypatch.setenv(name, value)


def test_the_deployed_worker_solves_tasks(fleet, sweepyard):
    results = sweepyard.json("run", "-a", "oracle", "-p", "starter", "-l", "2")
    assert [each["reward"] for each in results] == [1, 1]


@pytest.fixture
def on_a_laptop(home):
    config = {"sandbox": {"backend": "kubernetes", "kubernetes": CLUSTER_SETTINGS}}
    (home / "config.toml").write_text(tomli_w.dumps(config))


def trial_pods(phase):
    waiting = (pod for pod in sandbox_pods() if "-wait-" in pod["metadata"]["name"])
    return [pod for pod in waiting if pod["status"]["phase"] == phase]


def test_status_shows_a_quota_and_no_pod_outlives_its_worker(fleet, on_a_laptop, sweepyard, home):
    files = {"instruction.md": "Wait.", "solution/solve.sh": "sleep 600", "tests/test.sh": "true"}
    write_files(home / "wait", files | {"task.toml": 'environment.docker_image = "sweepyard-base"'})
    apply(resource("ResourceQuota", "none", spec={"hard": {"pods": 0}}))
    sweepyard("run", "--name", "waits", "--detach", "-a", "oracle", "-p", home / "wait")
    wait_until(lambda: "1 pod waiting for the quota none" in sweepyard("status").stdout)
    kubectl("delete", "resourcequota", "none")
    wait_until(lambda: trial_pods("Running"))

    kubectl("scale", "deployment/worker", "--replicas", "0")
    kubectl("delete", "pods", "--selector", "app=worker", "--force")
    wait_until(lambda: not sandbox_pods(), timeout=60)

    with sweepyard.start("worker") as outside:
        wait_until(lambda: "agent" in sweepyard("status").stdout and trial_pods("Running"))
        outside.kill()
    wait_until(lambda: trial_pods("Succeeded"))
    sweepyard("gc")
    assert sandbox_pods() == []
    sweepyard("cancel", "waits")
    kubectl("scale", "deployment/worker", "--replicas", "1")


def test_a_laptop_can_use_the_cluster_with_no_fleet(on_a_laptop, sweepyard):
    assert "network policies hold" in sweepyard("doctor").stdout
    (result,) = sweepyard.json("run", "-a", "oracle", "-p", "starter", "-l", "1")
    assert result["reward"] == 1
