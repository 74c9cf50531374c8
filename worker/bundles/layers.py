"""Splits an ordinary build in two, so that an edit to the code installs nothing again.

The dependencies' layer is given the manifests and no code, so it cannot hold stale code. The
code's layer is built anew from the whole folder after any edit. A recipe is split only if each of
its commands is known here, since another might need the code, or write among the dependencies.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.user_files import parse_document, read_text
from sweepyard.orchestrator.spec.harness import Recipe, Source
from sweepyard.worker.backend import BUNDLE_MOUNT
from sweepyard.worker.bundles.inputs import CODE_MOUNT, BuildInputs

_SITE, _BACKEND = f"{CODE_MOUNT}/.site-packages", f"{BUNDLE_MOUNT}/backend"
_PIP = re.compile(r"(uv pip|pip3?|python3? -m pip) install ")
_PIP_FLAGS = {"-q", "--quiet", "-U", "--upgrade", "--no-cache-dir", "--no-cache", "--system"}
_PROJECT = re.compile(r"\./?(?:\[(?P<extras>[\w, .-]+)\])?")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_INCLUDED = re.compile(r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_NEEDS_FILES = re.compile(r"(?m)^\s*(\.|-e|--editable|-f|--find-links|[\w.-]+/)|file:|\$")
_HARMLESS_UV_KEYS = {"dev-dependencies", "default-groups", "package", "build-backend"}
_NPM_FLAGS = {
    *("--no-audit", "--no-fund", "--silent", "--quiet", "--ignore-scripts"),
    *("--production", "--omit=dev", "--include=dev", "--legacy-peer-deps"),
}
_NPM_HOOKS = {"preinstall", "install", "postinstall", "prepublish", "preprepare", "postprepare"}
_NPM_FILES = ("package-lock.json", "npm-shrinkwrap.json", ".npmrc")
_LOCAL_PACKAGE = re.compile(r"(file|link|workspace):|\.\.?/")
_CODE_LAYERS_OWN = ("digest", ".site-packages", "node_modules")
# The manifests and node_modules move aside, and the code's layer is mounted in their place. A link
# would not do: a Node script often runs only if it was started by its real path.
_MAKE_ROOM = f"cd {BUNDLE_MOUNT} && mv src installed && mkdir src"


class Layers(NamedTuple):
    dependencies: BuildInputs
    commands: tuple[str, ...]
    """Those that build the code."""


class _NotOrdinary(Exception):
    pass


def split_build(recipe: Recipe, folder: Path, architecture: str) -> Layers | None:
    """None if the recipe must be built whole. `folder` holds its code."""
    if any(os.path.lexists(folder / name) for name in _CODE_LAYERS_OWN):
        return None
    split = _Split(folder)
    try:
        for words in _commands(recipe.build or ""):
            split.add(words)
    except (_NotOrdinary, BadInput, ValueError, TypeError, AttributeError, LookupError):
        return None  # The whole build will say what is wrong with a manifest.
    if split.code and recipe.build_packages:  # The code's layer has no compilers.
        return None
    bare = recipe.model_copy(update={"source": Source(), "build": "\n".join(split.installs)})
    inputs = BuildInputs.of(bare, architecture)
    last = "\n".join(["# Make room for the code", *split.last, _MAKE_ROOM])
    changes = {"files": split.files, "commands": (*inputs.commands, last), "warm_up": None}
    return Layers(inputs.model_copy(update=changes), tuple(split.code))


def _commands(script: str) -> Iterator[list[str]]:
    """Of a script that only chains plain commands."""
    for line in re.split(r"&&|\n", script.replace("\\\n", " ")):
        if line.lstrip().startswith("#"):
            continue
        unquoted = re.sub(r"""'[^']*'|"[^"$`\\]*\"""", "", line)
        if not re.fullmatch(r"[\w\s./@=,:+^\[\]-]*", unquoted):
            raise _NotOrdinary
        if words := shlex.split(line):
            yield words


