"""A sandbox as a Docker container."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from sweepyard.orchestrator.units import MB
from sweepyard.worker.backend import INIT_COMMAND, TOOLS, Privileges, SandboxSpec, Tmpfs, Volume
from sweepyard.worker.docker.attach import Attachment
from sweepyard.worker.docker.engine import Engine, owned

_NAMESPACES = {
    "pid": "PidMode",
    "ipc": "IpcMode",
    "uts": "UTSMode",
    "cgroup": "CgroupnsMode",
    "userns_mode": "UsernsMode",
}


@dataclass(frozen=True)
class DockerContainer:
    engine: Engine
    spec: SandboxSpec
    stream: Attachment

    @property
    def id(self) -> str:
        return self.stream.container

    async def written_bytes(self) -> int:
        ours = {"id": self.id}
        found = await asyncio.to_thread(self.engine.api.containers, size=True, filters=ours)
        return sum(int(container.get("SizeRw", 0)) for container in found)

    async def died_of_memory(self) -> bool:
        await asyncio.to_thread(self.engine.api.wait, self.id, timeout=30)
        details = await asyncio.to_thread(self.engine.api.inspect_container, self.id)
        return bool(details["State"]["OOMKilled"])

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[SandboxSpec]:
        api, spec = self.engine.api, self.spec
        async with owned(
            lambda: api.commit(self.id)["Id"],
            lambda image: api.remove_image(image, force=True, noprune=True),
        ) as image:
            yield replace(spec, image=replace(spec.image, local_id=image), snapshot_of=self.id)


def container_config(
    spec: SandboxSpec, network: str, tools: str, gpus: list[str]
) -> dict[str, Any]:
    limits, volumes = spec.limits, {**spec.volumes, TOOLS: Volume(tools, read_only=True)}
    largest_file = limits.storage_mb * MB
    ulimits = {"core": (0, 0), "fsize": (largest_file, largest_file), **spec.ulimits}
    host_config = {
        "NetworkMode": f"container:{network}",
        "Mounts": [_mount(path, each) for path, each in volumes.items()],
        "VolumesFrom": spec.snapshot_of and [spec.snapshot_of],
        "ReadonlyRootfs": spec.read_only,
        "Tmpfs": {path: _mount_options(each) for path, each in spec.tmpfs.items()},
        "ShmSize": spec.shm_bytes,
        "CapDrop": ["NET_RAW", "MKNOD"],
        "Init": False,
        "CgroupnsMode": "private",  # so that /sys/fs/cgroup holds its own memory events
        "NanoCpus": int(limits.cpus * 1e9),
        "Memory": limits.memory_mb * MB,
        "MemorySwap": limits.memory_mb * MB,
        "PidsLimit": limits.processes,
        "Ulimits": [
            {"Name": name, "Soft": soft, "Hard": hard} for name, (soft, hard) in ulimits.items()
        ],
        "DeviceRequests": [{"DeviceIDs": gpus, "Capabilities": [["gpu"]]}] if gpus else [],
    }
    return {
        "Image": spec.image.local_id or spec.image.id,
        "Entrypoint": [*INIT_COMMAND, "from init.main import main; main()"],
        "Cmd": [],
        "User": "0:0",
        "WorkingDir": spec.cwd,
        "Env": ["LD_PRELOAD=", "LD_AUDIT=", "LC_ALL=C"],  # init loads no code of the image's
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": host_config | _privileges(spec.privileges),
    }


def _mount(path: str, volume: Volume) -> dict[str, Any]:
    return {
        "Type": "volume",
        "Source": volume.name,
        "Target": path,
        "ReadOnly": volume.read_only,
        "VolumeOptions": {"NoCopy": not volume.from_image},
    }


def _mount_options(tmpfs: Tmpfs) -> str:
    options = (tmpfs.executable and "exec", tmpfs.size_mb and f"size={tmpfs.size_mb}m")
    return ",".join(str(each) for each in (*options, tmpfs.options) if each)


def _privileges(granted: Privileges) -> dict[str, Any]:
    options = {
        "Privileged": granted.privileged,
        "CapAdd": granted.capabilities,
        "Devices": [_device(*each.split(":")[:3]) for each in granted.devices],
        "SecurityOpt": granted.security_options,
        "Sysctls": granted.sysctls,
        "Binds": [
            f"{each.name}:{path}:{'ro' if each.read_only else 'rw'}"
            for path, each in granted.host_mounts.items()
        ],
        "Runtime": granted.runtime,
        **{_NAMESPACES[name]: "host" for name in granted.host_namespaces},
    }
    return {name: value for name, value in options.items() if value}


def _device(host: str, container: str = "", permissions: str = "rwm") -> dict[str, str]:
    return {
        "PathOnHost": host,
        "PathInContainer": container or host,
        "CgroupPermissions": permissions,
    }
