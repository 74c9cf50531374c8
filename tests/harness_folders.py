"""Harnesses of a test's own, in folders and in git repositories."""

import subprocess
from pathlib import Path

import tomli_w

from orchestrator.formats.harnesses import resolve_harness
from orchestrator.spec.harness import HarnessOptions


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_harness(folder, code=None, **keys):
    recipe = {"name": "mine", "runtime": "shell", "api": "openai-chat", "run": "true"} | keys
    return write_files(folder, {"harness.toml": tomli_w.dumps(recipe), **(code or {})})


def git(folder, *args):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.check_output(["git", "-C", folder, *identity, *args], text=True).strip()


def commit(folder, tag=None):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=Change")
    if tag:
        git(folder, "tag", tag)
    return git(folder, "rev-parse", "HEAD")


def resolve(use, *, base=Path(), store=None, label=None, **options):
    return resolve_harness(
        str(use), label=label, options=HarnessOptions(**options), base=base, store=store
    )