class _Split:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.files: dict[str, str] = {}
        """The manifests that the dependencies' layer is given."""
        self.installs: list[str] = []
        self.last: list[str] = []
        """What lets the dependencies' layer find the code."""
        self.code: list[str] = []

    def add(self, words: list[str]) -> None:
        if pip := _PIP.match(shlex.join(words)):
            start = len(pip[0].split())
            self._pip(words[:start], words[start:])
        elif words[0] == "npm" and words[1] in ("install", "i", "ci"):
            self._npm(words)
        elif words[:2] in (["npm", "run"], ["npx", "tsc"], ["chmod", "+x"]):
            self.code.append(shlex.join(words))
        else:
            raise _NotOrdinary

    def _pip(self, command: list[str], arguments: list[str]) -> None:
        if command[0] == "uv" and self._has("uv.toml"):
            raise _NotOrdinary
        if command[0] == "uv" and self._has("pyproject.toml"):
            _require(self._pyproject().get("tool", {}).get("uv", {}).keys() <= _HARMLESS_UV_KEYS)
        flags = [word for word in arguments if word in _PIP_FLAGS]
        wanted, rest = list[str](), (word for word in arguments if word not in _PIP_FLAGS)
        for word in rest:
            editable = word in ("-e", "--editable")
            if project := _PROJECT.fullmatch(next(rest, "") if editable else word):
                wanted += self._project(_NAME.findall(project["extras"] or ""), editable=editable)
            elif word in ("-r", "--requirement", "-c", "--constraint"):
                wanted += [word, self._requirements(next(rest, ""))]
            else:
                _require(_NAME.match(word) and "/" not in word and not self._has(word))
                wanted.append(word)
        if wanted:
            self.installs.append(shlex.join([*command, *flags, *wanted]))

    def _requirements(self, name: str) -> str:
        if name not in self.files:
            text = self.files[name] = self._text(name)
            if name.endswith("pyproject.toml"):
                _require("dependencies" not in self._pyproject()["project"].get("dynamic", ()))
            else:
                _require(not _NEEDS_FILES.search(text))
                for included in _INCLUDED.findall(text):
                    self._requirements(str(Path(name).parent / included))
        return name

    def _project(self, extras: list[str], *, editable: bool) -> list[str]:
        """Arranges for the folder's own package to be installed, and returns what it requires."""
        manifest = self._pyproject()
        project = manifest["project"]
        _require(set(project.get("dynamic", ())) <= {"version", "readme", "description"})
        required = list(project.get("dependencies", ()))
        required += (each for extra in extras for each in project["optional-dependencies"][extra])
        own = _canonical(project["name"])
        _require(not any(_canonical(each) == own or _NEEDS_FILES.search(each) for each in required))

        tools = manifest.get("build-system", {}).get("requires", ["setuptools"])
        tools = shlex.join([*tools, *["editables"] * editable])
        finder = shlex.quote(f"import site; site.addsitedir({_SITE!r})")
        self.last += [
            f"uv pip install --quiet --compile-bytecode --target {_BACKEND} {tools}",
            f'install -D "$(command -v uv)" {_BACKEND}/bin/uv',
            f"uv pip uninstall --quiet {own}",  # A dependency may have brought a release of it.
            f'echo {finder} > "$(echo "$PREFIX"/lib/python3.??/site-packages)/code.pth"',
        ]
        for name in project.get("scripts", ()):
            start = f"import runpy; runpy.run_path({f'{_SITE}/bin/{name}'!r}, run_name='__main__')"
            self.last.append(_write_command(name, f"#!{BUNDLE_MOUNT}/runtime/bin/python\n{start}"))
        self.code.append(
            f"PYTHONPATH={_BACKEND} uv pip install --python python --no-deps --no-build-isolation "
            f"--no-cache --target /tmp/site-packages {'--editable ' * editable}."
        )
        return required

    def _npm(self, words: list[str]) -> None:
        manifest = json.loads(self._text("package.json"))
        scripts = manifest.pop("scripts", {})
        _require(_NPM_HOOKS.isdisjoint(scripts) and "workspaces" not in manifest)
        _require(not self._has("binding.gyp"))
        if "prepare" in scripts and "--ignore-scripts" not in words:
            self.code.append("npm run prepare")
        arguments = sorted(set(words[2:]) - _NPM_FLAGS)
        if arguments in (["--global", "."], ["-g", "."]):
            self._link_commands(manifest)
            return
        _require(not arguments)
        tables = (table for key, table in manifest.items() if key.lower().endswith("dependencies"))
        _require(not any(_LOCAL_PACKAGE.match(each) for it in tables for each in it.values()))
        self.files["package.json"] = json.dumps(manifest)
        self.files |= {name: self._text(name) for name in _NPM_FILES if self._has(name)}
        self.installs.append(shlex.join(words))

    def _link_commands(self, manifest: dict[str, Any]) -> None:
        programs = manifest["bin"]
        if isinstance(programs, str):
            programs = {manifest["name"].rpartition("/")[2]: programs}
        for name, path in programs.items():
            _require(path.endswith((".js", ".mjs", ".cjs")))
            script = shlex.quote(f"{CODE_MOUNT}/{path}")
            start = f'exec {BUNDLE_MOUNT}/runtime/bin/node {script} "$@"'
            self.last.append(_write_command(name, f"#!/bin/sh\n{start}"))

    def _pyproject(self) -> dict[str, Any]:
        return parse_document(self._text("pyproject.toml"), "toml", "")

    def _has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def _text(self, name: str) -> str:
        path = (self._folder / name).resolve()
        _require(path.is_relative_to(self._folder) and path.is_file() and ".." not in name)
        return read_text(path)


def _write_command(name: str, script: str) -> str:
    _require(_NAME.fullmatch(name))
    return f'echo {shlex.quote(script)} | install /dev/stdin "$PREFIX/bin/{name}"'


def _canonical(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", _NAME.findall(requirement)[0]).lower()


def _require(condition: object) -> None:
    if not condition:
        raise _NotOrdinary
