"""On a Docker engine of their own, since they empty its caches."""

import io
import tarfile
import tempfile
import time
from pathlib import Path

import pytest

from benchmarks.chaos.dockerd import own_dockerd
from sweepyard.worker.docker import caches
from sweepyard.worker.docker.bundles import KEY
from sweepyard.worker.docker.cleaner import DockerCleaner
from sweepyard.worker.docker.engine import OURS, connect
from sweepyard.worker.images.names import pull_tag

pytestmark = pytest.mark.heavy
MB = 1 << 20


@pytest.fixture
def engine(monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, own_dockerd(Path(folder, "disk")) as dockerd:
        monkeypatch.setenv("DOCKER_HOST", dockerd.address)
        yield connect("me")


def image(engine, *names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        member = tarfile.TarInfo(names[0])
        member.size = MB
        tar.addfile(member, io.BytesIO(bytes(MB)))
    engine.api.import_image_from_data(packed.getvalue(), *names[0].split(":"))
    for name in names[1:]:
        engine.api.tag(names[0], *name.split(":"))
    return engine.api.inspect_image(names[0])["Id"]


def tags(engine):
    return {tag for each in engine.api.images() for tag in each["RepoTags"]}


def test_the_cap_takes_the_least_recently_used_and_spares_what_any_worker_needs(
    engine, monkeypatch
):
    names = ("in-a-container", "warm-elsewhere", "old", "older-but-used-since")
    ids = {name: image(engine, f"sweepyard-image:{name}") for name in reversed(names)}
    engine.api.create_container(ids["in-a-container"], "true")
    tomorrow = time.time() + 86400
    caches.announce_use(connect("other"), {ids["warm-elsewhere"]: tomorrow})
    caches.announce_use(engine, {ids["older-but-used-since"]: tomorrow - 7200})
    assert [each.name for each in caches.excess(engine.api, 1)] == []

    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert caches.excess(engine.api, 4 * MB) == []
    assert [each.name for each in caches.excess(engine.api, 3 * MB)] == ["sweepyard-image:old"]
    DockerCleaner(engine).remove(caches.excess(engine.api, 1))
    assert tags(engine) == {"sweepyard-image:in-a-container", "sweepyard-image:warm-elsewhere"}


def test_gc_removes_only_what_sweepyard_made(sweepyard, engine, home):
    image(engine, "sweepyard-image:ours")
    image(engine, "sweepyard-base:ours", "theirs:built-on-ours")
    pulled = image(engine, "public:1")
    engine.api.tag(pulled, *pull_tag("public:1", pulled).split(":"))
    theirs = image(engine, "theirs:own", "sweepyard-worker:deployed")
    engine.api.create_container(theirs, "true")
    engine.api.create_volume("sweepyard-notes")
    engine.api.create_volume("sweepyard-bundle-key", labels={OURS: "1", KEY: "key"})
    (home / "cache").mkdir()
    (home / "archive").mkdir()

    assert sweepyard.json("gc") == []
    listed = sweepyard.json("gc", "--all", "--dry-run")
    assert sorted(each["kind"] for each in listed) == ["bundle", "folder", *["image"] * 3]
    assert sweepyard.json("gc", "--all") == listed
    assert tags(engine) == {"theirs:built-on-ours", "theirs:own", "sweepyard-worker:deployed"}
    assert [each["Name"] for each in engine.api.volumes()["Volumes"]] == ["sweepyard-notes"]
    assert len(engine.api.containers(all=True)) == 1
    assert ((home / "cache").exists(), (home / "archive").exists()) == (False, True)
