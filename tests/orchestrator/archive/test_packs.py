import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sweepyard.orchestrator.archive import layout, packs
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.archive.trees import Unpackable
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.task import Step, Task
from tests.orchestrator.archive.records import link, member, tar_zst
from tests.task_files import store_task, write_files

TASK = Task(name="t", format="harbor", steps=[Step(prompts=["Do it."])], ignored=["notes"])


@pytest.fixture
def folder(tmp_path):
    for name in ("src/run.sh", "src/fixture/.git/HEAD", ".git/HEAD", "notes/private"):
        (path := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    (tmp_path / "folder/src/run.sh").chmod(0o700)
    (tmp_path / "folder/empty").mkdir()
    return tmp_path / "folder"


def store_folder(store, folder):
    packer = packs.Packer(store)
    digest = packer.add_folder(folder)
    packer.upload()
    return digest


def test_a_task_comes_back_as_it_went_in(store, folder, tmp_path):
    digest = store_task(store, TASK, folder)
    with ThreadPoolExecutor(4) as threads:
        fetched = threads.map(lambda _: packs.fetch_task(store, digest, tmp_path / "cache"), "1234")
    for task, copy in fetched:
        assert task == TASK
        assert (
            packs.Packer().add_task(task, copy) == digest == packs.Packer().add_task(TASK, folder)
        )
        assert sorted(os.listdir(copy)) == ["empty", "src"]
        assert (copy / "src/fixture/.git/HEAD").exists()
    assert os.listdir(tmp_path / "cache") == [digest]


@pytest.mark.parametrize(
    "change",
    [
        lambda script: script.write_text("other"),
        lambda script: script.chmod(0o600),
        lambda script: script.rename(script.with_name("other")),
        lambda script: script.with_name("new").mkdir(),
        lambda script: script.with_name("new").symlink_to("run.sh"),
    ],
)
def test_the_digest_follows_the_content(folder, change):
    before = packs.folder_digest(folder)
    change(folder / "src/run.sh")
    assert packs.folder_digest(folder) != before


def test_the_digest_ignores_times_umask_and_git(folder):
    before = packs.folder_digest(folder)
    os.utime(folder / "src/run.sh", (1, 1))
    (folder / "src/run.sh").chmod(0o775)
    (folder / ".git/HEAD").write_text("moved")
    assert packs.folder_digest(folder) == before


def test_links_are_packed_as_links_and_pipes_not_at_all(archive, folder, tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/key").write_text("secret")
    (folder / "outside").symlink_to(tmp_path / "secrets")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    digest = store_folder(archive.store, folder)
    (tmp_path / "secrets/key").unlink()
    copy = packs.fetch_folder(archive.store, digest, tmp_path / "cache")
    assert (copy / "outside").is_symlink()
    assert not (copy / "outside/key").exists()
    assert not (copy / "pipe").exists()


def test_a_huge_or_deep_folder_is_refused_unread(folder):
    with (folder / "sparse").open("wb") as sparse:
        sparse.truncate(2**40)
    with pytest.raises(BadInput, match="holds over"):
        packs.folder_digest(folder)
    (folder / ("d/" * 101)).mkdir(parents=True)
    with pytest.raises(BadInput, match="folders deep"):
        packs.folder_digest(folder, ["sparse"])


@pytest.mark.parametrize("forged", [member("files/../../../up"), link("files", "..")], ids=range(2))
def test_a_forged_pack_leaves_nothing_in_the_cache(archive, tmp_path, forged):
    archive.store.write(layout.pack("0" * 64), tar_zst(forged))
    with pytest.raises(Unpackable):
        packs.fetch_folder(archive.store, "0" * 64, tmp_path / "cache")
    assert not os.listdir(tmp_path / "cache")


def test_only_packs_that_nobody_has_fetched_lately_are_forgotten(tmp_path):
    store, cache = open_store(str(tmp_path / "archive")), tmp_path / "cache"
    digests = [store_folder(store, write_files(tmp_path / n, {n: n})) for n in ("old", "used")]
    for digest in digests:
        os.utime(packs.fetch_folder(store, digest, cache).parent, (0, 0))
    packs.fetch_folder(store, digests[1], cache)
    packs.forget_unused(cache)
    assert os.listdir(cache) == digests[1:]


def test_a_task_that_a_later_release_packed_asks_for_an_upgrade(archive, tmp_path):
    pack = tar_zst(member("task.json", b'{"novel": 1}'))
    archive.store.write(layout.pack("0" * 64), pack)
    with pytest.raises(BadInput, match="upgrade"):
        packs.fetch_task(archive.store, "0" * 64, tmp_path / "cache")


def test_a_large_environment_is_stored_once_for_all_its_tasks(store, tmp_path):
    shared = {"environment/data": os.urandom(300_000).hex(), "environment/.git/HEAD": "main"}
    digests = []
    for name in "ab":
        folder = write_files(tmp_path / name, shared | {"environment.md": name})
        (folder / "environment/link").symlink_to("/etc")
        digests.append(store_task(store, TASK, folder))
    for digest in digests:
        assert len(store.read(layout.pack(digest))) < 2000
        assert packs.Packer().add_task(*packs.fetch_task(store, digest, tmp_path / "c")) == digest
    assert len(os.listdir(tmp_path / "c")) == 3


def test_a_small_folder_is_packed_as_it_was_when_it_was_digested(archive, tmp_path):
    folder = write_files(tmp_path / "small", {"file": "first"})
    packer = packs.Packer(archive.store)
    digest = packer.add_folder(folder)
    (folder / "file").write_text("second")
    packer.upload()
    assert (packs.fetch_folder(archive.store, digest, tmp_path) / "file").read_text() == "first"


def test_a_large_folder_that_changes_before_it_is_packed_is_refused(archive, tmp_path):
    folder = write_files(tmp_path / "large", {"file": "a" * 2**21})
    packer = packs.Packer(archive.store)
    digest = packer.add_folder(folder)
    (folder / "file").write_text("b" * 2**21)
    with pytest.raises(BadInput, match="changed while it was being packed"):
        packer.upload()
    assert not archive.store.exists(layout.pack(digest))
