"""Starts a task's services around its sandbox, which is the one named `main`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.compose.privileges import refuse_unless_allowed
from sweepyard.orchestrator.formats.compose.project import Project, read_project
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import MAIN, Environment, ImageSource, Network
from sweepyard.worker.backend import Image, SandboxLost, SandboxSpec, Volume
from sweepyard.worker.compose.process import ServiceProcess
from sweepyard.worker.compose.settings import host_names, service_spec
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.sandbox import Sandbox
from sweepyard.worker.sandbox.sandboxes import Sandboxes
from sweepyard.worker.sandbox.usage import memory_kills

T = TypeVar("T")
GetImage = Callable[[ImageSource], Awaitable[Image]]


class Services:
    """For a task with no compose file, this is only `main` and its image's ENTRYPOINT."""

    def __init__(
        self,
        sandboxes: Sandboxes,
        environment: Environment,
        project: Project,
        folder: Path,
        image: GetImage,
        scrubber: Scrubber,
    ) -> None:
        self._sandboxes, self._environment, self._project = sandboxes, environment, project
        self._folder, self._image, self._scrubber = folder, image, scrubber
        self._resources = AsyncExitStack()
        self._specs: dict[str, SandboxSpec] = {}
        self._networks: dict[str, SandboxNetwork] = {}
        """By the service that owns each."""
        self._volumes: dict[tuple[str, str], Volume] = {}
        self.sides: dict[str, Sandbox] = {}

    @property
    def images(self) -> dict[str, Image]:
        """Of the side services, by name."""
        return {name: spec.image for name, spec in self._specs.items()}

    async def prepare(self, network: SandboxNetwork, main: SandboxSpec) -> SandboxSpec:
        """Readies images, networks and volumes. Returns the spec that `main` then needs."""
        services = self._project.services
        self._networks[services[MAIN].host] = network
        if self._environment.compose is None:
            return main
        sides = [name for name in services if name != MAIN]
        specs = await _all(self._spec(name, main) for name in sides)
        self._specs = dict(zip(sides, specs, strict=True))
        hosts = {each.host for each in services.values()} - {*self._networks}
        await _all(self._add_network(host, network) for host in hosts)
        await self.set_policy(network.policy)
        await self._add_volumes(network.id)
        for name, spec in self._specs.items():
            self._specs[name] = service_spec(spec, services[name], self._volumes)
            self._networks[services[name].host].expect(self._specs[name])
        return service_spec(main, services[MAIN], self._volumes)

    async def start(self, main: Sandbox) -> None:
        """Returns once every service is healthy, as Compose's `up --wait` does."""
        await _all(map(self._open, self._specs))
        if self._environment.compose:
            await self._connect_peers()
            await self._fill_folders(main.spec)
        sandboxes, services = {MAIN: main, **self.sides}, self._project.services
        running = {name: asyncio.Future[ServiceProcess]() for name in services}

        async def bring_up(name: str) -> None:
            await self._copy_files(name, sandboxes[name])
            for other, condition in services[name].after.items():
                dependency = await running[other]
                if condition == "service-healthy":
                    await dependency.healthy()
                elif condition == "service-completed-successfully":
                    await dependency.completed()
            process = ServiceProcess(name, services[name].table, sandboxes[name], self._scrubber)
            self._resources.push_async_callback(process.close)
            running[name].set_result(process)
            await process.healthy()

        timeout = self._environment.image.build_timeout
        try:
            await asyncio.wait_for(_all(map(bring_up, services)), timeout)
        except TimeoutError:
            message = f"The services are not up after {timeout:g} s. Raise build_timeout_sec."
            raise Fault(Outcome.SETUP_ERROR, message, transient=True) from None

    async def set_policy(self, policy: Network) -> None:
        """For every service, `main` too. One that has only internal networks stays offline."""
        for host, network in self._networks.items():
            online = self._project.services[host].online
            await network.set_policy(policy if online else Network(mode="none"))

    async def check(self) -> None:
        """Raises if a side service lost what no agent can take: its network, or its container."""
        for name, side in self.sides.items():
            await self._networks[self._project.services[name].host].refusals()
            try:
                await memory_kills(side)
            except SandboxLost:
                if not await side.container.died_of_memory():
                    raise

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def _spec(self, name: str, main: SandboxSpec) -> SandboxSpec:
        service = self._project.services[name]
        image = await self._image(service.image or self._environment.image)
        limits = self._sandboxes.limits(service.resources)
        return SandboxSpec(image, limits, name=f"{main.name}-{name}")

    async def _add_network(self, host: str, main: SandboxNetwork) -> None:
        network = self._sandboxes.network(Network(mode="none"), main.allow_hosts)
        self._networks[host] = await self._resources.enter_async_context(network)
        self._networks[host].on_connection = lambda connection: main.on_connection(connection)

    async def _connect_peers(self) -> None:
        """Services reach each other if the compose file puts them on a common network."""
        services = self._project.services
        for host, network in self._networks.items():
            addresses = {
                name: self._networks[service.host].address
                for name, service in services.items()
                if service.host == host or service.networks & services[host].networks
            }
            peers = sorted(set(addresses.values()) - {network.address})
            await network.add_peers(peers, dict(host_names(self._project, host, addresses)))

    async def _add_volumes(self, group: str) -> None:
        """A folder of the task becomes a volume too, so that services can share it."""
        hosts = defaultdict[tuple[str, str], set[str]](set)
        for service in self._project.services.values():
            for mount in (each for each in service.mounts if each.kind in ("volume", "folder")):
                hosts[mount.kind, mount.source].add(service.host)
        for (kind, source), users in hosts.items():
            self._volumes[kind, source] = Volume(
                await self._resources.enter_async_context(self._sandboxes.volume()),
                from_image=kind == "volume",
                shared_within=group if len(users) > 1 else "",
            )

    async def _fill_folders(self, main: SandboxSpec) -> None:
        """From a sandbox of its own, since every service may have a folder read-only."""
        folders = {
            mount.source: service.host
            for service in self._project.services.values()
            for mount in service.mounts
            if mount.kind == "folder" and (self._folder / mount.source).is_dir()
        }
        for host in {*folders.values()}:
            here = (source for source in folders if folders[source] == host)
            sources = {f"/{self._volumes['folder', source].name}": source for source in here}
            volumes = {path: self._volumes["folder", source] for path, source in sources.items()}
            spec = SandboxSpec(main.image, main.limits, volumes)
            async with self._sandboxes.open(self._networks[host], spec) as filler:
                for path, source in sources.items():
                    await filler.upload(self._folder / source, path)

    async def _open(self, name: str) -> None:
        network = self._networks[self._project.services[name].host]
        sandbox = self._sandboxes.open(network, self._specs[name])
        self.sides[name] = await self._resources.enter_async_context(sandbox)

    async def _copy_files(self, name: str, sandbox: Sandbox) -> None:
        for mount in self._project.services[name].mounts:
            if mount.kind == "file":
                await sandbox.upload(self._folder / mount.source, mount.target)


@asynccontextmanager
async def open_services(
    sandboxes: Sandboxes,
    environment: Environment,
    *,
    folder: Path,
    variables: Mapping[str, str],
    image: GetImage,
    scrubber: Scrubber,
) -> AsyncIterator[Services]:
    """Enter this after main's network and before its sandbox, which holds volumes of ours."""
    try:
        project = read_project(folder, environment, variables)
        refuse_unless_allowed(project.privileges, sandboxes.settings.allow_compose)
    except BadInput as error:
        raise Fault(Outcome.SETUP_ERROR, str(error)) from error
    async with aclosing(
        Services(sandboxes, environment, project, folder, image, scrubber)
    ) as opened:
        yield opened


async def _all(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Side by side. The first failure stops the rest, and is raised as itself."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
