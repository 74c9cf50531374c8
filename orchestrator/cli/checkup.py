"""What `doctor` checks. Each check says what it found, or raises with the cause and the fix."""

import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import docker
import redis
from docker.errors import DockerException

from orchestrator.archive.store import ArchiveUnavailable, open_store
from orchestrator.errors import BadInput
from orchestrator.scheduler.client import connect
from orchestrator.scheduler.planning import refusals
from orchestrator.scheduler.planning.cells import plan_model
from orchestrator.settings import Settings, config_path, load_settings
from orchestrator.spec.providers import usable_providers
from orchestrator.spec.sweep import ModelEntry

_GB = 2**30
_LEAST_DISK, _ENOUGH_DISK = 2 * _GB, 10 * _GB
_CLOCK_SECONDS = 60
_LIMITS = ("MemoryLimit", "CpuCfsQuota", "PidsLimit")


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str


class _Doubt(Exception):
    """Sweeps can run, but the user should know."""


def checkup(models: Sequence[str]) -> Iterator[Finding]:
    try:
        checks = _Checks(load_settings(), models)
    except BadInput as error:
        yield Finding("settings", "failed", str(error))
        return
    for name in ("settings", "docker", "redis", "archive", "disk", "keys", "clock", "git"):
        yield _finding(name, getattr(checks, name))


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
        config = config_path() if config_path().exists() else f"no file at {config_path()}"
        return f"home {self._settings.home}; config: {config}"

    def docker(self) -> str:
        try:
            info = docker.from_env(version="auto", timeout=20).info()
        except (DockerException, OSError) as error:
            fix = "Start Docker, or set DOCKER_HOST; `docker ps` must work for this user."
            problem = _Doubt if self._settings.redis_url else BadInput
            raise problem(f"No worker can run on this machine ({error}). {fix}") from error
        now = datetime.fromisoformat(info["SystemTime"]).timestamp()
        self._seconds_ahead_of["Docker"] = time.time() - now
        if info["OSType"] != "linux":
            raise BadInput("The engine runs Windows containers. Switch it to Linux containers.")
        if lacking := [name for name in _LIMITS if not info.get(name)]:
            raise BadInput(
                f"The engine lacks {', '.join(lacking)}, so it cannot hold a trial's limits. "
                "Turn on those cgroup controllers; `docker info` has the details."
            )
        memory = info["MemTotal"] / _GB
        return f"engine {info['ServerVersion']}, {info['NCPU']} CPUs, {memory:.0f} GB"

    def redis(self) -> str:
        if not (url := self._settings.redis_url):
            where = shutil.which("redis-server") or "a container, as redis-server is not installed"
            return f"embedded, from {where}"
        with connect(self._settings) as fleet:
            workers = fleet.status().workers
            with redis.Redis.from_url(url, socket_timeout=10) as server:
                clock: Any = server.time()
                info: Any = server.info()
        self._seconds_ahead_of["Redis"] = time.time() - clock[0]
        if info.get("maxmemory_policy", "noeviction") != "noeviction":
            raise _Doubt("It may evict the queue. Set its maxmemory-policy to noeviction.")
        if sick := [f"{each.name}: {each.problem}" for each in workers if each.problem]:
            raise _Doubt("\n".join(sick))
        if not (healthy := sum(each.health == "ok" for each in workers)):
            raise _Doubt("It answers, but no worker is alive. Start one with `sweepyard worker`.")
        return f"version {info['redis_version']}, healthy workers: {healthy}"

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
        credentials = self._settings.credentials()
        refusals.refuse(refusals.unknown_models(self._models, credentials))
        if self._settings.redis_url:
            with connect(self._settings) as fleet:
                held = {name for each in fleet.status().workers for name in each.providers}
            if absent := {model.provider for model in self._models} - held:
                names = ", ".join(sorted(absent))
                raise BadInput(f"No worker has a key for {names}. Set it where the workers run.")
        else:
            refusals.refuse(refusals.missing_keys(self._models, credentials))
            held = usable_providers(credentials)
        if not (real := sorted(held - {"mock"})):
            raise _Doubt("Only mock models can run. Set a key such as OPENAI_API_KEY.")
        return f"set for {', '.join(real)} (no provider was called)"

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
