"""A Docker engine of our own, on a small disk, that can be restarted and filled. Needs root."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import wait_until


class Dockerd:
    def __init__(self, disk: Path) -> None:
        self.disk = disk
        self.address = f"unix://{disk}/docker.sock"

    def start(self) -> None:
        # In a network namespace of its own, its bridge and rules cannot meet the host engine's.
        command = ["unshare", "--net", "dockerd", "--host", self.address]
        command += ["--config-file", self.disk / "daemon.json", "--pidfile", self.disk / "pid"]
        command += ["--data-root", self.disk / "data", "--exec-root", self.disk / "run"]
        command += ["--containerd-namespace", self.disk.name, "--shutdown-timeout", "1"]
        self._process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        wait_until(lambda: self.docker("info", check=False).returncode == 0)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def docker(self, *args: str, check: bool = True, **options) -> subprocess.CompletedProcess:
        environment = os.environ | {"DOCKER_HOST": self.address}
        return subprocess.run(
            ["docker", *args], env=environment, capture_output=True, check=check, **options
        )

    def copy_images(self, *references: str) -> None:
        """From the host's engine."""
        with subprocess.Popen(["docker", "save", *references], stdout=subprocess.PIPE) as saved:
            self.docker("load", stdin=saved.stdout)


@contextmanager
def own_dockerd(disk: Path) -> Iterator[Dockerd]:
    disk.mkdir()
    image = disk.with_suffix(".ext4")
    subprocess.run(
        ["mkfs.ext4", "-q", "-m", "0", "-O", "^has_journal", image, "3G"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    subprocess.run(["mount", "-o", "loop", image, disk], check=True)
    image.unlink()
    try:
        (disk / "daemon.json").write_text("{}")
        engine = Dockerd(disk)
        engine.start()
        try:
            yield engine
        finally:
            engine.stop()
    finally:
        subprocess.run(["umount", "--recursive", "--lazy", disk], check=True)
