"""Puts the Kubernetes backend together from its parts."""

import asyncio
import os
import platform
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial

from sweepyard.orchestrator.archive.store import Store, open_store
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import NetworkMode, Resources
from sweepyard.worker.backend import (
    UNLIMITED_MB,
    Backend,
    BundleCache,
    Cleaner,
    Container,
    Image,
    ImageRequest,
    Machine,
    NetworkNamespace,
    SandboxLost,
    SandboxSpec,
)
from sweepyard.worker.images.platforms import canonical_platform, processor, uname_architecture
from sweepyard.worker.images.resolver import TaskImages
from sweepyard.worker.kubernetes import preflight, proof
from sweepyard.worker.kubernetes.api import Api, ApiError, Json
from sweepyard.worker.kubernetes.builder import Builder
from sweepyard.worker.kubernetes.bundles import RegistryBundles
from sweepyard.worker.kubernetes.cleaner import NamespaceCleaner
from sweepyard.worker.kubernetes.images import RegistryImages, require_platform
from sweepyard.worker.kubernetes.manifests import Manifests, Member, label_of
from sweepyard.worker.kubernetes.network import NoFirewall, PodNetwork
from sweepyard.worker.kubernetes.pod import Cluster, Pod
from sweepyard.worker.kubernetes.pods import Pods
from sweepyard.worker.kubernetes.registry import Registries, StoredImage
from sweepyard.worker.once import Exclusive, Once
from sweepyard.worker.sandbox.host_addresses import HostAddresses
from sweepyard.worker.sandbox.indexes import trusted_certificates
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.sandboxes import Sandboxes

# More than any node has, since it is for the cluster to find one.
_CORES, _GPUS = 512, 256
_DOCTOR_SECONDS = 120

_trials_network = ContextVar[PodNetwork | None]("trials_network", default=None)
"""That of the first pod of the trial which is asking."""


@asynccontextmanager
async def open_kubernetes(
    settings: Settings, store: Store, owner: str, exclusive: Exclusive
) -> AsyncIterator[Backend]:
    async with aclosing(KubernetesBackend(settings, store, owner, exclusive)) as backend:
        yield backend


def describe(settings: Settings) -> str:
    """Raises BadInput unless a worker could run trials here."""

    async def examine() -> str:
        store = open_store(str(settings.home))
        async with aclosing(KubernetesBackend(settings, store, "doctor", nullcontext)) as backend:
            return await backend.examine()

    return asyncio.run(examine())


