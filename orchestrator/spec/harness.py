"""A harness is data: a recipe, a pinned source and the options that a sweep gives it."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from orchestrator.spec.frozen import Frozen
from orchestrator.spec.model import HarnessApi


def _under_home(path: str) -> str:
    parsed = PurePosixPath(path.removeprefix("~/"))
    if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts:
        raise ValueError(f"{path!r} must be a path under the harness's home, like .tool/config")
    return str(parsed)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot name a variable: use letters, digits and _")
    return name


HomePath = Annotated[str, AfterValidator(_under_home)]
Variable = Annotated[str, AfterValidator(_variable)]
Table = dict[str, JsonValue]
Transport = Literal["stdio", "sse", "streamable-http"]

_USUAL_MCP: dict[Transport, Table] = {
    "stdio": {"type": "stdio", "command": "$command", "args": "$args"},
    "sse": {"type": "sse", "url": "$url", "headers": "$headers"},
    "streamable-http": {"type": "http", "url": "$url", "headers": "$headers"},
}


class Source(Frozen):
    """Where a harness's code is. Empty when that is beside its recipe."""

    git: str | None = None
    ref: str | None = None
    commit: str | None = None
    package: str | None = None
    """A pinned release on the runtime's registry: PyPI, npm, or conda-forge for `shell`."""
    url: str | None = None
    """An archive or one program. `{version}` and `{arch}` (x86_64, aarch64) are filled in."""
    version: str | None = None
    sha256: str | dict[str, str] | None = None
    """Of the download, or of each architecture's."""
    folder_digest: str | None = None
    """Of a folder packed into the archive."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if sum(map(bool, (self.git, self.package, self.url, self.folder_digest))) > 1:
            raise ValueError("give only one of git, package and url")
        if (self.ref or self.commit) and not self.git:
            raise ValueError("ref needs git, the repository's address")
        if self.sha256 and not self.url:
            raise ValueError("sha256 needs url, the file to download")
        return self


class Recipe(Frozen):
    """A harness.toml."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100)
    description: str = ""
    runtime: Literal["python", "node", "shell"]
    runtime_version: str | None = None
    api: HarnessApi
    run: str = Field(min_length=1, max_length=50_000)
    build: str | None = None
    fork_build: str | None = None
    """Installs a clone, where a fork stands in for the published release. Runs before `build`."""
    build_packages: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    """From conda-forge, kept in the bundle."""
    memory_mb: int = Field(default=300, ge=0)
    source: Source = Source()
    env: dict[Variable, str] = {}
    files: dict[HomePath, str | Table] = {}
    """Written under the home before each round. A table becomes JSON, or TOML if so named."""
    mcp: bool | dict[Transport, Table] = False
    """How its configuration spells a server of each transport; true for the usual spelling."""
    skills: HomePath | None = None
    """Where it looks for skills."""
    resumes: bool = True
    """Whether a later round continues the conversation."""
    shell_tool: bool = True
    untried: bool = False

    @property
    def mcp_entries(self) -> dict[Transport, Table]:
        return _USUAL_MCP if self.mcp is True else self.mcp or {}

    @property
    def takes_args(self) -> bool:
        return "$@" in self.run

    @property
    def takes_system_prompt(self) -> bool:
        return "SWEEPYARD_SYSTEM_PROMPT" in self.model_dump_json(include={"run", "env", "files"})


class HarnessOptions(Frozen):
    system_prompt: str | None = None
    """Added to the harness's own."""
    env: dict[Variable, str] = {}
    args: tuple[str, ...] = ()
    files: dict[HomePath, str] = {}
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
