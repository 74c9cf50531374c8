"""What both stores promise."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.archive.store import ArchiveUnavailable, Unreadable, in_parallel, open_store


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


def test_s3_listings_go_past_the_first_page(s3_archive):
    store = open_store(s3_archive)
    in_parallel(store, lambda n: store.write(f"many/{n:04}/x", b""), range(1001))
    assert len(list(store.keys("many/"))) == len(list(store.folders("many/"))) == 1001


def test_a_missing_bucket_and_wrong_keys_name_their_fix(s3_archive, monkeypatch):
    with pytest.raises(ArchiveUnavailable, match="Create the bucket"):
        open_store("s3://no-such-bucket").read("key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(ArchiveUnavailable, match="Check your AWS credentials"):
        open_store(s3_archive).exists("key")


def test_a_download_that_breaks_off_is_an_outage(s3_archive, monkeypatch):
    def answer_in_part():
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nthe start")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_in_part, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        with open_store(s3_archive).open("key") as stream, pytest.raises(ArchiveUnavailable):
            stream.read()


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
