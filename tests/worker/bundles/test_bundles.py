import asyncio
import hashlib
import json
import re
import tarfile
import uuid
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from structlog.testing import capture_logs

from sweepyard.orchestrator.archive.build_logs import read_build_log
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.backend import BUNDLE_MOUNT, SandboxSpec
from sweepyard.worker.backends import open_backend
from sweepyard.worker.bundles import Bundles
from sweepyard.worker.sandbox.sandbox import Command
from sweepyard.worker.sandbox.sandboxes import Sandboxes
from tests.harness_folders import commit, resolve, write_harness
from tests.task_files import write_files


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "archive"))


@pytest.fixture
async def new_worker(store):
    # Every worker finishes sharing its bundles before any of their volumes is removed.
    async with AsyncExitStack() as stack, AsyncExitStack() as sharing:

        async def new_worker(store=store):
            settings = load_settings()
            opened = open_backend(settings, store, f"test-{uuid.uuid4().hex}", nullcontext)
            backend = await stack.enter_async_context(opened)
            sandboxes = Sandboxes(backend, settings.sandbox)
            bundles = Bundles(backend, sandboxes, store, settings, nullcontext)
            worker = SimpleNamespace(backend=backend, sandboxes=sandboxes, bundles=bundles)
            stack.callback(forget_bundles, worker)
            sharing.push_async_callback(worker.bundles.close)
            return worker

        yield new_worker


@pytest.fixture
async def worker(new_worker):
    return await new_worker()


@pytest.fixture
def recipe(tmp_path, store):
    """Makes a recipe that no other test, and no earlier run, has built."""

    def recipe(code=None, **keys):
        keys["build"] = f"{keys.get('build', '')}\n: {uuid.uuid4()}"
        return resolve(write_harness(tmp_path / "harness", code, **keys), store=store).recipe

    return recipe


def forget_bundles(worker):
    api = worker.backend.engine.api
    for volume in worker.backend.engine.last_used:
        if not volume.startswith("sweepyard-bundle-"):
            continue
        for each in (
            api.volumes({"name": volume.rpartition("-")[0], "dangling": True})["Volumes"] or ()
        ):
            api.remove_volume(each["Name"])


async def output_of(worker, bundle, script):
    sandboxes, output = worker.sandboxes, bytearray()
    spec = SandboxSpec(await worker.backend.base_image(), sandboxes.limits(), bundle.mounts)
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, spec) as box,
    ):
        await box.run(
            Command(["sh", "-c", script], user="nobody", cwd=f"{BUNDLE_MOUNT}/src"), output.extend
        )
    return output.decode()


def events(logs):
    return [each["event"] for each in logs if each["event"].startswith("bundle.")]


