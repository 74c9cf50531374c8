"""Starts a Node harness once after its build, so that no trial compiles its start-up code again.

It runs as in a trial, from a read-only bundle, until a stand-in for the model refuses its first
call. Only the cache is kept. A harness that fails here has a smaller cache, and nothing worse.
"""

import json
import uuid
from dataclasses import replace

from sweepyard.orchestrator.spec.harness import Harness, Recipe
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.backend import BUNDLE_MOUNT, SandboxSpec, Volume
from sweepyard.worker.bundles.launch import CACHE, Round, launch
from sweepyard.worker.sandbox.output import Output
from sweepyard.worker.sandbox.sandbox import Command
from sweepyard.worker.sandbox.sandboxes import Sandboxes

_TIMEOUT = 600  # An emulated processor is ten times slower.
_PORT = 8400
_WRITABLE = "/mnt/bundle"
# The cache alone is writable, by way of a link that leads out of the bundle.
_SAVED = CACHE.replace(BUNDLE_MOUNT, _WRITABLE)
_OPEN_CACHE = f"mkdir -p /tmp/cache/v8 && ln -sT /tmp/cache {_SAVED}"
_KEEP_CACHE = f"rm {_SAVED} && chmod -R a+rX /tmp/cache && mv /tmp/cache {_SAVED}"
_REFUSAL = json.dumps({"error": {"type": "invalid_request_error", "message": "Only a warm-up."}})
# Node saves its cache as it exits. A harness that tries again is told to, by a signal.
_SAVE_ON_SIGNAL = "process.on('SIGTERM', () => process.exit());"
_DRIVER = f"""
const script = process.argv[1];
const env = {{ ...process.env, NODE_OPTIONS: "-r /tmp/save.cjs" }};
const server = require("node:http").createServer((request, response) => {{
  if (request.method === "POST") setTimeout(() => process.kill(-server.harness.pid), 10_000);
  response.writeHead(400, {{ "content-type": "application/json" }}).end('{_REFUSAL}');
}});
server.listen({_PORT}, "127.0.0.1", () => {{
  server.harness = require("node:child_process")
    .spawn("/bin/sh", ["-c", script], {{ env, stdio: "inherit", detached: true }})
    .on("exit", () => process.exit());
}});
"""


async def warm_up(sandboxes: Sandboxes, recipe: Recipe, build: SandboxSpec, output: Output) -> None:
    """`build` is the sandbox in which the bundle was made."""
    volume = build.volumes[BUNDLE_MOUNT].name
    mounts = {BUNDLE_MOUNT: Volume(volume, read_only=True), _WRITABLE: Volume(volume)}
    spec = replace(build, volumes=mounts, env={}, workdir="/workspace")
    turn = Round(
        prompt="Say hello.",
        number=1,
        conversation=str(uuid.uuid4()),
        model="warm-up",
        base_url=f"http://127.0.0.1:{_PORT}",
        token="none",
        home="/root",
        workdir=spec.cwd,
    )
    started = launch(Harness(label=recipe.name, recipe=recipe), turn)
    driver = [f"{BUNDLE_MOUNT}/runtime/bin/node", "--eval", _DRIVER, "--", started.script]
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, spec) as sandbox,
    ):
        await sandbox.write(started.files | {"/tmp/save.cjs": _SAVE_ON_SIGNAL.encode()})
        await sandbox.run(Command(["/bin/sh", "-c", _OPEN_CACHE]), output)
        await sandbox.run(Command(driver, env=started.env, timeout=_TIMEOUT), output)
        await sandbox.run(Command(["/bin/sh", "-c", _KEEP_CACHE]), output)
