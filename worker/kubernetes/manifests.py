"""Sandboxes as the manifests of pods. Nothing here does I/O."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweepyard.orchestrator.settings import KubernetesSettings
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.units import MB
from sweepyard.worker.backend import INIT_COMMAND, TOOLS, Privileges, SandboxSpec, Tmpfs, Volume
from sweepyard.worker.kubernetes.api import OWNER, Json
from sweepyard.worker.kubernetes.sidecar import main as sidecar

SIDECAR = "sidecar"
BUNDLES = "/bundles"
"""Where the sidecar's image has the bundles that its pod mounts."""

_LIBRARY = "/usr/local/lib/sweepyard"
_GROUP = "sweepyard.group"
# Docker's own, less NET_RAW and MKNOD.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SIDECARS_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "NET_ADMIN", "SETFCAP")
# Its limits are also the room that a sandbox which joins a full pod is sure of.
_SIDECARS_RESOURCES = {
    "requests": {"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "64Mi"},
    "limits": {"cpu": "1", "memory": "256Mi", "ephemeral-storage": "8Gi"},
}
# As Docker sets them, so that any user may open port 80 and send a ping.
_SYSCTLS = {"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ping_group_range": "0 2147483647"}
_SECURITY_OPTIONS: dict[str, Json] = {
    "seccomp=unconfined": {"seccompProfile": {"type": "Unconfined"}},
    "apparmor=unconfined": {"appArmorProfile": {"type": "Unconfined"}},
    "no-new-privileges": {"allowPrivilegeEscalation": False},
    "no-new-privileges=true": {"allowPrivilegeEscalation": False},
}
_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    # A mesh's proxy would bring firewall rules of its own.
    "linkerd.io/inject": "disabled",
    "sidecar.istio.io/inject": "false",
}
_TMPFS_SIZE = re.compile(r"\bsize=(\d+)([kmg]?)", re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    """A sandbox as one of a pod's containers."""

    spec: SandboxSpec
    folders: Sequence[str] = ()
    """More of its folders that the sidecar is to copy from."""
    name: str = field(default_factory=lambda: f"sandbox-{secrets.token_hex(12)}")


@dataclass(frozen=True)
class Manifests:
    """What all of a worker's pods have in common."""

    settings: KubernetesSettings
    owner: str
    architecture: str
    tools: str
    """The name of the volume that holds init. Like a bundle's, it stands for the content."""
    owner_references: Sequence[Json] = ()

    def pod(
        self, members: Sequence[Member], image: str, bundles: Sequence[str], secret_digest: str
    ) -> Json:
        """`image` is the sidecar's, and holds the `bundles`."""
        specs, settings = [each.spec for each in members], self.settings
        copies = {self.tools: TOOLS, **{name: f"{BUNDLES}/{name}" for name in bundles}}
        volumes = {name: source for spec in specs for name, source, _ in self._mounts(spec, copies)}
        scratch = sorted({v.name for spec in specs for v in spec.volumes.values()} - {*copies})
        groups = {each.shared_within for spec in specs for each in spec.volumes.values()} - {""}
        group = {_GROUP: min(groups)} if groups else {}
        if settings.node_cache:
            volumes["copies"] = _on_node(settings.node_cache)
        sysctls = _SYSCTLS | {k: v for spec in specs for k, v in spec.privileges.sysctls.items()}
        spec: Json = {
            "containers": [
                self._sidecar(image, copies, scratch, (secret_digest, len(members))),
                *(
                    self.container(each, bundles) | {"resources": self._resources(each.spec)}
                    for each in members
                ),
            ],
            "volumes": [{"name": name, **source} for name, source in volumes.items()],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "dnsPolicy": "Default",
            "hostname": "sandbox",
            "securityContext": {
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": name, "value": value} for name, value in sysctls.items()],
            },
            "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
            "runtimeClassName": settings.runtime_class,
            "nodeSelector": {
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": self.architecture,
                **settings.node_selector,
            },
            "tolerations": [each.model_dump(exclude_none=True) for each in settings.tolerations],
        }
        if group:  # Most volumes can be mounted on only one node at a time.
            term = {
                "labelSelector": {"matchLabels": group},
                "topologyKey": "kubernetes.io/hostname",
            }
            rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            spec["affinity"] = {"podAffinity": rule}
        subject = re.sub(r"[^a-z0-9]+", "-", specs[0].name.lower())[:40].strip("-")
        name = "-".join(filter(None, ("sweepyard", subject, secrets.token_hex(4))))
        metadata = self._metadata(name, {"app": "sandbox", **group}) | {"annotations": _ANNOTATIONS}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def container(self, member: Member, bundles: Sequence[str]) -> Json:
        """Without resources, which one that joins a running pod may not have."""
        spec, largest_file = member.spec, member.spec.limits.storage_mb * MB
        declared = [path for path in spec.image.volumes if path not in spec.volumes]
        arguments = {
            "address": sidecar.SOCKET,
            "name": member.name,
            "folders": ["/", *declared, *member.folders],
            "ulimits": {"core": (0, 0), "fsize": (largest_file, largest_file), **spec.ulimits},
            "processes": spec.limits.processes,
        }
        code = f"from init.pod import start; start(**{arguments!a})"
        # Init loads no code of the image's.
        variables = {"LD_PRELOAD": "", "LD_AUDIT": "", "LC_ALL": "C"}
        copies = dict.fromkeys((self.tools, *bundles), "")
        return {
            "name": member.name,
            "image": spec.image.local_id or spec.image.reference,
            "command": [*INIT_COMMAND, code.replace("$", "$$")],
            "workingDir": spec.cwd,
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "volumeMounts": [{"name": name, **at} for name, _, at in self._mounts(spec, copies)],
            "securityContext": _security(spec.privileges)
            | {"readOnlyRootFilesystem": spec.read_only},
        }

    def claim(self, volume: str, megabytes: int) -> Json:
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": f"{megabytes}Mi"}},
            "storageClassName": self.settings.storage_class,
        }
        metadata = self._metadata(volume, {})
        return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata} | {
            "spec": spec
        }

    def _metadata(self, name: str, labels: Mapping[str, str]) -> Json:
        return {
            "name": name,
            "labels": {OWNER: label_of(self.owner), **labels},
            "ownerReferences": [*self.owner_references],
        }

    def _sidecar(
        self, image: str, copies: Mapping[str, str], scratch: Sequence[str], given: tuple[str, int]
    ) -> Json:
        on_node = self.settings.node_cache
        mounts = {"copies": "/copies"} if on_node else {name: f"/copies/{name}" for name in copies}
        mounts |= {name: f"{sidecar.VOLUMES}/{name}" for name in scratch}
        fill = ["sh", f"{_LIBRARY}/sidecar/fill.sh", *map("=".join, copies.items())]
        start = f"main{(*given, self.settings.wait_seconds)!r}"
        return {
            "name": SIDECAR,
            "image": image,
            "command": ["python3", "-S", "-c", f"from sidecar.main import main; {start}"],
            "workingDir": _LIBRARY,
            "env": [{"name": "ON_NODE", "value": on_node or ""}],
            "lifecycle": {"postStart": {"exec": {"command": fill}}},
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
            "resources": _SIDECARS_RESOURCES,
            "securityContext": {
                "runAsUser": 0,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"], "add": [*_SIDECARS_CAPABILITIES]},
            },
        }

    def _resources(self, spec: SandboxSpec) -> Json:
        limits, settings = spec.limits, self.settings
        memory_share = 1 if limits.reserves_memory else settings.memory_share
        gpus = {"nvidia.com/gpu": str(limits.gpus)} if limits.gpus else {}
        return {
            "requests": {
                "cpu": f"{max(1, int(1000 * limits.cpus * settings.cpu_share))}m",
                "memory": f"{max(1, int(limits.memory_mb * memory_share))}Mi",
                "ephemeral-storage": f"{min(limits.storage_mb, 1024)}Mi",
            },
            "limits": {
                "cpu": f"{max(1, int(1000 * limits.cpus))}m",
                "memory": f"{limits.memory_mb}Mi",
                # The worker holds it to its limit. An eviction would take the agent's score away.
                "ephemeral-storage": f"{4 * limits.storage_mb + 8192}Mi",
                **gpus,
            },
        }

    def _mounts(
        self, spec: SandboxSpec, copies: Mapping[str, str]
    ) -> Iterator[tuple[str, Json, Json]]:
        """Each volume's name, its source in the pod, and its place in the container."""
        for path, volume in {**spec.volumes, TOOLS: Volume(self.tools, read_only=True)}.items():
            source: Json = {"emptyDir": {}}
            if volume.name in copies and self.settings.node_cache:
                source = _on_node(f"{self.settings.node_cache}/{volume.name}")
            elif volume.shared_within:
                source = {"persistentVolumeClaim": {"claimName": volume.name}}
            yield volume.name, source, {"mountPath": path, "readOnly": volume.read_only}
        sizes = {path: _size(each) for path, each in spec.tmpfs.items()}
        for path, size in (
            sizes | ({"/dev/shm": spec.shm_bytes} if spec.shm_bytes else {})
        ).items():
            in_memory = {"medium": "Memory", "sizeLimit": str(size) if size else None}
            yield _named("tmpfs", spec.name, path), {"emptyDir": in_memory}, {"mountPath": path}
        for path, each in spec.privileges.host_mounts.items():
            at = {"mountPath": path, "readOnly": each.read_only}
            yield _named("host", each.name), {"hostPath": {"path": each.name}}, at


