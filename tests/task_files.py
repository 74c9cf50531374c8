"""Writes tasks in Harbor's format, and git repositories that hold them."""

import subprocess

from sweepyard.orchestrator.archive.packs import Packer
from sweepyard.orchestrator.formats.sources import load_taskset

PLAIN = {
    "task.toml": "",
    "instruction.md": "Do it.",
    "environment/Dockerfile": "FROM sweepyard-base\n",
    "tests/test.sh": "echo 1 > /logs/verifier/reward.txt\n",
}


def write_files(folder, files):
    """A value of None leaves the file out."""
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
    return folder


def write_task(folder, toml="", files=None):
    return write_files(folder, PLAIN | {"task.toml": toml} | (files or {}))


def load(use, scratch, **options):
    return load_taskset(str(use), base=scratch, cache=scratch / ".cache", **options)


def only_task(folder):
    (loaded,) = load(folder, folder.parent).tasks
    return loaded.task


def git(folder, *args):
    settings = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *settings, *args], capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit_all(folder):
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Change")
    return git(folder, "rev-parse", "HEAD")


def store_task(store, task, folder):
    packer = Packer(store)
    digest = packer.add_task(task, folder)
    packer.upload()
    return digest
