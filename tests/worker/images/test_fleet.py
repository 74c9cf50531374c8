"""Workers that share only an archive and a lock."""

import asyncio
import json
import uuid
from collections import defaultdict

import pytest
import structlog

from orchestrator.spec.outcome import Fault, Outcome
from orchestrator.spec.task import ImageSource
from tests.task_files import write_files
from tests.worker.images.loopback_registry import Registry
from worker.images import Images


@pytest.fixture
def get(bench, tmp_path, forget):
    """Asks a new worker, or the one given, for an image."""
    locks, got = defaultdict(asyncio.Lock), []

    def worker():
        return Images(bench.yard.sandboxes.engine, bench.yard.store, locks.__getitem__, share=True)

    async def get(sweep="one", images=None, **source):
        got.append(await (images or worker()).get(ImageSource(**source), tmp_path, {}, sweep))
        return got[-1]

    get.worker = worker
    yield get
    for image in got:
        forget(image)


@pytest.fixture
def registry(bench):
    with Registry(bench.yard.sandboxes.engine.api.version()["Arch"]) as registry:
        yield registry
        registry.shutdown()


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
    local, name = await get(context="context"), f"test-{uuid.uuid4().hex}"
    bench.yard.sandboxes.engine.api.tag(local.id, name)
    forget(await get(reference=name))
    assert (await get(reference=name)).id == local.id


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
