"""`make cluster`. Any arguments are pytest's, and replace the tests that it chooses."""

import subprocess
import sys

from tests.cluster.deployment import on_a_cluster
from tests.cluster.namespaces import OUTSIDE

# These ask the engine itself. The tests in this folder ask the cluster the same.
_ON_DOCKER_ALONE = (
    "test_limits_are_enforced_and_recorded",
    "test_interrupted_attempt_keeps_its_log_and_leaves_only_the_slot",
    "test_lost_slot_or_sandbox_is_not_the_agents_doing",
    "test_a_service_that_dies_is_no_fault_of_the_agents_and_leaves_nothing",
    "test_a_services_mounts_and_limits_reach_its_sandbox",
    "test_a_service_that_the_engine_loses_costs_the_agent_nothing",
    "test_an_engine_that_keeps_containers_apart_is_named",
)
_CONTRACT = ("tests/worker", "-m", "contract", "-k", f"not ({' or '.join(_ON_DOCKER_ALONE)})")
_AT_ONCE = ("-n", str(len(OUTSIDE)))  # They mostly wait for pods.
_RUNS = (
    (*_CONTRACT, *_AT_ONCE),
    ("tests/cluster/test_building.py", "tests/cluster/test_pods.py", *_AT_ONCE),
    # These change the whole cluster.
    ("tests/cluster/test_deployment.py", "tests/cluster/test_faults.py"),
)


def main():
    runs = [sys.argv[1:]] if sys.argv[1:] else _RUNS
    return max([subprocess.call([sys.executable, "-m", "pytest", *each]) for each in runs])


on_a_cluster("tests.cluster", main)
