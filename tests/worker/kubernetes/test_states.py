from datetime import UTC, datetime

import pytest

from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.kubernetes import states
from sweepyard.worker.kubernetes.cleaner import may_be_alive

MADE = "2026-01-01T00:00:00Z"


def pod(state=None, **status):
    statuses = [{"name": "sidecar", "state": state}] if state else []
    metadata = {"name": "it", "creationTimestamp": MADE}
    return {"metadata": metadata, "status": {"containerStatuses": statuses, **status}}


def pulling(message):
    return pod({"waiting": {"reason": "ErrImagePull", "message": message}})


@pytest.mark.parametrize(
    "message", ["pull QPS exceeded", "429 Too Many Requests - toomanyrequests"]
)
def test_a_pull_that_is_put_off_is_waited_for(message):
    states.require_startable(pulling(message), "sidecar")
    assert states.delay_of(pulling(message)) == "a registry"


@pytest.mark.parametrize(
    ("message", "outcome", "again"),
    [
        ("pull access denied", "setup_error", False),
        ("dial tcp: i/o timeout", "setup_error", True),
        ("no space left on device", "infra_error", True),
    ],
)
def test_a_failed_pull_is_tried_again_only_if_that_may_help(message, outcome, again):
    with pytest.raises(Fault, match=message) as failure:
        states.require_startable(pulling(message), "sidecar")
    fault = failure.value
    assert (fault.outcome, fault.outcome.tried_again(transient=fault.transient)) == (outcome, again)


def test_a_pod_that_its_node_evicted_is_lost_with_the_reason():
    with pytest.raises(SandboxLost, match="low on resource"):
        states.require_startable(pod(phase="Failed", message="The node was low on resource"), "x")


@pytest.mark.parametrize(
    ("reason", "status", "killed"),
    [("OOMKilled", 137, True), ("OOMKilled", 0, False), ("Error", 137, False)],
)
def test_only_inits_own_death_by_memory_counts(reason, status, killed):
    assert (
        states.killed_for_memory({"terminated": {"reason": reason, "exitCode": status}}) is killed
    )


@pytest.mark.parametrize(
    ("hard", "used", "spec", "tight"),
    [
        ({"pods": "5"}, {"pods": "3"}, {}, False),
        ({"count/pods": "5"}, {"count/pods": "4"}, {}, True),
        ({"cpu": "1"}, {"cpu": "480m"}, {}, False),
        ({"requests.cpu": "1"}, {"requests.cpu": "481m"}, {}, True),
        ({"limits.memory": "8Gi"}, {}, {}, True),
        ({"limits.memory": "8Gi"}, {}, {"scopes": ["BestEffort"]}, False),
        ({"secrets": "0"}, {}, {}, False),
    ],
)
def test_a_quota_is_tight_without_room_for_two_pods(hard, used, spec, tight):
    resources = [
        {"requests": {"cpu": "10m"}, "limits": {"memory": "256Mi"}},
        {"requests": {"cpu": "250m"}, "limits": {"memory": "4096Mi"}},
    ]
    wanted = {"spec": {"containers": [{"resources": each} for each in resources]}}
    quota = {"metadata": {"name": "q"}, "spec": spec, "status": {"hard": hard, "used": used}}
    assert states.tight_quota([quota], wanted, copies=2) == ("q" if tight else None)


ENDED, RUNNING = pod({"terminated": {"finishedAt": MADE}}), pod({"running": {}})


@pytest.mark.parametrize(
    ("owned", "seconds_later", "alive"),
    [
        ([ENDED], 5, True),
        ([ENDED, pod()], 30, False),
        ([ENDED, RUNNING], 10**6, True),
        ([pod()], 3600, True),
        ([pod()], 10**6, False),
    ],
)
def test_a_worker_that_no_fleet_knows_is_judged_by_its_pods(owned, seconds_later, alive):
    now = datetime(2026, 1, 1, tzinfo=UTC).timestamp() + seconds_later
    assert may_be_alive(owned, now) is alive
