"""What must hold before a worker takes a trial, and how to put it right if it does not."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sweepyard.orchestrator.errors import BadInput
from sweepyard.worker.kubernetes import sidecar, states
from sweepyard.worker.kubernetes.api import Api, ApiError, Json
from sweepyard.worker.kubernetes.registry import Registries, RegistryError, StoredImage
from sweepyard.worker.sandbox import init

ROLE = {
    "pods": ("create", "delete", "get", "list", "watch"),
    "pods/ephemeralcontainers": ("patch",),
    "pods/portforward": ("create", "get"),
    "persistentvolumeclaims": ("create", "delete", "list"),
    "resourcequotas": ("list",),
}
POD_IMAGE_TAG = f"pod-{version('sweepyard')}"

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def pod_image(registries: Registries, platform: str) -> StoredImage:
    name = f"{registries.own}:{POD_IMAGE_TAG}"
    try:
        found = registries.find(POD_IMAGE_TAG, platform)
        registries.begin_upload()  # or a login that may only pull is noticed after a whole build
    except RegistryError as error:
        raise BadInput(
            f"Cannot pull from and push to {registries.own}: {error}. Check `registry` in "
            "[sandbox.kubernetes], and the worker's login for it."
        ) from error
    if not found or found.image.platform != platform:
        raise BadInput(f"The registry has no {name} for {platform}. {_how_to_push(name)}")
    return found


def require_same_code(registries: Registries, sources: str) -> None:
    """`sources` is the digest that the pod image gives of its init and its sidecar."""
    if sources != _own_sources():
        name = f"{registries.own}:{POD_IMAGE_TAG}"
        raise BadInput(f"{name} is from other code than this worker. {_how_to_push(name)}")


def require_access(api: Api, example: Json) -> None:
    """The example is a pod that the cluster checks, and does not make."""
    try:
        if lacking := [each for each in _permissions() if not _may(api, *each)]:
            raise BadInput(
                f"This account may not {', '.join(map(' '.join, lacking))} in the namespace "
                f"{api.namespace}. Bind it to the Role in deploy/kubernetes/worker.yaml."
            )
        api.call("POST", "pods", example, dryRun="All")
    except ApiError as error:
        if "PodSecurity" in str(error):
            raise BadInput(
                f"No network policy can be enforced in the namespace {api.namespace}, since a "
                "pod's firewall needs NET_ADMIN. Label the namespace "
                f"pod-security.kubernetes.io/enforce=privileged. The cluster said: {error}"
            ) from error
        if not states.quota_refusal(error):
            raise BadInput(f"Cannot make pods in the namespace {api.namespace}: {error}") from error


@cache
def _own_sources() -> str:
    """As deploy/pod.Dockerfile works it out."""
    folders = (Path(package.__path__[0]) for package in (init, sidecar))
    files = (path for folder in folders for path in sorted(folder.iterdir()) if path.is_file())
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _permissions() -> list[tuple[str, str]]:
    return [(verb, resource) for resource, verbs in ROLE.items() for verb in verbs]


def _may(api: Api, verb: str, path: str) -> bool:
    resource, _, part = path.partition("/")
    asked = {"namespace": api.namespace, "verb": verb, "resource": resource, "subresource": part}
    review = api.call("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
    return bool(review["status"]["allowed"])


def _how_to_push(name: str) -> str:
    return (
        "In a checkout of this version, run `docker build --file deploy/pod.Dockerfile "
        f"--tag {name} .`, push that, and start the worker again."
    )
