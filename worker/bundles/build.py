"""Runs a harness's build in a sandbox that has the public network and no secret."""

import asyncio
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from sweepyard.orchestrator.archive.build_logs import STEP_MARK, BuildLog
from sweepyard.orchestrator.archive.store import Store
from sweepyard.orchestrator.formats.harnesses.runtimes import RUNTIMES
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.task import Network, Resources
from sweepyard.worker.backend import BUNDLE_MOUNT, Image, SandboxSpec, Volume
from sweepyard.worker.build_faults import build_fault
from sweepyard.worker.bundles.inputs import CODE_MOUNT, CODE_SCRIPT, BuildInputs
from sweepyard.worker.bundles.sources import download, fetch_code
from sweepyard.worker.bundles.warm_up import warm_up
from sweepyard.worker.sandbox.indexes import index_variables
from sweepyard.worker.sandbox.output import Tail
from sweepyard.worker.sandbox.sandbox import Command, Sandbox
from sweepyard.worker.sandbox.sandboxes import Sandboxes

_TIMEOUT = 3600
_OUTPUT = 64 << 20
_RESOURCES = Resources(cpus=8, memory_mb=8192)
_SCRIPT = "/tmp/build.sh"


class Builder:
    def __init__(self, sandboxes: Sandboxes, store: Store, settings: Settings) -> None:
        self._sandboxes, self._store, self._settings = sandboxes, store, settings
        self._cache = settings.cache / "conda"

    async def build(
        self, inputs: BuildInputs, image: Image, log: BuildLog, under: str | None, volume: str
    ) -> None:
        """`under` is the volume of the dependencies, for a build of the code alone."""
        env = index_variables()
        env["SWEEPYARD_PACKAGE"] = inputs.source.package or ""
        mounts = {BUNDLE_MOUNT: Volume(volume)}
        if under:
            mounts = {BUNDLE_MOUNT: Volume(under, read_only=True), CODE_MOUNT: Volume(volume)}
        limits = self._sandboxes.limits(_RESOURCES)
        spec, tail = SandboxSpec(image, limits, mounts, env, name=f"build-{log.name}"), Tail(3000)

        log.step("fetching the source")

        def output(data: bytes) -> None:
            log.write(data)
            tail(data)

        async with (
            self._sandboxes.network(Network(mode="public")) as network,
            self._sandboxes.open(network, spec) as sandbox,
        ):
            await self._upload_inputs(sandbox, inputs, log)
            argv = ["bash", _SCRIPT, *_announced(inputs.commands)]
            ended = await sandbox.run(Command(argv, timeout=_TIMEOUT, output_limit=_OUTPUT), output)
        if ended.status:
            how = f"ran past {_TIMEOUT} s" if ended.timed_out else f"exited with {ended.status}"
            said = "\n".join(x for x in str(tail).splitlines() if not x.startswith(STEP_MARK))
            whole = log.progress().log_command
            raise build_fault(f"The harness's build (`{whole}` has its log) {how}:\n{said}")
        if inputs.warm_up and not under:
            log.step("starting it once, with no network, to cache its compiled code")
            await warm_up(self._sandboxes, inputs.warm_up, spec, log.write)

    async def _upload_inputs(self, sandbox: Sandbox, inputs: BuildInputs, log: BuildLog) -> None:
        self._cache.mkdir(parents=True, exist_ok=True)
        with ExitStack() as kept:
            # Beside the packages' cache, so that files are linked and not copied.
            scratch = Path(kept.enter_context(tempfile.TemporaryDirectory(dir=self._cache)))
            source, architecture = inputs.source, inputs.architecture
            fetching = asyncio.to_thread(fetch_code, source, self._store, self._settings, kept)
            if code := await fetching:
                await sandbox.upload(code, CODE_MOUNT)
            await sandbox.write({f"{CODE_MOUNT}/{k}": v.encode() for k, v in inputs.files.items()})
            if source.url:
                await asyncio.to_thread(download, source, architecture, scratch / "download")
                await sandbox.upload(scratch / "download", "/tmp/download")
            prefixes = {
                f"{BUNDLE_MOUNT}/runtime": inputs.packages,
                "/opt/build": inputs.build_packages,
            }
            for prefix, specs in prefixes.items():
                if specs:
                    # Most workers never need it, and it is slow to import.
                    from sweepyard.worker.bundles import conda

                    log.step(f"installing {', '.join(specs)} from conda-forge")
                    folder = scratch / Path(prefix).name
                    await conda.install(
                        specs, folder, prefix=prefix, architecture=architecture, cache=self._cache
                    )
                    await sandbox.upload(folder, prefix)
        script = CODE_SCRIPT if inputs.over else RUNTIMES / "build.sh"
        await sandbox.write({_SCRIPT: script.read_bytes()})


def _announced(commands: Sequence[str]) -> Iterator[str]:
    """Each command, after one that names it as a step."""
    for number, command in enumerate(commands, 1):
        step = f"step {number} of {len(commands)}: {_first_line(command):.100}"
        yield f"printf '%s\\n' {shlex.quote(STEP_MARK + step)}"
        yield command
    yield f"echo '{STEP_MARK}finishing'"


def _first_line(command: str) -> str:
    return command.strip().partition("\n")[0].removeprefix("# ")
