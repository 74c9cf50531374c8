import ast
from dataclasses import replace

import kubernetes_validate
import pytest

from sweepyard.orchestrator.settings import KubernetesSettings
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import Image, Privileges, ResourceLimits, SandboxSpec, Tmpfs, Volume
from sweepyard.worker.kubernetes.manifests import Manifests, Member, label_of
from sweepyard.worker.kubernetes.proof import weakness

IMAGE = Image("sha256:1", "example.test/task@sha256:2", "", "/work", {}, (), ())
SPEC = SandboxSpec(IMAGE, ResourceLimits(2, 4096, 10240, 1024), name="A_task/with ünusual name" * 9)


def pod_of(*specs, bundles=(), **settings):
    settings = KubernetesSettings(registry="example.test/ours", **settings)
    manifests = Manifests(settings, "worker-1", "amd64", "tools-1")
    return manifests.pod([*map(Member, specs)], "example.test/ours@sha256:3", bundles, "digest")


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def test_a_pod_with_everything_fits_the_schema():
    volumes = {"/a": Volume("bundle-1", True), "/b": Volume("shared", shared_within="trial")}
    granted = Privileges(
        host_mounts={"/h": Volume("/srv")}, security_options=["seccomp:unconfined"]
    )
    spec = replace(SPEC, volumes=volumes, tmpfs={"/t": Tmpfs()}, shm_bytes=9, privileges=granted)
    settings = {"tolerations": [{"operator": "Exists"}], "node_cache": "/cache"}
    pod = pod_of(spec, SPEC, bundles=["bundle-1"], runtime_class="kata", **settings)
    assert kubernetes_validate.validate(without_nulls(pod), "1.33", strict=True)
    mounted = {m["name"] for each in pod["spec"]["containers"] for m in each["volumeMounts"]}
    assert mounted == {each["name"] for each in pod["spec"]["volumes"]}
    assert len(pod["metadata"]["name"]) < 64


def test_by_default_a_sandbox_has_no_token_no_host_path_and_no_say_in_its_network():
    pod = pod_of(SPEC)["spec"]
    sidecar, sandbox = (each["securityContext"] for each in pod["containers"])
    assert pod["automountServiceAccountToken"] is False
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert [each for each in pod["volumes"] if "emptyDir" not in each] == []
    assert sandbox["capabilities"]["drop"] == sidecar["capabilities"]["drop"] == ["ALL"]
    assert not {"NET_ADMIN", "NET_RAW", "MKNOD"} & {*sandbox["capabilities"]["add"]}


@pytest.mark.parametrize(("declared", "requested"), [(True, "4096Mi"), (False, "1536Mi")])
def test_declared_memory_is_reserved_and_a_default_is_only_a_ceiling(declared, requested):
    spec = replace(SPEC, limits=replace(SPEC.limits, reserves_memory=declared))
    resources = pod_of(spec)["spec"]["containers"][1]["resources"]
    assert (resources["requests"]["memory"], resources["limits"]["memory"]) == (requested, "4096Mi")


def test_an_images_path_is_not_expanded_by_the_kubelet_nor_run_by_init():
    path = "/data/$(HOME)'\")\né"
    spec = replace(SPEC, image=replace(IMAGE, volumes=(path,)))
    code = pod_of(spec)["spec"]["containers"][1]["command"][-1]
    assert "$" not in code.replace("$$", "")
    arguments = ast.literal_eval(code.replace("$$", "$").partition("**")[2][:-1])
    assert arguments["folders"] == ["/", path]


@pytest.mark.parametrize(
    ("granted", "named"),
    [
        (Privileges(devices=["/dev/kvm"]), "`devices`"),
        (Privileges(runtime="runsc"), "`runtime`"),
        (Privileges(host_namespaces=["pid"]), "`pid: host`"),
        (Privileges(security_options=["label:disable"]), "`security_opt: label=disable`"),
    ],
)
def test_what_a_pod_cannot_give_is_refused_by_name(granted, named):
    with pytest.raises(Fault, match=named) as refusal:
        pod_of(replace(SPEC, privileges=granted))
    assert refusal.value.outcome is Outcome.SETUP_ERROR


@pytest.mark.parametrize("name", ["short-1a2b3c", "Jo's MacBook é-1a2b3c", "x-" * 40 + "1a2b3c"])
def test_any_workers_name_makes_a_label_that_stands_for_itself(name):
    label = label_of(name)
    assert label.endswith("1a2b3c") and label[0].isalnum() and label.isascii()  # noqa: PT018
    assert (len(label) < 64, label_of(label)) == (True, label)


@pytest.mark.parametrize(
    ("capabilities", "token", "named"),
    [("a00405fb", False, "None"), ("a80425fb", False, "NET_RAW"), ("a00405fb", True, "token")],
)
def test_a_sandbox_that_a_webhook_strengthened_is_noticed(capabilities, token, named):
    assert named in str(weakness(f"Name:\tinit\nCapBnd:\t00000000{capabilities}\n", token))
