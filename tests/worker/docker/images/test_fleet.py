"""Workers that share only an archive and a lock."""

import asyncio
import json
import uuid
from collections import defaultdict
from contextlib import nullcontext

import pytest
import structlog

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import ImageSource
from sweepyard.worker.backend import ImageRequest
from sweepyard.worker.docker.images.cache import ImageCache
from sweepyard.worker.docker.images.resolver import BundledImages, EngineImages
from sweepyard.worker.images import names
from sweepyard.worker.images.resolver import TaskImages
from sweepyard.worker.sandbox.indexes import Certificates
from tests.task_files import write_files
from tests.worker.docker.images.loopback_registry import Registry


def task_images(bench, exclusive, share):
    engine = bench.backend.engine
    cache = ImageCache(engine, bench.store, exclusive, share)
    bundled, offline = BundledImages(engine, cache), nullcontext()
    return TaskImages(EngineImages(engine, cache, bundled, lambda _: offline, Certificates()))


@pytest.fixture
def get(bench, tmp_path, forget):
    """Asks a new worker, or the one given, for an image."""
    locks, got = defaultdict(asyncio.Lock), []

    def worker():
        return task_images(bench, locks.__getitem__, share=True)

    async def get(sweep="one", images=None, **source):
        request = ImageRequest(ImageSource(**source), tmp_path, sweep=sweep)
        got.append(await (images or worker()).get(request))
        return got[-1]

    get.worker = worker
    yield get
    for image in got:
        forget(image)


@pytest.fixture
def registry(bench):
    with Registry(bench.backend.engine.architecture) as registry:
        yield registry
        registry.shutdown()


def unknown_name():
    """On loopback, should anything ask its registry."""
    return f"127.0.0.1:1/{uuid.uuid4().hex}"


def small_context(folder):
    write_files(
        folder / "context", {"Dockerfile": "FROM scratch\nCOPY file /", "file": uuid.uuid4().hex}
    )


async def test_an_image_is_built_once_however_many_trials_and_workers_wait(get, forget, tmp_path):
    small_context(tmp_path)
    workers = [get.worker(), get.worker()]
    with structlog.testing.capture_logs() as events:
        first, *rest = await asyncio.gather(
            *(get(images=each, context="context") for each in workers * 5)
        )
        forget(first)
        rest.append(await get(sweep="two", context="context"))
    assert {image.id for image in rest} == {first.id}
    assert [each["event"] for each in events].count("image.building") == 1


async def test_a_failed_build_is_not_repeated_for_each_trial_that_waited(get, tmp_path):
    write_files(tmp_path / "context", {"Dockerfile": "FROM scratch\nCOPY missing /"})
    images = get.worker()
    with structlog.testing.capture_logs() as events:
        trials = (get(images=images, context="context") for _ in range(5))
        faults = await asyncio.gather(*trials, return_exceptions=True)
    assert {fault.outcome for fault in faults} == {Outcome.SETUP_ERROR}
    assert len(events) == 1


async def test_a_tag_means_one_image_for_the_whole_sweep(get, registry, forget):
    before = registry.push()
    first, *_ = await asyncio.gather(*(get(reference=registry.image) for _ in range(4)))
    assert (first.reference, registry.downloads) == (before, 1)

    after = registry.push()
    forget(first)
    assert (await get(sweep="two", reference=registry.image)).reference == after
    assert (await get(reference=registry.image)).id == first.id


async def test_an_image_that_no_registry_has_reaches_other_workers(bench, get, forget, tmp_path):
    small_context(tmp_path)
    local, name = await get(context="context"), unknown_name()
    bench.backend.engine.api.tag(local.id, name)
    forget(await get(reference=name))
    assert (await get(reference=name)).id == local.id


async def test_a_local_image_outlasts_the_users_own_name_for_it(bench, tmp_path, get):
    small_context(tmp_path)
    engine, name = bench.backend.engine, unknown_name()
    local = await get(context="context")
    engine.api.tag(local.id, name)
    engine.api.remove_image(local.reference)

    def alone():
        return task_images(bench, nullcontext, share=False)

    await get(images=alone(), reference=name)
    engine.api.remove_image(name)
    assert (await get(images=alone(), reference=name)).id == local.id


async def test_only_the_names_that_came_with_a_pull_are_ours_to_evict(bench, get, registry):
    api, users = bench.backend.engine.api, f"{unknown_name()}:mine"
    registry.push()
    image = await get(reference=registry.image)
    api.tag(image.id, *users.rsplit(":", 1))
    tags = api.inspect_image(image.id)["RepoTags"]
    assert set(tags) - set(names.ours(image.id, tags)) == {users}


async def test_a_build_gets_the_platform_that_it_names_from_one_pull(get, registry, tmp_path):
    registry.push("s390x")
    await get(reference=registry.image)
    dockerfile = f"FROM --platform=linux/S390X {registry.image}\nCOPY Dockerfile /"
    write_files(tmp_path / "context", {"Dockerfile": dockerfile})
    built = await get(context="context")
    assert (built.platform, built.env["BUILT_FOR"]) == ("linux/s390x", "s390x")

    registry.objects.clear()
    assert (await get(context="context")).id == built.id


async def test_an_image_with_no_variant_for_this_processor_is_pulled_to_be_emulated(get, registry):
    other = "arm64" if registry.architecture == "amd64" else "amd64"
    registry.architecture = "s390x"
    registry.push(other)
    image = await get(reference=registry.image)
    assert (image.env["BUILT_FOR"], image.emulated) == (other, True)


async def test_an_image_that_nothing_emulates_is_refused_in_words(bench, registry):
    registry.push("s390x")
    dockerfile = f"FROM --platform=linux/s390x {registry.image}\nCOPY --chmod=755 sh /bin/sh"
    task = bench.task(files={"environment/Dockerfile": dockerfile, "environment/sh": "\x7fELF"})
    ran = await bench.run(task)
    assert ran.score == (Outcome.SETUP_ERROR, None)
    assert "is for linux/s390x" in ran.attempt.error
    assert "--force-build" in ran.attempt.error


async def test_a_pull_uses_the_workers_login(get, registry, tmp_path, monkeypatch):
    pushed, config = registry.push(), registry.require_login()
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(Fault, match="docker login") as refusal:
        await get(reference=registry.image)
    assert (refusal.value.outcome, refusal.value.transient) == (Outcome.SETUP_ERROR, False)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert (await get(reference=registry.image)).reference == pushed


async def test_a_rate_limit_is_waited_out(get, registry):
    pushed, registry.refusals_left = registry.push(), 3
    assert (await get(reference=registry.image)).reference == pushed