def label_of(owner: str) -> str:
    """A worker's name ends in random digits, so its end tells it from any other."""
    return re.sub(r"[^\w.-]", "-", owner, flags=re.ASCII)[-63:].strip("-_.")


def _security(granted: Privileges) -> Json:
    options = [each.replace(":", "=", 1) for each in granted.security_options]
    refused = [
        *(["devices"] if granted.devices else ()),
        *(["runtime"] if granted.runtime else ()),
        *(f"{name}: host" for name in granted.host_namespaces),
        *(f"security_opt: {each}" for each in options if each not in _SECURITY_OPTIONS),
    ]
    if refused:
        raise Fault(
            Outcome.SETUP_ERROR,
            f"A pod cannot give a service `{'`, `'.join(refused)}`. Run this task on a worker "
            "with Docker.",
        )
    added = (each.upper().removeprefix("CAP_") for each in granted.capabilities)
    capabilities = sorted({*_CAPABILITIES, *added})
    context: dict[str, Any] = {
        "runAsUser": 0,
        "runAsGroup": 0,
        "privileged": granted.privileged,
        "capabilities": {"drop": [] if "ALL" in capabilities else ["ALL"], "add": capabilities},
    }
    for each in options:
        context |= _SECURITY_OPTIONS[each]
    return context


def _on_node(folder: str) -> Json:
    return {"hostPath": {"path": folder, "type": "DirectoryOrCreate"}}


def _size(tmpfs: Tmpfs) -> int:
    """In bytes, or 0 for as much as the pod's memory."""
    if size := _TMPFS_SIZE.search(tmpfs.options):
        return int(size[1]) << 10 * " kmg".index(size[2].lower() or " ")
    return (tmpfs.size_mb or 0) * MB


def _named(kind: str, *parts: str) -> str:
    return f"{kind}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"
