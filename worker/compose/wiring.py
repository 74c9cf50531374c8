"""Which services reach each other, and by which names."""

from collections.abc import Iterator, Mapping

from orchestrator.formats.compose.project import Project
from worker.sandbox.slot import Slot


async def wire(project: Project, slots: Mapping[str, Slot]) -> None:
    """`slots` are by the service that owns the network stack."""
    for host, slot in slots.items():
        networks = project.services[host].networks
        addresses = {
            name: slots[service.host].address
            for name, service in project.services.items()
            if service.host == host or service.networks & networks
        }
        await slot.admit(sorted(set(addresses.values()) - {slot.address}))
        await slot.name_hosts(dict(_names(project, host, addresses)))


def _names(project: Project, host: str, addresses: Mapping[str, str]) -> Iterator[tuple[str, str]]:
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
