"""A harness is data: a recipe, a pinned source and the options that a sweep gives it."""

from typing import Literal

from orchestrator.spec.frozen import Frozen
from orchestrator.spec.model import HarnessApi


class Source(Frozen):
    git: str | None = None
    ref: str | None = None
    commit: str | None = None
    package: str | None = None
    url: str | None = None
    sha256: str | None = None
    folder_digest: str | None = None
    """Of a folder packed into the archive."""


class Recipe(Frozen):
    """A harness.toml."""

    name: str
    runtime: Literal["python", "node", "shell"]
    api: HarnessApi
    run: str
    build: str | None = None
    build_packages: tuple[str, ...] = ()
    memory_mb: int = 300
    source: Source = Source()
    env: dict[str, str] = {}


class HarnessOptions(Frozen):
    system_prompt: str | None = None
    env: dict[str, str] = {}
    args: tuple[str, ...] = ()
    files: dict[str, str] = {}
    """Text by path, under the harness's home."""


class Harness(Frozen):
    """One entry of a sweep, with its source pinned."""

    label: str
    builtin: Literal["oracle", "nop"] | None = None
    recipe: Recipe | None = None
    options: HarnessOptions = HarnessOptions()

    @property
    def needs_model(self) -> bool:
        return self.builtin is None
