"""Settings, from the environment and the config file."""

import os
import tempfile
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, IPvAnyNetwork, PositiveFloat, PositiveInt, model_validator

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.user_files import parse_document, read_text, validate
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.model import Credentials, ModelSettings, Price, Provider


class Toleration(Frozen):
    """As in a pod's spec."""

    key: str | None = None
    """The taint's key. Without one, it matches every taint."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """Whether the taint must have this value, or only this key."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. Without one, it matches every effect."""


class KubernetesSettings(Frozen):
    """Where and how a worker runs its sandboxes as pods."""

    registry: str = Field(pattern=r"^(http://)?[\w.-]+(:\d+)?(/[a-z0-9._-]+)+$")
    """The repository for the pod image, builds and bundles, such as ghcr.io/team/sweepyard."""
    namespace: str | None = None
    """Where the pods go. It is the worker's own, or that of the current context, by default."""
    pull_secrets: tuple[str, ...] = ()
    """The secrets with which nodes pull images."""
    runtime_class: str | None = None
    """The RuntimeClass of every pod."""
    node_selector: dict[str, str] = {}
    """Labels that a node must have."""
    tolerations: tuple[Toleration, ...] = ()
    """The taints that a node may have."""
    architecture: Literal["amd64", "arm64"] | None = None
    """That of the nodes to use. It is the worker's own by default."""
    gpu: str | None = None
    """The name of the NVIDIA GPUs that the nodes have, such as A100."""
    cpu_share: float = Field(default=0.125, gt=0, le=1)
    """The part of its CPU limit that a sandbox requests. Trials mostly wait on models."""
    memory_share: float = Field(default=0.375, gt=0, le=1)
    """The part of its memory limit that a sandbox requests, if its task declares none."""
    storage_class: str | None = None
    """For the volumes that a task's services share. It is the cluster's default by default."""
    node_cache: str | None = Field(default=None, pattern=r"^/.")
    """A folder on each node from which bundles are mounted. Without it, each pod copies its own."""
    closed_ranges: tuple[IPvAnyNetwork, ...] = ()
    """Public addresses that are the cluster's own, and so are closed like private ones."""
    wait_seconds: PositiveFloat = 3600
    """The longest wait for a quota, a node or an image. The attempt is then made again."""


class SandboxSettings(Frozen):
    """A worker's ceilings, for tasks that declare none, and what its operator allows."""

    backend: Literal["docker", "kubernetes"] = "docker"
    """What runs the sandboxes. Podman serves as `docker`."""
    kubernetes: KubernetesSettings | None = None
    """The settings of the Kubernetes backend."""
    cpus: PositiveFloat = 2
    """The CPUs of a task that declares none."""
    memory_mb: PositiveInt = 4096
    """The memory of a task that declares none."""
    storage_mb: PositiveInt = 10240
    """The disk space of a task that declares none."""
    processes: PositiveInt = 1024
    """The most processes and threads in a sandbox."""
    log_mb: PositiveInt = 32
    """The most that is kept of each log."""
    artifacts_mb: PositiveInt = 256
    """The largest total size of the files that are archived from a trial."""
    artifact_files: PositiveInt = 100_000
    """The most files that are archived from a trial."""
    allow_compose: tuple[str, ...] = ()
    """Compose keys that are otherwise refused, such as `privileged`."""

    @model_validator(mode="after")
    def _has_a_registry(self) -> Self:
        if self.backend == "kubernetes" and not self.kubernetes:
            raise ValueError(
                'The Kubernetes backend needs `registry = "HOST/REPOSITORY"` in a table '
                "[sandbox.kubernetes]."
            )
        return self


class Config(Frozen):
    """What the config file may say."""

    home: Path | None = None
    """The folder for caches and local state."""
    archive: str | None = None
    """Where results are kept: a folder, or s3://bucket/prefix."""
    redis_url: str | None = Field(default=None, repr=False)
    """A fleet's Redis. Without it, commands start a private one."""
    cache_gb: PositiveFloat = 50
    """The cap on the images and bundles that a worker keeps in Docker."""
    providers: dict[str, Provider] = {}
    """Model servers, by the name that `-m NAME/MODEL` uses."""
    models: dict[str, ModelSettings] = {}
    """Each model's window and output cap, by `provider/model`."""
    prices: dict[str, Price] = {}
    """Each model's prices, by `provider/model`. These replace the price table's."""
    sandbox: SandboxSettings = SandboxSettings()
    """A worker's limits for each trial."""


class Settings(Config):
    home: Path
    archive: str

    @property
    def cache(self) -> Path:
        """Whatever can be fetched again, and so may be removed."""
        return self.home / "cache"

    @property
    def packs(self) -> Path:
        """Where tasks and harness folders from the archive are unpacked."""
        return self.cache / "packs"

    def credentials(self) -> Credentials:
        return Credentials(variables=dict(os.environ), providers=self.providers, prices=self.prices)

    def require_home(self) -> None:
        """Creates it. Commands that only read the archive can do without."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.home).close()
        except OSError as error:
            raise BadInput(
                f"Cannot write to {self.home}: {error.strerror}. "
                "Set SWEEPYARD_HOME to a folder that you can write to."
            ) from error


def config_path() -> Path:
    default = platformdirs.user_config_path("sweepyard") / "config.toml"
    return Path(os.path.expanduser(os.environ.get("SWEEPYARD_CONFIG") or default)).absolute()


def load_settings() -> Settings:
    """A variable wins over the file. A relative path in the file starts at the file's folder."""
    path = config_path()
    config = Config.model_construct()
    if os.environ.get("SWEEPYARD_CONFIG") or os.path.exists(path):
        config = validate(Config, parse_document(read_text(path), "toml", str(path)), str(path))

    def setting(name: str) -> tuple[str, Path]:
        if value := os.environ.get(f"SWEEPYARD_{name.upper()}", "").strip():
            return value, Path()
        return str(getattr(config, name) or ""), path.parent

    home = _folder(*setting("home")) or str(platformdirs.user_data_path("sweepyard"))
    chosen: dict[str, Any] = {
        "home": Path(home),
        "archive": _archive(*setting("archive")) or str(Path(home, "archive")),
        "redis_url": _redis_url(setting("redis_url")[0]),
    }
    if cache_gb := os.environ.get("SWEEPYARD_CACHE_GB"):
        chosen["cache_gb"] = validate(Config, {"cache_gb": cache_gb}, "SWEEPYARD_CACHE_GB").cache_gb
    return Settings.model_construct(**dict(config) | chosen)


def _folder(written: str, base: Path) -> str:
    return written and os.path.abspath(base / os.path.expanduser(written))


def _archive(written: str, base: Path) -> str:
    scheme, is_url, rest = written.partition("://")
    if not is_url or scheme.lower() == "file":
        return _folder(rest if is_url else written, base)
    if scheme.lower() != "s3" or not rest.strip("/"):
        raise BadInput(
            "SWEEPYARD_ARCHIVE must be a folder or s3://bucket/prefix. "
            "The address of an S3 server goes in AWS_ENDPOINT_URL."
        )
    return f"s3://{rest}"


def _redis_url(written: str) -> str | None:
    if written and not written.startswith(("redis://", "rediss://", "unix://")):
        raise BadInput("SWEEPYARD_REDIS_URL must start with redis://, rediss:// or unix://.")
    try:
        _ = urlsplit(written).port
    except ValueError:
        raise BadInput(
            "SWEEPYARD_REDIS_URL is not redis://:PASSWORD@HOST:PORT/DB. "
            "Percent-encode any / ? # [ or ] in the password."
        ) from None
    return written or None
