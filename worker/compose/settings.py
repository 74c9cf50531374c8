"""What the compose file says of a service's sandbox, and of the names by which it finds others."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sweepyard.orchestrator.formats.compose.project import ComposeService, Project
from sweepyard.worker.backend import Privileges, SandboxSpec, Tmpfs, Volume

Volumes = Mapping[tuple[str, str], Volume]
"""The volume for each mount's kind and source."""

_NAMESPACES = ("pid", "ipc", "uts", "cgroup", "userns_mode")


def service_spec(spec: SandboxSpec, service: ComposeService, volumes: Volumes) -> SandboxSpec:
    """Adds the service's settings to `spec`, which wins where both speak."""
    table, mounts = service.table, service.mounts
    shared = {
        mount.target: volumes[mount.kind, mount.source]._replace(read_only=mount.read_only)
        for mount in mounts
        if (mount.kind, mount.source) in volumes
    }
    privileges = Privileges(
        privileged=table.privileged,
        capabilities=table.cap_add,
        devices=table.devices,
        security_options=table.security_opt,
        sysctls=table.sysctls,
        host_namespaces=[name for name in _NAMESPACES if getattr(table, name)],
        host_mounts={m.target: Volume(m.source, m.read_only) for m in mounts if m.kind == "host"},
        runtime=table.runtime,
    )
    return replace(
        spec,
        image=replace(spec.image, user=table.user or spec.image.user),
        volumes={**shared, **spec.volumes},
        env={**service.env, **spec.env},
        workdir=spec.workdir or table.working_dir,
        read_only=table.read_only,
        tmpfs={each.target: Tmpfs(options=each.source) for each in mounts if each.kind == "tmpfs"},
        shm_bytes=table.shm_size,
        ulimits={name: (limit.soft, limit.hard) for name, limit in table.ulimits.items()},
        privileges=privileges,
    )


def host_names(
    project: Project, host: str, addresses: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Each name that `host` can use, with its address. `addresses` are by service."""
    for name, address in addresses.items():
        table = project.services[name].table
        aliases = [alias for network in table.networks.values() for alias in network.aliases]
        for alias in filter(None, (name, table.hostname, table.container_name, *aliases)):
            yield alias, address
    for table in (each.table for each in project.services.values() if each.host == host):
        for name, _, alias in (link.partition(":") for link in table.links):
            if alias and name in addresses:
                yield alias, addresses[name]
        yield from ((name, str(address)) for name, address in table.extra_hosts.items())
