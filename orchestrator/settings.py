"""Settings, from the environment and the config file."""

import os
import tomllib
from pathlib import Path

import platformdirs
from pydantic import Field

from orchestrator.spec.frozen import Frozen
from orchestrator.spec.model import Credentials, Price, Provider


class SandboxSettings(Frozen):
    """A worker's ceilings, for tasks that declare none, and what its operator allows."""

    cpus: float = 2
    memory_mb: int = 4096
    storage_mb: int = 10240
    processes: int = 1024
    log_mb: int = 32
    artifacts_mb: int = 256
    artifact_files: int = 100_000
    allow_compose: tuple[str, ...] = ()
    """Compose keys that are otherwise refused, such as `privileged`."""


class Settings(Frozen):
    home: Path
    archive: str
    redis_url: str | None = Field(default=None, repr=False)
    providers: dict[str, Provider] = {}
    prices: dict[str, Price] = {}
    sandbox: SandboxSettings = SandboxSettings()

    def credentials(self) -> Credentials:
        return Credentials(variables=dict(os.environ), providers=self.providers, prices=self.prices)


def load_settings() -> Settings:
    default_config = platformdirs.user_config_path("sweepyard") / "config.toml"
    config = Path(os.environ.get("SWEEPYARD_CONFIG") or default_config)
    values = tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
    for name in ("home", "archive", "redis_url"):
        if value := os.environ.get(f"SWEEPYARD_{name.upper()}"):
            values[name] = value
    home = Path(values.get("home") or platformdirs.user_data_path("sweepyard")).expanduser()
    return Settings(**{"archive": str(home / "archive"), **values, "home": home.absolute()})
