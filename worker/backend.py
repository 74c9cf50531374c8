"""What a worker asks of the system that runs its sandboxes.

A backend takes the specs below, and gives back images, networks and a byte stream to each
sandbox's init. Commands, files and model calls all go over that stream, so they are the same on
every backend. `pytest -m contract` runs the tests that each must pass.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from sweepyard.orchestrator.archive.build_logs import BuildLogs
from sweepyard.orchestrator.spec.task import ImageSource, NetworkMode
from sweepyard.orchestrator.units import MB
from sweepyard.worker.addresses import AddressFilter

TOOLS = "/.sweepyard"
"""Where a backend mounts init."""
BUNDLE_MOUNT = "/opt/harness"
# The loader is named, so that init runs the same in an image with another C library or none.
INIT_COMMAND = (
    *(f"{TOOLS}/bin/sweepyard", "--library-path", f"{TOOLS}/lib"),
    *(f"{TOOLS}/bin/init", "-I", "-S", "-X", "utf8", "-c"),
)
"""Runs the code that follows it on init's own Python."""

UNLIMITED_MB = 1 << 30
"""What a cluster offers, since it finds or adds a node for each sandbox."""

_SLOTS_ON_A_CLUSTER = 32
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class SandboxLost(Exception):
    """A container stopped, or the connection to it did."""


class ImageHealthcheck(NamedTuple):
    """Times are in seconds, and 0 where the image sets none."""

    test: tuple[str, ...] = ()
    interval: float = 0
    timeout: float = 0
    start_period: float = 0
    retries: int = 0


@dataclass(frozen=True)
class Image:
    id: str
    reference: str
    """A name that means this image on every worker: a registry's digest, or our own tag."""
    user: str
    workdir: str
    """Like `user`, empty when the image sets none."""
    env: dict[str, str]
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]
    command: tuple[str, ...] = ()
    healthcheck: ImageHealthcheck = field(default_factory=ImageHealthcheck)
    triggers: tuple[str, ...] = ()
    """Its ONBUILD instructions."""
    platform: str = ""
    """Empty where the containerd store has the name, with only other platforms' variants."""
    digests: tuple[str, ...] = ()
    """The names that registries are known to have it under."""
    mapped: dict[str, str] = field(default_factory=dict)
    """The entries of the image map that went into it."""
    local_id: str = ""
    """What is really started, if that is not `id`: a snapshot, or it with added certificates."""
    emulated: bool = False
    """Whether it is for another processor than the backend's."""


@dataclass(frozen=True)
class ImageRequest:
    source: ImageSource = field(default_factory=ImageSource)
    folder: Path = Path()
    """The task's, at which the source's paths start."""
    image_map: Mapping[str, str] = field(default_factory=dict)
    sweep: str = ""
    allow_hosts: Sequence[str] = ()
    """Private hosts that its build may reach."""


@dataclass(frozen=True)
class ResourceLimits:
    cpus: float
    memory_mb: int
    storage_mb: int
    processes: int
    gpus: int = 0
    reserves_memory: bool = False
    """What a task declares is set aside for it. A worker's default is only a ceiling."""


class Volume(NamedTuple):
    name: str
    read_only: bool = False
    from_image: bool = False
    """Whether, if it is empty, it starts with what the image has at its path."""
    shared_within: str = ""
    """If sandboxes on several networks mount it, a name that all of their volumes have."""


class Tmpfs(NamedTuple):
    size_mb: int | None = None
    executable: bool = False
    options: str = ""
    """Any others, as mount(8) takes them."""


@dataclass(frozen=True)
class Privileges:
    """What a compose file asks of the host. Values are spelt as they are there."""

    privileged: bool = False
    capabilities: Sequence[str] = ()
    devices: Sequence[str] = ()
    security_options: Sequence[str] = ()
    sysctls: Mapping[str, str] = field(default_factory=dict)
    host_namespaces: Collection[str] = ()
    """Of pid, ipc, uts, cgroup and userns_mode."""
    host_mounts: Mapping[str, Volume] = field(default_factory=dict)
    """Each is named by its path on the host."""
    runtime: str | None = None


@dataclass(frozen=True)
class SandboxSpec:
    """Mounts are listed by their paths in the sandbox."""

    image: Image
    limits: ResourceLimits
    volumes: Mapping[str, Volume] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    workdir: str | None = None
    read_only: bool = False
    tmpfs: Mapping[str, Tmpfs] = field(default_factory=dict)
    shm_bytes: int = 0
    ulimits: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The soft and the hard one."""
    privileges: Privileges = Privileges()
    snapshot_of: str | None = None
    """The container whose volumes it shares, those that its image declares included."""
    name: str = ""
    """For people who list the backend's containers. It need not be unique."""
    companions: Sequence["SandboxSpec"] = field(default=(), compare=False)
    """The lasting sandboxes that its network is to hold, for a backend that makes room ahead."""

    @property
    def cwd(self) -> str:
        return self.workdir or self.image.workdir or "/"

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": _DEFAULT_PATH, **self.image.env, **self.env}


