"""Each fault strikes, lasts for a while, and is put right. `worker` is the one that it picks."""

import os
import shutil
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from redis import Redis

from benchmarks.chaos.rig import Rig, Worker


@contextmanager
def worker_killed(rig: Rig, worker: Worker) -> Iterator[None]:
    worker.kill()
    yield
    worker.start()


@contextmanager
def worker_killed_with_its_disk(rig: Rig, worker: Worker) -> Iterator[None]:
    worker.kill()
    shutil.rmtree(worker.home, ignore_errors=True)
    yield
    worker.start()


@contextmanager
def worker_drained(rig: Rig, worker: Worker) -> Iterator[None]:
    worker.process.terminate()
    worker.process.wait()
    yield
    worker.start()


@contextmanager
def worker_frozen(rig: Rig, worker: Worker) -> Iterator[None]:
    worker.process.send_signal(signal.SIGSTOP)
    yield
    worker.process.send_signal(signal.SIGCONT)


@contextmanager
def worker_cut_off(rig: Rig, worker: Worker) -> Iterator[None]:
    with _setting([worker.to_redis, worker.to_s3], "cut", True):
        yield


@contextmanager
def worker_cut_off_from_redis(rig: Rig, worker: Worker) -> Iterator[None]:
    with _setting([worker.to_redis], "cut", True):
        yield


@contextmanager
def redis_emptied(rig: Rig, worker: Worker) -> Iterator[None]:
    Redis(port=rig.redis.port).flushall()
    yield


@contextmanager
def redis_restarted(rig: Rig, worker: Worker) -> Iterator[None]:
    """It comes back from a snapshot that has missed the last seconds."""
    Redis(port=rig.redis.port).save()
    time.sleep(2)
    rig.redis.kill()
    yield
    rig.redis.start()


@contextmanager
def s3_down(rig: Rig, worker: Worker) -> Iterator[None]:
    with _setting([each.to_s3 for each in rig.workers], "down", True):
        yield


@contextmanager
def s3_slow(rig: Rig, worker: Worker) -> Iterator[None]:
    with _setting([each.to_s3 for each in rig.workers], "delay", 1.5):
        yield


@contextmanager
def dockerd_restarted(rig: Rig, worker: Worker) -> Iterator[None]:
    rig.engine.stop()
    yield
    rig.engine.start()


@contextmanager
def disk_full(rig: Rig, worker: Worker) -> Iterator[None]:
    ballast = rig.engine.disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - (8 << 20))
        file.seek(0, os.SEEK_END)
        with suppress(OSError):
            while True:
                file.write(bytes(4096))
    yield
    ballast.unlink()


@contextmanager
def _setting(relays: Iterable[object], name: str, value: object) -> Iterator[None]:
    with ExitStack() as stack:
        for relay in relays:
            stack.enter_context(patch.object(relay, name, value))
        yield


# With what each takes hold of, so that no two pull at one thing, and how many seconds it may last.
ON_ANY_ENGINE = {
    worker_killed: ("worker", 1, 5),
    worker_killed_with_its_disk: ("worker", 1, 5),
    worker_drained: ("worker", 0, 2),
    worker_frozen: ("worker", 3, 30),
    worker_cut_off: ("worker", 3, 30),
    worker_cut_off_from_redis: ("worker", 3, 30),
    redis_emptied: ("redis", 0, 0),
    redis_restarted: ("redis", 0, 20),
    s3_down: ("s3", 3, 25),
    s3_slow: ("s3", 5, 20),
}
ON_OUR_OWN_ENGINE = {dockerd_restarted: ("engine", 0, 5), disk_full: ("engine", 5, 20)}
