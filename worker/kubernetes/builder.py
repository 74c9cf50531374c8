"""Builds an image with buildah, in a sandbox like any other but for its system-call filter.

Buildah needs a user namespace, which the default filter forbids. A step can read all that the
sandbox holds, so the logins go before the first one runs, and it is the worker that pushes.
"""

import asyncio
import base64
import json
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sweepyard.orchestrator.archive.build_logs import BuildLog
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import Network, Resources
from sweepyard.worker.backend import Image, Privileges, SandboxSpec, Volume
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.images.context import DOCKERFILE, pack_context
from sweepyard.worker.images.resolver import ImageBuild
from sweepyard.worker.kubernetes.registry import Layer, Registries, Repository, StoredImage
from sweepyard.worker.sandbox.entries import CHUNK, Entry
from sweepyard.worker.sandbox.indexes import Certificates, index_variables
from sweepyard.worker.sandbox.output import Tail
from sweepyard.worker.sandbox.sandbox import Command, Sandbox
from sweepyard.worker.sandbox.sandboxes import Sandboxes

_RESOURCES = Resources(cpus=8, memory_mb=8192)
_LEAST_STORAGE_MB = 50 * 1024
_PRIVILEGES = Privileges(security_options=("seccomp=unconfined", "apparmor=unconfined"))
_EVERYWHERE = ("0.0.0.0/0", "::/0")
_STORAGE = "/var/lib/containers"
_LOGINS, _ROOTS, _CONTEXT, _RESULT = (
    f"{_STORAGE}/{name}" for name in ("logins.json", "roots.pem", "context", "result")
)
_BUILD = f"""set -e
mkdir {_CONTEXT}
tar --extract --file {_CONTEXT}.tar --directory {_CONTEXT}
rm {_CONTEXT}.tar
buildah build --isolation chroot --format docker --pull=never --identity-label=false \
    --ulimit "nofile=$(ulimit -Hn):$(ulimit -Hn)" --ulimit "nproc=$(ulimit -Hu):$(ulimit -Hu)" \
    --file {_CONTEXT}/{DOCKERFILE} --tag localhost/result {_CONTEXT}
buildah push --quiet --disable-compression localhost/result dir:{_RESULT}
""".replace("    ", "")
_OUTPUT = 64 << 20
_LARGEST_CONFIG = 8 << 20


@dataclass(frozen=True)
class Builder:
    sandboxes: Sandboxes
    registries: Registries
    certificates: Certificates

    async def build(
        self, image: Image, build: ImageBuild, parents: Sequence[StoredImage], log: BuildLog
    ) -> tuple[dict[str, object], list[Layer]]:
        """`image` has buildah. Returns the result's config, and its layers in registries."""
        sandboxes, tail = self.sandboxes, Tail()
        limits = sandboxes.limits(_RESOURCES)
        limits = replace(limits, storage_mb=max(limits.storage_mb, _LEAST_STORAGE_MB))

        def output(data: bytes) -> None:
            log.write(data)
            tail(data)

        async with (
            sandboxes.volume() as volume,
            sandboxes.network(Network(mode="public"), _EVERYWHERE) as network,
        ):
            mounts, name = {_STORAGE: Volume(volume)}, f"build-{log.name}"
            spec = SandboxSpec(image, limits, mounts, privileges=_PRIVILEGES, name=name)
            async with sandboxes.open(network, spec) as sandbox:
                await self._pull(sandbox, parents, build.timeout, log)
                network.allow_hosts = build.allow_hosts
                await network.set_policy(network.policy)
                log.step("running the Dockerfile")
                await _send_context(sandbox, build)
                command = Command(
                    ["bash", "-c", _BUILD], timeout=build.timeout, output_limit=_OUTPUT
                )
                ended = await sandbox.run(command, output)
                said = f"\n{tail}\nIts whole log: {log.progress().log_command}"
                if ended.timed_out:
                    late = f"The image is not built after {build.timeout:g} s."
                    message = f"{late} Raise build_timeout_sec.{said}"
                    raise Fault(Outcome.SETUP_ERROR, message, transient=True)
                if ended.status:
                    over = f" in {limits.storage_mb} MB of disk" if sandbox.over_disk.done() else ""
                    raise build_fault(f"The image does not build{over}:{said}")
                log.step("pushing")
                return await self._take_result(sandbox, parents)

    async def _pull(
        self, sandbox: Sandbox, parents: Sequence[StoredImage], timeout: float, log: BuildLog
    ) -> None:
        hosts = {Repository.of(each.image.reference).host for each in parents}
        logins = {host: await asyncio.to_thread(self.registries.login, host) for host in hosts}
        auths = {
            host: {"auth": base64.b64encode(":".join(login).encode()).decode()}
            for host, login in logins.items()
            if login
        }
        roots = b"".join((*self.certificates.public, *self.certificates.private))
        await sandbox.write({_LOGINS: json.dumps({"auths": auths}).encode(), _ROOTS: roots})
        env = {**index_variables(), "REGISTRY_AUTH_FILE": _LOGINS, "SSL_CERT_FILE": _ROOTS}
        for reference in (each.image.reference for each in parents):
            log.step(f"pulling {reference}")
            verifies = Repository.of(reference).host != self.registries.plain_host
            argv = ["buildah", "pull", "--quiet", f"--tls-verify={verifies}", reference]
            if (await sandbox.run(Command(argv, env=env, timeout=timeout), said := Tail())).status:
                raise build_fault(
                    f"The builder cannot pull {reference}: {str(said) or 'timed out'}"
                )
        await sandbox.reset(absent=[_LOGINS])

    async def _take_result(
        self, sandbox: Sandbox, parents: Sequence[StoredImage]
    ) -> tuple[dict[str, object], list[Layer]]:
        """The parents' layers are in registries already, and only the rest leave the pod."""
        known = {layer.diff_id: layer for parent in parents for layer in parent.layers}
        try:
            manifest = json.loads(await sandbox.read(f"{_RESULT}/manifest.json") or b"")
            path = _blob(manifest["config"]["digest"])
            config = json.loads(await sandbox.read(path, _LARGEST_CONFIG) or b"")
            diff_ids = config["rootfs"]["diff_ids"]
            return config, [known.get(x) or await self._push(sandbox, x) for x in diff_ids]
        except (KeyError, TypeError, ValueError) as error:
            raise Fault(Outcome.SETUP_ERROR, f"The build left no image: {error!r}") from error

    async def _push(self, sandbox: Sandbox, diff_id: str) -> Layer:
        with tempfile.TemporaryFile() as packed:
            argv = ["pigz", "--fast", "--no-name", "--stdout", _blob(diff_id)]
            if (await sandbox.run(Command(argv, output_limit=None), packed.write)).status:
                raise ValueError(f"the layer {diff_id} is missing")
            digest, size = await asyncio.to_thread(self.registries.upload, packed)
        return Layer(self.registries.own, digest, size, "gzip", diff_id)


async def _send_context(sandbox: Sandbox, build: ImageBuild) -> None:
    with tempfile.TemporaryFile() as packed:
        await asyncio.to_thread(pack_context, build.context, build.dockerfile, packed)
        chunks = iter(partial(packed.read, CHUNK), b"")
        await sandbox.put([Entry(f"{_CONTEXT}.tar", stat.S_IFREG | 0o600, 0, chunks=chunks)])


def _blob(digest: str) -> str:
    return f"{_RESULT}/{digest.removeprefix('sha256:')}"