class Machine(NamedTuple):
    """What a backend has to offer to trials."""

    cores: int
    memory_mb: int
    arch: str
    gpus: tuple[str, ...]
    disk: Path
    """A folder on the disk that sandboxes fill, if this process can see one."""
    is_cluster: bool = False
    """Whether it places each sandbox itself, on nodes that may come and go."""

    @property
    def holds_idle(self) -> bool:
        """Whether a sandbox keeps its place from others even when nothing runs in it."""
        return self.is_cluster

    @property
    def default_slots(self) -> int:
        """Trials mostly wait on models, so several share a core."""
        if self.is_cluster:
            return _SLOTS_ON_A_CLUSTER
        return max(1, min(4 * self.cores, self.memory_mb // 1536))

    def free_disk_mb(self) -> int:
        """In whole gigabytes, so that the worker's advert seldom changes."""
        if self.is_cluster:
            return UNLIMITED_MB
        return shutil.disk_usage(self.disk).free // MB // 1024 * 1024


class Stream(Protocol):
    """Init's standard input and output. Init is silent until it is asked."""

    on_data: Callable[[bytes], object]
    lost: asyncio.Future[SandboxLost]

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Container(Protocol):
    @property
    def stream(self) -> Stream: ...

    async def written_bytes(self) -> int:
        """Outside its volumes."""

    async def died_of_memory(self) -> bool:
        """For one that has stopped: whether its own memory limit killed init."""

    def snapshot(self) -> AbstractAsyncContextManager[SandboxSpec]:
        """For any number of sandboxes with its files as they are now, and its volumes."""


class NetworkNamespace(Protocol):
    """The sandboxes in one share an address, a loopback and a firewall."""

    id: str

    @property
    def address(self) -> str:
        """Known once a sandbox has started in it."""

    async def enforce(
        self, mode: NetworkMode, allow_hosts: Sequence[str], peers: Sequence[str]
    ) -> AddressFilter:
        """Returns what may be reached. Under an allowlist, connections are led to init's relay.

        `allow_hosts` are private hosts that the user allows. `peers` are other namespaces.
        """

    async def add_hosts(self, addresses: Mapping[str, str]) -> None:
        """Makes each name resolve to its address."""

    async def refusals(self) -> int:
        """How many packets the firewall has refused. Raises SandboxLost if the namespace died."""

    def check(self) -> None:
        """Raises SandboxLost if it is known to have died."""

    async def serve_proxy(self, protocol: Callable[[], asyncio.Protocol]) -> bool:
        """Serves the proxy's port directly, if it can. If not, init relays the calls."""


class CachedBundle(NamedTuple):
    volume: str
    digest: str


class BundleCache(Protocol):
    async def find(self, key: str) -> CachedBundle | None: ...

    async def add(self, key: str, fill: Callable[[str], Awaitable[None]]) -> CachedBundle:
        """`fill` is given an empty volume's name. If it fails, nothing is kept."""

    async def pack(self, volume: str, file: IO[bytes]) -> None: ...

    async def unpack(self, volume: str, file: IO[bytes]) -> None:
        """Raises ValueError if the file is damaged."""


class Removable(NamedTuple):
    kind: str
    name: str
    remove: Callable[[], object]
    bytes: int = 0


class Cleaner(Protocol):
    """Finds what can go on a backend that workers may share. It blocks, and may raise OSError."""

    def owners(self, known_alive: Collection[str] = ()) -> dict[str, bool]:
        """Whether each worker that owns anything may be alive."""

    def belongings(self, owner: str) -> list[Removable]:
        """In an order in which they can be removed."""

    def stopped(self) -> list[Removable]:
        """What this worker could not remove when it was done with it."""

    def announce_use(self) -> None:
        """Tells the other workers which images and bundles this one has used lately."""

    def excess(self, cap_bytes: float, spare_recent: bool = True) -> list[Removable]:
        """The least recently used images and bundles that must go, short of any in use."""

    def remove(self, found: Sequence[Removable]) -> list[Removable]:
        """Returns those that went."""


class Backend(Protocol):
    owner: str
    """The worker's name."""
    machine: Machine
    bundles: BundleCache
    builds: BuildLogs
    cleaner: Cleaner

    def prepare(self) -> None:
        """Raises BadInput if trials cannot run here. Otherwise it gets ready for the first."""

    async def problem(self) -> str | None:
        """Why no trial can run now."""

    def waiting(self) -> tuple[str, ...]:
        """What keeps sandboxes from starting for now, such as a quota, each as a phrase."""

    async def image(self, request: ImageRequest) -> Image:
        """Pulled or built, and the same for a whole sweep. It trusts what the worker trusts."""

    async def base_image(self, platform: str = "") -> Image:
        """The one from images/base, by default for the backend's own processor."""

    def volume(self) -> AbstractAsyncContextManager[str]:
        """An empty volume's name."""

    def network(self) -> AbstractAsyncContextManager[NetworkNamespace]:
        """It shows no trace of an earlier trial."""

    def start(self, spec: SandboxSpec, network: str) -> AbstractAsyncContextManager[Container]:
        """Runs init alone, in the namespace with that id. It ends if the worker dies."""
