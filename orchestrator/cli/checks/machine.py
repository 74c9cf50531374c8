"""What `doctor` checks. Each check says what it found, or raises with the cause and the fix."""

import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sweepyard.orchestrator.archive.store import ArchiveUnavailable, open_store
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.jobs import job_command
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.scheduler.planning import refusals
from sweepyard.orchestrator.scheduler.planning.cells import plan_model
from sweepyard.orchestrator.scheduler.planning.model_facts import with_facts
from sweepyard.orchestrator.scheduler.server import open_redis, require_fit
from sweepyard.orchestrator.settings import Settings, config_path, load_settings
from sweepyard.orchestrator.spec.providers import usable_providers
from sweepyard.orchestrator.spec.sweep import ModelEntry

_GB = 2**30
_LEAST_DISK, _ENOUGH_DISK = 2 * _GB, 10 * _GB
_CLOCK_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str


class _Doubt(Exception):
    """Sweeps can run, but the user should know."""


def checkup(models: Sequence[str]) -> Iterator[Finding]:
    try:
        checks = _Checks(settings := load_settings(), models)
    except BadInput as error:
        yield Finding("settings", "failed", str(error))
        return
    yield _finding("settings", checks.settings)
    yield _finding(settings.sandbox.backend, checks.backend)
    for name in ("redis", "archive", "disk", "keys", "clock", "git"):
        yield _finding(name, getattr(checks, name))
    if models:
        yield _finding("models", checks.models)


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except _Doubt as doubt:
        return Finding(name, "warning", str(doubt))
    except (BadInput, ArchiveUnavailable) as error:
        return Finding(name, "failed", str(error))


class _Checks:
    def __init__(self, settings: Settings, models: Sequence[str]) -> None:
        self._settings = settings
        self._models = [plan_model(ModelEntry(use=use)) for use in models if use]
        self._seconds_ahead_of: dict[str, float] = {}

    def settings(self) -> str:
        config = config_path() if os.path.exists(config_path()) else f"no file at {config_path()}"
        return f"home {self._settings.home}; config: {config}"

    def backend(self) -> str:
        job = subprocess.run(job_command("check_backend"), capture_output=True, text=True)
        if job.returncode:
            # A fleet's client needs no Docker of its own.
            problem = _Doubt if self._settings.redis_url else BadInput
            cause = job.stderr.removeprefix("Error: ").strip()
            raise problem(f"No worker can run on this machine. {cause}")
        found = json.loads(job.stdout)
        if found["seconds_ahead"] is not None:
            self._seconds_ahead_of["Docker"] = found["seconds_ahead"]
        return str(found["description"])

    def redis(self) -> str:
        if not (url := self._settings.redis_url):
            where = shutil.which("redis-server") or "a container, as redis-server is not installed"
            return f"embedded, from {where}"
        with connect(self._settings) as fleet:
            workers = fleet.status().workers
            with open_redis(url) as server:
                version = require_fit(server).get("redis_version", "unknown")
                clock: Any = server.time()
        self._seconds_ahead_of["Redis"] = time.time() - clock[0]
        if sick := [f"{each.name}: {each.problem}" for each in workers if each.problem]:
            raise _Doubt("\n".join(sick))
        if not (healthy := sum(each.health == "ok" for each in workers)):
            raise _Doubt("It answers, but no worker is alive. Start one with `sweepyard worker`.")
        return f"version {version}, healthy workers: {healthy}"

    def archive(self) -> str:
        store, key = open_store(self._settings.archive), f"doctor-{secrets.token_hex(8)}"
        store.create(key, b"first")
        store.create(key, b"second")
        kept = store.read(key)
        store.delete(key)
        if kept != b"first":
            raise _Doubt(
                f"{store.address} ignores create-only writes, so only Redis guards a result "
                "against being replaced. Prefer a store that honours If-None-Match."
            )
        return f"{store.address} can be written and read"

    def disk(self) -> str:
        home = self._settings.home
        self._settings.require_home()
        free = shutil.disk_usage(home).free
        found = f"{free / _GB:.0f} GB free in {home}"
        if free < _ENOUGH_DISK:
            problem = BadInput if free < _LEAST_DISK else _Doubt
            raise problem(f"Only {found}. Run `sweepyard gc`, or move SWEEPYARD_HOME.")
        return found

    def keys(self) -> str:
        credentials, models = self._settings.credentials(), self._models
        refusals.refuse(refusals.unknown_models(models, credentials))
        if self._settings.redis_url:
            with connect(self._settings) as fleet:
                held = {name for each in fleet.status().workers for name in each.providers}
            if absent := {model.provider for model in models} - held:
                names = ", ".join(sorted(absent))
                raise BadInput(f"No worker has a key for {names}. Set it where the workers run.")
        else:
            refusals.refuse(refusals.missing_keys(models, credentials))
            held = usable_providers(credentials)
        if not (real := sorted(held - {"mock"})):
            where = " where the workers run" if self._settings.redis_url else ""
            raise _Doubt(f"Only mock models can run. Set a key such as OPENAI_API_KEY{where}.")
        return f"set for {', '.join(real)}"

    def models(self) -> str:
        credentials = self._settings.credentials()
        real = [model for model in self._models if not model.is_mock]
        unknown = refusals.unknown_models(self._models, credentials)
        if any(unknown) or any(refusals.missing_keys(real, credentials)):
            raise _Doubt("Not called, because this machine lacks a model's provider or key.")
        asked = [model.model_dump(mode="json") for model in with_facts(real, self._settings)]
        command = job_command("check_models", models=asked)
        job = subprocess.run(command, capture_output=True, text=True, check=False)
        if job.returncode:
            raise BadInput(job.stderr.strip())
        checks = json.loads(job.stdout)
        refusals.refuse(filter(None, (check["refusal"] for check in checks)))
        if doubts := [text for check in checks for text in check.values() if text]:
            raise _Doubt("\n".join(doubts))
        names = ", ".join(model.use for model in real)
        return f"{names} answered a tiny call with a tool" if real else "mock models need no check"

    def clock(self) -> str:
        for other, seconds in self._seconds_ahead_of.items():
            if abs(seconds) > _CLOCK_SECONDS:
                raise BadInput(
                    f"This machine's clock and {other}'s differ by {abs(seconds):.0f} s. "
                    "Turn on NTP: S3 refuses requests from a clock that drifts."
                )
        if not self._seconds_ahead_of:
            raise _Doubt("Neither Docker nor Redis answered, so there is nothing to compare with.")
        return f"agrees with {' and '.join(self._seconds_ahead_of)}"

    def git(self) -> str:
        if not (path := shutil.which("git")):
            raise _Doubt("Install git to use harnesses and tasks from git+URL.")
        return path
