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


def test_status_shows_a_quota_and_no_pod_outlives_its_worker(fleet, sweepyard, tmp_path):
    files = {"instruction.md": "Wait.", "solution/solve.sh": "sleep 600", "tests/test.sh": "true"}
    write_files(
        tmp_path / "wait", files | {"task.toml": '[environment]\ndocker_image = "sweepyard-base"'}
    )
    apply(resource("ResourceQuota", "none", spec={"hard": {"pods": 0}}))
    sweepyard("run", "--name", "waits", "--detach", "-a", "oracle", "-p", tmp_path / "wait")
    wait_until(lambda: "1 pod waiting for the quota none" in sweepyard("status").stdout)
    kubectl("delete", "resourcequota", "none")
    wait_until(lambda: [pod for pod in sandbox_pods() if pod["status"]["phase"] == "Running"])
    kubectl("scale", "deployment/worker", "--replicas", "0")
    kubectl("delete", "pods", "--selector", "app=worker", "--force")
    wait_until(lambda: not sandbox_pods(), timeout=60)
    sweepyard("cancel", "waits")
    kubectl("scale", "deployment/worker", "--replicas", "1")


def test_a_laptop_can_use_the_cluster_with_no_fleet(home, sweepyard):
    config = {"sandbox": {"backend": "kubernetes", "kubernetes": CLUSTER_SETTINGS}}
    (home / "config.toml").write_text(tomli_w.dumps(config))
    assert "network policies hold" in sweepyard("doctor").stdout
    (result,) = sweepyard.json("run", "-a", "oracle", "-p", "starter", "-l", "1")
    assert result["reward"] == 1