class KubernetesBackend:
    def __init__(self, settings: Settings, store: Store, owner: str, exclusive: Exclusive) -> None:
        assert settings.sandbox.kubernetes
        self.owner, self._settings = owner, (own := settings.sandbox.kubernetes)
        self._platform = canonical_platform(own.architecture or platform.machine())
        gpus = (own.gpu,) * _GPUS if own.gpu else ()
        architecture = uname_architecture(self._platform)
        self.machine = Machine(
            _CORES, UNLIMITED_MB, architecture, gpus, settings.home, is_cluster=True
        )
        self.api, self._registries = Api(own.namespace), Registries(own.registry)
        self._pods = Pods(self.api, label_of(owner), own.wait_seconds)
        self._sandboxes = Sandboxes(self, settings.sandbox)
        builder = Builder(self._sandboxes, self._registries, trusted_certificates())
        self._store = RegistryImages(
            builder, lambda: self._pod_image, self._platform, store, exclusive
        )
        self._images, self.builds = TaskImages(self._store), self._store.builds
        self._bundles = RegistryBundles(self._registries)
        self.bundles: BundleCache = self._bundles
        self.cleaner: Cleaner = NamespaceCleaner(self.api, owner, self._pods.held)
        self._host = HostAddresses([settings.redis_url, self.api.host], _no_addresses)
        self._networks: dict[str, PodNetwork] = {}
        self._volumes: dict[str, AsyncExitStack] = {}
        self._claims = Once(keep_seconds=24 * 3600)
        self._proof: asyncio.Task[dict[NetworkMode, str]] | None = None
        self._unfit: str | None = None
        """What the last proof found, if no trial could run."""

    def prepare(self) -> None:
        spec = self._proofs_spec
        example = self._cluster.manifests.pod([Member(spec)], spec.image.reference, [], "")
        preflight.require_access(self.api, example)
        self._proven()

    async def examine(self) -> str:
        self.prepare()
        try:
            reasons = await asyncio.wait_for(asyncio.shield(self._proven()), _DOCTOR_SECONDS)
        except TimeoutError:
            late = f"A first pod has not run after {_DOCTOR_SECONDS} s."
            raise BadInput(" ".join((late, *self.waiting()))) from None
        except (Fault, SandboxLost, OSError) as error:
            raise BadInput(f"A first pod failed: {error}") from error
        if reasons:
            raise BadInput(_refusal(next(iter(reasons)), reasons))
        return f"namespace {self.api.namespace} at {self.api.host}: network policies hold"

    async def problem(self) -> str | None:
        try:
            await asyncio.to_thread(self.api.call, "GET", "pods", limit="1", labelSelector="none")
        except ApiError as error:
            return str(error)
        if self._unfit:
            self._proven()
        return self._unfit

    def waiting(self) -> tuple[str, ...]:
        return self._pods.waiting()

    async def image(self, request: ImageRequest) -> Image:
        return self._startable(await self._images.get(request))

    async def base_image(self, platform: str = "") -> Image:
        return self._startable(await self._images.base(platform))

    @asynccontextmanager
    async def volume(self) -> AsyncIterator[str]:
        """It is made with the first pod that mounts it."""
        name = f"sweepyard-{secrets.token_hex(12)}"
        try:
            async with self._volumes.setdefault(name, AsyncExitStack()):
                yield name
        finally:
            del self._volumes[name]
            self._claims.forget(name)

    @asynccontextmanager
    async def network(self) -> AsyncIterator[NetworkNamespace]:
        reasons = await asyncio.shield(self._proven())

        def require(mode: NetworkMode) -> None:
            if mode in reasons:
                raise Fault(Outcome.SETUP_ERROR, _refusal(mode, reasons))

        with self._network(require) as network:
            yield network

    @asynccontextmanager
    async def start(self, spec: SandboxSpec, network: str) -> AsyncIterator[Container]:
        async with (
            self._networks[network].holding(spec) as pod,
            pod.sandbox(spec) as container,
        ):
            if not (first := _trials_network.get()) or not first.pod:
                _trials_network.set(self._networks[network])
            yield container
            for name in (each.name for each in spec.volumes.values()):
                if file := self._bundles.filling.get(name):
                    await pod.pack(name, file)

    async def aclose(self) -> None:
        if self._proof:
            self._proof.cancel()
            await asyncio.gather(self._proof, return_exceptions=True)
        self._pods.close()
        await self.api.aclose()

    @cached_property
    def _pod_image(self) -> StoredImage:
        return preflight.pod_image(self._registries, self._platform)

    @cached_property
    def _cluster(self) -> Cluster:
        tools = f"tools-{self._pod_image.image.id[-32:]}"
        architecture, owners = processor(self._platform), _own_pod(self.api)
        manifests = Manifests(self._settings, self.owner, architecture, tools, owners)
        return Cluster(self.api, self._pods, manifests)

    @property
    def _proofs_spec(self) -> SandboxSpec:
        limits = self._sandboxes.limits(Resources(cpus=0.5, memory_mb=128, storage_mb=64))
        return SandboxSpec(self._pod_image.image, limits, name="proof")

    def _startable(self, image: Image) -> Image:
        require_platform(image.reference, image.platform, self._platform)
        return replace(image, local_id=self._store.references[image.local_id])

    @contextmanager
    def _network(self, require: Callable[[NetworkMode], None]) -> Iterator[PodNetwork]:
        network = PodNetwork(self._pod, self._host, self._settings.closed_ranges, require)
        self._networks[network.id] = network
        try:
            yield network
        finally:
            del self._networks[network.id]

    @asynccontextmanager
    async def _pod(self, specs: Sequence[SandboxSpec]) -> AsyncIterator[Pod]:
        volumes = {each.name: each for spec in specs for each in spec.volumes.values()}
        for name in (name for name, each in volumes.items() if each.shared_within):
            claim = self._cluster.manifests.claim(name, specs[0].limits.storage_mb)
            making = partial(self._volumes[name].enter_async_context, self._pods.claim(claim))
            await self._claims.get(name, making)
        bundles, earlier = self._bundles.among(volumes), _trials_network.get()
        image = await self._bundles.image_with(self._pod_image, bundles)
        pod = Pod(self._cluster, specs, bundles)
        async with pod.running(image, first=not (earlier and earlier.pod)):
            preflight.require_same_code(self._registries, pod.sources)
            yield pod

    def _proven(self) -> asyncio.Task[dict[NetworkMode, str]]:
        """One that ended in an outage is made again."""
        failure = self._proof and self._proof.done() and self._proof.exception()
        if not self._proof or (failure and not isinstance(failure, BadInput)):
            self._proof = asyncio.create_task(self._prove())
            self._proof.add_done_callback(self._note_proof)
        return self._proof

    def _note_proof(self, done: asyncio.Task[dict[NetworkMode, str]]) -> None:
        if done.cancelled():
            return
        if failure := done.exception():
            self._unfit = f"A first pod failed: {failure}"
        else:
            none_holds = len(reasons := done.result()) == len(proof.MODES)
            self._unfit = _refusal("none", reasons) if none_holds else None

    async def _prove(self) -> dict[NetworkMode, str]:
        with self._network(lambda _: None) as namespace:
            network = SandboxNetwork(namespace, ())
            try:
                async with self._sandboxes.open(network, self._proofs_spec) as sandbox:
                    return await proof.unenforced(namespace, network, sandbox)
            except NoFirewall as error:
                return dict.fromkeys(proof.MODES, str(error))


def _refusal(mode: NetworkMode, reasons: dict[NetworkMode, str]) -> str:
    alike = ", ".join(f"`{each}`" for each, reason in reasons.items() if reason == reasons[mode])
    return f"This cluster cannot enforce the network policy {alike}: {reasons[mode]}."


def _own_pod(api: Api) -> list[Json]:
    """As an owner, with which the cluster deletes the worker's pods."""
    name, uid = os.getenv("SWEEPYARD_POD_NAME"), os.getenv("SWEEPYARD_POD_UID")
    if not (name and uid and api.namespace == api.own_namespace):
        return []
    return [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}]


async def _no_addresses() -> list[str]:
    """Each pod closes those of its own node."""
    return []