async def test_waiting_trials_and_later_workers_share_one_build(worker, new_worker, recipe):
    mine = recipe()
    with capture_logs() as logs:
        first, second = (asyncio.create_task(worker.bundles.get(mine)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        bundle = await second
        rerun = mine.model_copy(update={"run": "other", "env": {"A": "b"}})

        assert await (await new_worker()).bundles.get(rerun) == bundle
    assert events(logs) == ["bundle.building", "bundle.built"]


async def test_another_engine_gets_the_bundle_from_s3(new_worker, recipe, s3_archive, tmp_path):
    store = open_store(s3_archive)
    recipe(build="umask 077; head -c 9 /dev/urandom | base64 > made; ln -s made link")
    mine, worker = resolve(tmp_path / "harness", store=store).recipe, await new_worker(store)
    built = await worker.bundles.get(mine)
    made = await output_of(worker, built, "cat link")
    await worker.bundles.close()
    forget_bundles(worker)

    restored = await worker.bundles.get(mine)

    assert restored.volume != built.volume
    assert restored.digest == built.digest
    assert await output_of(worker, restored, "cat link") == made
    assert len(made) == 13


async def test_a_damaged_bundle_in_the_archive_is_built_again(worker, recipe, store):
    mine = recipe(build="head -c 3000000 /dev/urandom > large")
    await worker.bundles.get(mine)
    await worker.bundles.close()
    forget_bundles(worker)
    [key] = store.keys("bundles/")
    store.write(key, store.read(key)[:2_000_000])

    with capture_logs() as logs:
        bundle = await worker.bundles.get(mine)

    assert events(logs) == ["bundle.damaged", "bundle.building", "bundle.built"]
    assert await output_of(worker, bundle, "wc -c < large") == "3000000\n"


async def test_an_archive_inside_the_home_gets_no_copy(new_worker, recipe, tmp_path):
    store = open_store(load_settings().archive)
    recipe()

    bundles = (await new_worker(store)).bundles
    await bundles.get(resolve(tmp_path / "harness", store=store).recipe)
    await bundles.close()

    assert list(store.keys("bundles/")) == []


async def test_a_worker_clones_the_resolved_commit_and_gives_the_build_no_secret(
    worker, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2")
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:hunter2@127.0.0.1:1/simple")
    repository = write_harness(tmp_path / "repository", {"code": "first\n"}, build="env > seen")
    pinned = commit(repository)
    mine = resolve(f"git+file://{repository}@main").recipe
    commit(write_files(repository, {"code": "second\n"}))

    bundle = await worker.bundles.get(mine)

    output = await output_of(worker, bundle, "cat code seen")
    assert (bundle.version, output.splitlines()[0]) == (pinned, "first")
    assert "PIP_INDEX_URL=http://127.0.0.1:1/simple" in output
    assert "hunter2" not in output


async def test_a_folder_that_holds_the_workers_key_is_not_built(new_worker, recipe, monkeypatch):
    key = "sk-proj-4f9Qz7LmX2vB8nR1tY6wK3"
    mine = recipe({"notes.txt": key})
    monkeypatch.setenv("OPENAI_API_KEY", key)

    with pytest.raises(Fault, match=r"notes\.txt holds .* OPENAI_API_KEY") as raised:
        await (await new_worker()).bundles.get(mine)

    assert (raised.value.outcome, raised.value.transient) == (Outcome.SETUP_ERROR, False)


async def test_a_failed_build_is_explained_once_and_leaves_nothing(worker, recipe, store):
    mine = recipe(build="echo no such compiler; false; echo went on")
    with capture_logs() as logs:
        for _ in range(2):
            with pytest.raises(Fault, match=r"exited with 1:\nno such compiler$") as raised:
                await worker.bundles.get(mine)

    assert (raised.value.outcome, raised.value.transient) == (Outcome.SETUP_ERROR, False)
    [building] = (each for each in logs if each["event"] == "bundle.building")
    assert not worker.backend.engine.api.volumes({"name": building["key"]})["Volumes"]
    name = re.search(r"`sweepyard builds (\S+)`", str(raised.value))[1]
    assert read_build_log(store, name).endswith("echo went on\nno such compiler\n")


async def test_a_release_is_downloaded_checked_and_unpacked(worker, recipe, tmp_path):
    program = write_files(tmp_path, {"tool": "#!/bin/sh\necho released"}) / "tool"
    program.chmod(0o700)
    release = Path(tmp_path, "tool-1.2.tar.gz")
    with tarfile.open(release, "w:gz") as tar:
        tar.add(program, "tool")
    source = {"url": f"file://{tmp_path}/tool-{{version}}.tar.gz", "version": "1.2"}
    checksum = hashlib.sha256(release.read_bytes()).hexdigest()

    bundle = await worker.bundles.get(
        recipe(source=source | {"sha256": checksum}, install='mv tool "$PREFIX/bin"')
    )

    assert (bundle.version, await output_of(worker, bundle, "../bin/tool")) == ("1.2", "released\n")
    with pytest.raises(Fault, match=f"has the sha256 {checksum}"):
        await worker.bundles.get(recipe(source=source | {"sha256": "0" * 64}))


async def test_a_package_that_conda_forge_lacks_is_named(worker, recipe):
    with pytest.raises(Fault, match=r"conda-forge has no .*python=0\.1.*runtime_version"):
        await worker.bundles.get(recipe(runtime="python", runtime_version="0.1"))


PYPROJECT = """
[project]
name = "my-agent"
version = "1"
dependencies = ["idna"]
scripts = {agent = "mine.main:main"}
"""
PACKAGE = {"name": "agent", "version": "1.0.0", "bin": "out.js", "dependencies": {"ms": "2"}}
ORDINARY = {
    "python": (
        "pip install .",
        {"pyproject.toml": PYPROJECT, "mine/__init__.py": "", "mine/gone.py": ""},
        ("mine/main.py", "import idna\ndef main(): print('{}')"),
    ),
    "node": (
        "npm install && npm run build && npm install --global .",
        {
            "package.json": json.dumps(PACKAGE | {"scripts": {"build": "cp in.js out.js"}}),
            "mine/gone.py": "",
        },
        ("in.js", "require('ms'); if (process.argv[1] == __filename) console.log('{}')"),
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("runtime", ORDINARY)
async def test_an_edit_rebuilds_only_the_code_and_leaves_none_of_the_old(
    worker, store, tmp_path, runtime
):
    build, files, (path, code) = ORDINARY[runtime]
    folder = write_harness(tmp_path / "harness", files, runtime=runtime, build=build)
    look = "/opt/harness/bin/agent; find /opt/harness/ -name 'gone.*' | grep -c ."

    write_files(folder, {path: code.format("first")})
    first = await worker.bundles.get(resolve(folder, store=store).recipe)
    write_files(folder, {path: code.format("later")}).joinpath("mine/gone.py").unlink()
    later = await worker.bundles.get(resolve(folder, store=store).recipe)

    assert (later.volume, later.digest != first.digest) == (first.volume, True)
    assert await output_of(worker, later, look) == "later\n0\n"
    assert (await output_of(worker, first, look)).startswith("first\n")


@pytest.mark.heavy
async def test_a_recipe_that_cannot_be_built_in_two_is_built_whole(worker, store, tmp_path):
    scripts = {"build": "echo made > node_modules/made"}
    files = {"package.json": json.dumps(PACKAGE | {"scripts": scripts})}
    write_harness(tmp_path / "harness", files, runtime="node", build="npm install && npm run build")

    bundle = await worker.bundles.get(resolve(tmp_path / "harness", store=store).recipe)

    assert bundle.code_volume is None
    assert await output_of(worker, bundle, "cat node_modules/made") == "made\n"


_STARTS_SLOWLY = """
const fs = require("fs");
try { fs.writeFileSync(`${__dirname}/litter`, ""); } catch {}
fs.writeFileSync(`${process.env.SWEEPYARD_CACHE_DIR}/made`, "once");
fetch(process.env.OPENAI_BASE_URL, {method: "POST"}).then(() => require("./late.js"));
setInterval(() => {}, 1000);
"""


@pytest.mark.heavy
async def test_a_node_harness_starts_from_a_cache_that_its_commands_know_nothing_of(
    worker, recipe, monkeypatch
):
    network = Mock(wraps=worker.sandboxes.network)
    monkeypatch.setattr(worker.sandboxes, "network", network)
    files = {"a.js": _STARTS_SLOWLY, "late.js": "require('child_process').execSync('env > /tmp/e')"}
    run = 'exec node "$SWEEPYARD_HARNESS_DIR/a.js"'
    bundle = await worker.bundles.get(recipe(files, runtime="node", run=run))
    assert [call.args[0].mode for call in network.call_args_list] == ["public", "none"]

    late = "HOME=/tmp NODE_DEBUG_NATIVE=COMPILE_CACHE ../bin/node late.js 2>&1"
    said = await output_of(worker, bundle, f"{late}; grep -c '^NODE_[OC]' /tmp/e")
    kept = await output_of(worker, bundle, "cat ../cache/made; test -e litter && echo litter")

    assert re.search(r"late\.js was accepted", said)
    assert said.endswith("\n0\n")
    assert kept == "once"
