"""What the cluster says of pods and quotas, and what follows from it. Nothing here does I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.backend import SandboxLost
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.kubernetes.api import ApiError, Json

_PULL_IS_PUT_OFF = re.compile(r"(?i)too ?many ?requests|rate (limit|exceeded)|qps exceeded")
_CANNOT_BE_MADE = ("CreateContainerConfigError", "InvalidImageName", "ErrImageNeverPull")
_SIGKILLED = 137


def container_state(pod: Json, name: str) -> Json:
    status = pod.get("status", {})
    listed = (*status.get("containerStatuses", ()), *status.get("ephemeralContainerStatuses", ()))
    return next((each["state"] for each in listed if each["name"] == name), {})


def require_unharmed(pod: Json) -> None:
    """Raises if it was deleted or evicted, or its node would not have it."""
    status = pod.get("status", {})
    if pod["metadata"].get("deletionTimestamp") or status.get("phase") in ("Failed", "Succeeded"):
        conditions = status.get("conditions", ())
        taken = [each.get("message") for each in conditions if each["type"] == "DisruptionTarget"]
        why = " ".join(filter(None, (status.get("message"), *taken)))
        raise SandboxLost(f"The pod {pod['metadata']['name']} has ended. {why}".strip())


def require_startable(pod: Json, name: str) -> None:
    """Raises if this container of it will not come up."""
    state = container_state(pod, name)
    if ended := state.get("terminated"):
        said = ended.get("message") or f"{ended.get('reason')}, status {ended.get('exitCode')}"
        if ended.get("reason") == "StartError":
            raise build_fault(f"The container cannot start: {said}")
        raise SandboxLost(f"The container stopped as it started: {said}")
    require_unharmed(pod)
    reason, message = (state.get("waiting", {}).get(key, "") for key in ("reason", "message"))
    if reason == "ErrImagePull" and not _PULL_IS_PUT_OFF.search(message):
        advice = "Check that `pull_secrets` lets the nodes read its registry."
        raise build_fault(f"A node cannot pull an image: {message}. {advice}")
    if reason in _CANNOT_BE_MADE:
        raise Fault(Outcome.SETUP_ERROR, f"The container cannot be made: {message}")


def delay_of(pod: Json) -> str | None:
    """Why it is not running, if it is more than the usual start."""
    for each in pod.get("status", {}).get("conditions", ()):
        if (each["type"], each["status"]) == ("PodScheduled", "False"):
            return f"a node: {each.get('message', '').partition(' preemption:')[0]}"
    states = (each["state"] for each in pod.get("status", {}).get("containerStatuses", ()))
    reasons = {state.get("waiting", {}).get("reason") for state in states}
    return "a registry" if reasons & {"ErrImagePull", "ImagePullBackOff"} else None


def killed_for_memory(state: Json) -> bool:
    """The runtime gives that reason to any container in which a process was killed for memory."""
    ended = state.get("terminated", {})
    return (ended.get("reason"), ended.get("exitCode")) == ("OOMKilled", _SIGKILLED)


def quota_refusal(error: ApiError) -> str | None:
    """What to wait for, if it was a quota that refused."""
    found = re.search(r"(?:exceeded|status unknown for) quota: ([^,\s]+)", str(error))
    return f"the quota {found[1]}" if found and error.status == 403 else None


def tight_quota(quotas: Sequence[Json], pod: Json, copies: int) -> str | None:
    """The name of one that has no room for so many such pods."""
    needed = Counter[str]({"pods": 1, "count/pods": 1})
    for container in pod["spec"]["containers"]:
        for kind, amounts in container["resources"].items():
            for resource, amount in amounts.items():
                for name in (f"{kind}.{resource}", *([resource] if kind == "requests" else ())):
                    needed[name] += _number(amount)  # type: ignore[assignment]
    for quota in quotas:
        if quota["spec"].keys() & {"scopes", "scopeSelector"}:
            continue  # It may not apply. If it does, the API server says so.
        hard, used = (quota.get("status", {}).get(key, {}) for key in ("hard", "used"))
        for name in hard.keys() & needed.keys():
            if _number(used.get(name, "0")) + copies * needed[name] > _number(hard[name]):
                return str(quota["metadata"]["name"])
    return None


def _number(quantity: str) -> Decimal:
    return Decimal(parse_quantity(quantity))  # type: ignore[no-untyped-call]
