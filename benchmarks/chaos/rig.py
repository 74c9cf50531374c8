"""A fleet on one machine: Redis, an S3 server and workers, each of which can be made to fail."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3

from benchmarks.chaos.dockerd import Dockerd
from benchmarks.chaos.relay import Relay
from benchmarks.rig import SWEEPYARD
from tests.waiting import free_port, port_is_open, wait_until

BUCKET = "chaos"
SLOTS = 4


class Redis:
    def __init__(self, folder: Path) -> None:
        self.port, self._folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_until(lambda: port_is_open(self.port))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Worker:
    """A place in the fleet, which outlives the processes that fill it."""

    def __init__(self, prefix: str, home: Path, log: Path, rig: "Rig") -> None:
        self.prefix, self.home, self._log = prefix, home, log
        self.to_redis, self.to_s3 = Relay(rig.redis.port), Relay(rig.s3_port)
        self._env = rig.env | {
            "SWEEPYARD_HOME": str(home),
            "SWEEPYARD_REDIS_URL": f"redis://127.0.0.1:{self.to_redis.port}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.to_s3.port}",
        }

    def start(self) -> None:
        command = [SWEEPYARD, "worker", "-n", str(SLOTS), "--name", self.prefix, "--drain", "1"]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, env=self._env, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Rig:
    def __init__(self, folder: Path, engine: Dockerd | None) -> None:
        self.engine = engine
        self.name = f"chaos-{secrets.token_hex(3)}"
        self.redis, self.s3_port = Redis(folder), free_port()
        self.env = os.environ | {
            "SWEEPYARD_HOME": str(folder / "launcher"),
            "SWEEPYARD_REDIS_URL": self.redis.url,
            "SWEEPYARD_ARCHIVE": f"s3://{BUCKET}/archive",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3_port}",
            "AWS_ACCESS_KEY_ID": "chaos",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(),
            "AWS_DEFAULT_REGION": "us-east-1",
            **({"DOCKER_HOST": engine.address} if engine else {}),
        }
        disk = engine.disk if engine else folder
        self.workers = [
            Worker(f"{self.name}-{each}", disk / each, folder / f"worker-{each}.log", self)
            for each in "abc"
        ]
        self.s3 = boto3.client(
            "s3",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region_name=self.env["AWS_DEFAULT_REGION"],
        )

    def container_owners(self) -> list[str]:
        command = ["docker", "ps", "--all", "--format", '{{.Label "sweepyard.owner"}}']
        listing = subprocess.check_output(command, env=self.env, text=True)
        return [line for line in listing.splitlines() if line.startswith(self.name)]


@contextmanager
def running_rig(folder: Path, engine: Dockerd | None) -> Iterator[Rig]:
    rig = Rig(folder, engine)
    user, password = rig.env["AWS_ACCESS_KEY_ID"], rig.env["AWS_SECRET_ACCESS_KEY"]
    env = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{rig.s3_port}", folder / "s3"]
    with ExitStack() as stack:
        minio = subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL)
        stack.enter_context(minio)
        stack.callback(minio.kill)
        rig.redis.start()
        stack.callback(rig.redis.kill)
        wait_until(lambda: port_is_open(rig.s3_port))
        rig.s3.create_bucket(Bucket=BUCKET)
        # With every version kept, a result that was ever replaced cannot hide.
        rig.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
        for worker in rig.workers:
            worker.start()
            stack.callback(worker.kill)
        yield rig
