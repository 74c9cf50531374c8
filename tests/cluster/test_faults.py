"""Clusters that make a pod wait, refuse it, lose it, or cannot confine it."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.plan import Limits
from sweepyard.worker.kubernetes import manifests
from sweepyard.worker.sandbox import firewall
from tests.cluster.deployment import pods_of
from tests.cluster.node import (
    NAMESPACE,
    apply,
    await_api_server,
    kill_api_server,
    kubectl,
    resource,
)
from tests.worker.trials import open_bench, until

SEPARATE = 'artifacts = ["/workspace"]\n[verifier]\nenvironment_mode = "separate"\n'


@contextmanager
def applied(each):
    apply(each)
    try:
        yield
    finally:
        kubectl("delete", each["kind"], each["metadata"]["name"])


async def test_a_quota_is_waited_for_even_by_trials_that_need_a_second_pod(bench):
    await bench.run(bench.task())
    others = len(kubectl("get", "pods", "--selector", "app!=sandbox", "--no-headers").splitlines())
    with applied(resource("ResourceQuota", "small", spec={"hard": {"pods": others + 2}})):
        task = bench.task(toml=SEPARATE)
        running = asyncio.gather(*(bench.run(task, limits=Limits(timeout=5)) for _ in range(4)))
        await until(lambda: "waiting for the quota small" in str(bench.backend.waiting()))
        assert [ran.score for ran in await running] == [("completed", 1)] * 4
    assert bench.backend.waiting() == ()


async def test_a_pod_waits_for_a_node_that_suits_it(tmp_path):
    placement = {
        "node_selector": {"pool": "trials"},
        "tolerations": [{"key": "trials", "operator": "Exists"}],
        "runtime_class": "plain",
    }
    kubectl("taint", "node", "node", "trials=only:NoSchedule")
    try:
        with applied(resource("RuntimeClass", "plain", "node.k8s.io/v1", handler="runc")):
            async with open_bench(tmp_path, placement) as bench:
                ran, _, running = bench.start(bench.task(), limits=Limits(timeout=5))
                await until(lambda: "node affinity/selector" in str(bench.backend.waiting()))
                assert pods_of(bench)[0]["spec"]["runtimeClassName"] == "plain"
                kubectl("label", "node", "node", "pool=trials")
                await running
    finally:
        kubectl("taint", "node", "node", "trials-")
    assert ran.score == ("completed", 1)


async def test_a_wait_has_an_end(tmp_path):
    async with open_bench(
        tmp_path, {"node_selector": {"pool": "none"}, "wait_seconds": 3}
    ) as bench:
        ran = await bench.run(bench.task())
    assert (ran.score, pods_of(bench)) == (("infra_error", None), [])
    assert "waited 3 s for a node" in ran.attempt.error


async def test_a_mode_whose_rules_are_ignored_is_refused_by_name(tmp_path, monkeypatch):
    def ignoring_none(mode, *rest):
        rules = ruleset(mode, *rest)
        return rules.replace("goto refuse", "accept") if mode == "none" else rules

    ruleset = firewall.ruleset
    monkeypatch.setattr(firewall, "ruleset", ignoring_none)
    async with open_bench(tmp_path) as bench:
        closed, public = [await bench.run(bench.task(), network=x) for x in ("none", "public")]
    assert (closed.score, public.score) == (("setup_error", None), ("completed", 1))
    assert "cannot enforce the network policy `none`" in closed.attempt.error


async def test_a_worker_whose_pods_have_no_firewall_is_sick(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "_SIDECARS_CAPABILITIES", ("CHOWN", "DAC_OVERRIDE", "FOWNER"))
    async with open_bench(tmp_path) as bench:
        ran = await bench.run(bench.task())
        assert "Operation not permitted" in await bench.backend.problem()
    assert ran.score == ("setup_error", None)


async def test_a_namespace_that_forbids_the_firewall_stops_the_worker(tmp_path):
    def enforce(level):
        label = f"pod-security.kubernetes.io/enforce={level}"
        kubectl("label", "--overwrite", "namespace", NAMESPACE, label)

    enforce("baseline")
    try:
        with pytest.raises(BadInput, match="needs NET_ADMIN"):
            async with open_bench(tmp_path):
                pass
    finally:
        enforce("privileged")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"namespace": "default"}, "may not create pods"),
        ({"architecture": "arm64"}, "pod.Dockerfile"),
        ({"runtime_class": "absent"}, 'RuntimeClass "absent" not found'),
    ],
)
async def test_a_slip_in_the_settings_is_named_at_the_start(tmp_path, settings, said):
    with pytest.raises(BadInput, match=said):
        async with open_bench(tmp_path, settings):
            pass


@pytest.mark.parametrize("loss", ["eviction", "deletion", "drain", "the API server"])
async def test_a_lost_pod_is_not_the_agents_doing(bench, loss):
    ran, _, running = bench.start(bench.task(solution="echo began; sleep 600"))
    await until((ran.folder / layout.HARNESS_LOG).exists)
    (name,) = (pod["metadata"]["name"] for pod in pods_of(bench))
    if loss == "eviction":
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/sweepyard/pods/{name}/eviction"
        kubectl("create", "--raw", path, "--filename", "-", input=json.dumps(eviction))
    elif loss == "deletion":
        kubectl("delete", "pod", name, "--force")
    elif loss == "drain":
        only = ["--pod-selector", "app=sandbox", "--force", "--delete-emptydir-data"]
        await asyncio.to_thread(kubectl, "drain", "node", *only)
        kubectl("uncordon", "node")
    else:
        kill_api_server()
    await running
    assert (ran.score, ran.attempt.tried_again) == (("infra_error", None), True)
    await_api_server()
    cleaner = bench.backend.cleaner
    cleaner.remove(cleaner.stopped())
    assert pods_of(bench) == []
