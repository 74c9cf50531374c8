"""What both stores promise."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sweepyard.orchestrator.archive.store import ArchiveUnavailable, Unreadable, open_store


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_what_is_written_is_read_back(store, tmp_path):
    (tmp_path / "file").write_bytes(b"one\ntwo\n")
    store.write("a/b", b"old")
    store.write("a/b", b"new")
    store.upload("a/c/d", tmp_path / "file")
    assert store.read("a/b") == b"new"
    with store.open("a/c/d") as stream:
        assert list(stream) == [b"one\n", b"two\n"]


def test_a_large_file_arrives_whole(store, tmp_path):
    (tmp_path / "large").write_bytes(content := os.urandom(2**20) * 17)
    store.upload("large", tmp_path / "large")
    assert store.read("large") == content


def test_a_missing_key_is_not_an_outage(store):
    for read in (store.read, store.open):
        with pytest.raises(FileNotFoundError):
            read("a/b")
    store.delete("a/b")
    assert not store.exists("a/b")
    assert [*store.keys("a/"), *store.folders("a/")] == []


def test_listings_keep_to_their_prefix(store):
    for key in ("a/1/x", "a/1/y/z", "a/2/x", "a/file", "ab/3/x"):
        store.write(key, b"")
    assert list(store.keys("a/")) == ["a/1/x", "a/1/y/z", "a/2/x", "a/file"]
    assert list(store.folders("a/")) == ["1", "2"]


def test_one_of_many_racing_creators_wins(store):
    with ThreadPoolExecutor(8) as threads:
        won = list(threads.map(lambda n: store.create("key", b"%d" % n), range(8)))
    assert won.count(True) == 1
    assert store.read("key") == b"%d" % won.index(True)
    assert store.create("key", store.read("key")), "a repeat after a lost reply still wins"


def test_an_empty_file_exists(store):
    store.write("empty", b"")
    store.write("full", b"data")
    assert (store.exists("empty"), store.exists("full"), store.read("empty")) == (True, True, b"")


def test_a_stream_can_be_read_from_anywhere(store):
    store.write("key", content := os.urandom(2**20))
    with store.open("key") as stream:
        assert stream.read(5) == content[:5]
        assert stream.seek(0, os.SEEK_END) == len(content)
        assert stream.read() == b""
        stream.seek(900_000)
        assert stream.read() == content[900_000:]


def test_a_file_system_with_no_hard_links_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    with pytest.raises(ArchiveUnavailable, match="has no hard links"):
        open_store(str(tmp_path)).create("key", b"")


def test_a_folder_that_fails_to_sync_fails_the_write_unless_it_never_could(tmp_path, monkeypatch):
    def fail_on_folders(code):
        monkeypatch.setattr(os, "fsync", lambda file: isinstance(file, int) and failing(code)())

    fail_on_folders(errno.EINVAL)
    open_store(str(tmp_path)).write("on-a-network-share", b"")
    fail_on_folders(errno.EIO)
    with pytest.raises(ArchiveUnavailable, match="Input/output error"):
        open_store(str(tmp_path)).create("on-a-bad-disk", b"")


def test_a_folder_is_on_disk_before_a_write_returns(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync

    def noting(file):
        synced.add(os.fstat(file if isinstance(file, int) else file.fileno()).st_ino)
        fsync(file)

    monkeypatch.setattr(os, "fsync", noting)
    open_store(str(tmp_path)).create("a/b/c", b"data")
    assert synced == {(tmp_path / path).stat().st_ino for path in (".", "a", "a/b", "a/b/c")}


def test_a_file_in_the_way_of_the_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ArchiveUnavailable, match="Set SWEEPYARD_ARCHIVE"):
        open_store(str(tmp_path / "file")).create("a/b", b"")


def test_a_downloaded_folder_gives_nothing_but_its_own_plain_files(tmp_path):
    (root := tmp_path / "archive").mkdir()
    (tmp_path / "private").write_text("mine")
    (root / "link").symlink_to(tmp_path / "private")
    (root / "up").symlink_to(tmp_path)
    os.mkfifo(root / "pipe")
    with (root / "sparse").open("wb") as sparse:
        sparse.truncate(2**40)
    store = open_store(str(root))
    for key in ("link", "up/private", "../private", "pipe"):
        with pytest.raises(FileNotFoundError):
            store.read(key)
    with pytest.raises(Unreadable, match="too large"):
        store.read("sparse")


def test_many_keys_are_written_at_once(store):
    contents = {f"many/{number % 3}/{number}": b"%d" % number for number in range(150)}
    store.write_all(contents)
    assert {key: store.read(key) for key in store.keys("many/")} == contents
