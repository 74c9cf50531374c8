"""Rewrites a Dockerfile for Docker's classic builder, and so for any builder.

BuildKit cannot join our network, so its builds could reach the host and private ranges. What
it adds to the syntax is therefore spelt out in classic instructions. So is `ADD URL`, which the
engine itself would fetch, from the host's network. What cannot be spelt out raises ValueError.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweepyard.worker.backend import Image
from sweepyard.worker.images import classic
from sweepyard.worker.images.dockerfile import (
    Dockerfile,
    Instruction,
    declared,
    expand,
    words,
)
from sweepyard.worker.images.names import BASE

_FLAGS = {
    "RUN": {"mount", "network"},
    "COPY": {"from", "chown", "chmod", "link"},
    "ADD": {"chown", "chmod", "link", "checksum"},
}
_PLAIN_ADD = re.compile(r"(?i)(?!\s*add\b).*|add[\w\s./*-]*", re.DOTALL)


class Parents(NamedTuple):
    named: Callable[[str, str], Awaitable[Image]]
    """Gives the image for a name and a platform."""
    without_volumes: Callable[[Image], Awaitable[Image]] | None = None


@dataclass
class _Scope:
    """What the instructions so far have set."""

    name: str
    env: dict[str, str] = field(default_factory=dict)
    user: str = ""
    workdir: str = "/"
    volumes: tuple[str, ...] = ()
    """Declared last of all, as the builder drops what is written below one from then on."""
    arguments: dict[str, str] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.env


async def lower(
    dockerfile: Dockerfile, given: Mapping[str, str], target: str | None, parents: Parents
) -> str:
    lowering = _Lowering(dockerfile, given, parents)
    names = [stage.name for stage in dockerfile.stages]
    if target and target.lower() not in names:
        raise ValueError(f"It has no stage named {target!r}.")
    last = await lowering.stage(names.index(target.lower()) if target else len(names) - 1)
    if last.volumes:
        lowering.lines.append(f"VOLUME {json.dumps([*map(classic.quoted, last.volumes)])}")
    return "\n".join(lowering.lines) + "\n"


class _Lowering:
    """Writes each stage after those that it needs, so that unused ones are left out."""

    def __init__(self, dockerfile: Dockerfile, given: Mapping[str, str], parents: Parents) -> None:
        self._file, self._given, self._parents = dockerfile, given, parents
        self._scopes: dict[int, _Scope] = {}
        self.lines: list[str] = []

    async def stage(self, number: int) -> _Scope:
        if number not in self._scopes:
            stage = self._file.stages[number]
            base = await self._source(stage.base, number, stage.platform, built_on=True)
            scope = replace(base, name=f"stage-{number}")
            lines = [f"FROM {base.name} AS {scope.name}"]
            lines += classic.arguments(scope.arguments)
            for instruction in stage.instructions:
                lines += await self._instruction(instruction, scope, number)
            self.lines += lines
            self._scopes[number] = scope
        return self._scopes[number]

    async def _source(
        self, name: str, before: int, platform: str = "", built_on: bool = False
    ) -> _Scope:
        for number, stage in enumerate(self._file.stages[:before]):
            if name.lower() in (stage.name, str(number)):
                return await self.stage(number)
        if name == "scratch":
            return _Scope(name)
        image = await self._parents.named(name, platform)
        for trigger in image.triggers:
            _check_trigger(trigger)
        scope = _Scope(image.reference, image.env, image.user, image.workdir or "/")
        strip = self._parents.without_volumes
        if strip and built_on and image.volumes and (image.triggers or self._runs_commands()):
            scope.name, scope.volumes = (await strip(image)).reference, image.volumes
        if image.emulated:  # Unless it is told, buildah looks in a registry for its own platform.
            alias = f"emulated-{len(self.lines)}"
            self.lines.append(f"FROM --platform={image.platform} {scope.name} AS {alias}")
            scope.name = alias
        return scope

    def _runs_commands(self) -> bool:
        """Only they lose their writes. Without any, the parent need not be copied."""
        steps = (each for stage in self._file.stages for each in stage.instructions)
        return any(each.name in ("RUN", "ONBUILD") for each in steps)

    async def _instruction(self, instruction: Instruction, scope: _Scope, stage: int) -> list[str]:
        name, text = instruction.name, instruction.text
        if name in _FLAGS and (unknown := dict(instruction.flags).keys() - _FLAGS[name]):
            raise ValueError(f"{name} --{min(unknown)} is not supported. Write it without.")
        match name:
            case "RUN":
                return await self._run(instruction, scope, stage)
            case "COPY" | "ADD":
                return await self._copy(instruction, scope, stage)
            case "ARG":
                return self._arg(instruction, scope)
            case "VOLUME":
                if not (paths := _paths(instruction, scope.variables)):
                    raise ValueError("VOLUME needs a path.")
                scope.volumes += tuple(paths)
                return []
            case "ONBUILD":
                _check_trigger(text)
            case "ENV" | "USER":
                _track(name, text, scope)
            case "WORKDIR":
                _track(name, text, scope)
                return [*await self._own_workdir(scope), str(instruction)]
            case "HEALTHCHECK":  # Older engines do not know this flag.
                flags = [flag for flag in instruction.flags if flag[0] != "start-interval"]
                instruction = instruction._replace(flags=flags)
        return [str(instruction)]

    def _arg(self, arg: Instruction, scope: _Scope) -> list[str]:
        values = declared(arg, scope.variables, self._given, self._file.arguments)
        scope.arguments = scope.arguments | values
        return classic.arguments(values)

    async def _own_workdir(self, scope: _Scope) -> list[str]:
        """BuildKit gives a new WORKDIR to the current user, and the classic builder to root."""
        if scope.user.partition(":")[0] in ("", "0", "root"):
            return []
        owner = classic.quoted(scope.user if ":" in scope.user else f"{scope.user}:0")
        flags = [await self._helper_stage([]), f"--chown={owner}"]
        return [classic.copy_step("COPY", flags, ["/out/"], scope.workdir)]

    async def _run(self, run: Instruction, scope: _Scope, stage: int) -> list[str]:
        lines = [f"RUN {classic.run_command(run)}"]
        mounts = [value for flag, value in run.flags if flag == "mount"]
        for mount in reversed(mounts):
            pairs = "".join(words(mount, scope.variables)).split(",")
            lines = await self._mounted(
                lines, dict(pair.partition("=")[::2] for pair in pairs), scope, stage
            )
        return lines

    async def _mounted(
        self, lines: list[str], mount: dict[str, str], scope: _Scope, stage: int
    ) -> list[str]:
        """Sets aside what is at the mount's target, fills it, and puts things back afterwards."""
        kind = mount.get("type", "bind")
        if kind in ("secret", "ssh"):
            if mount.get("required", "false") != "false":
                raise ValueError(f"RUN --mount=type={kind} is required, but builds get no secrets.")
            return lines
        where = mount.get("target") or mount.get("dst") or mount.get("destination")
        target = posixpath.normpath(posixpath.join(scope.workdir, where or "/"))
        if not target.strip("/"):
            raise ValueError("RUN --mount needs a target other than /. Give it one.")
        path, aside = shlex.quote(target), shlex.quote(f"{target}.sweepyard-aside")
        hide = f"if [ -e {path} ]; then mv {path} {aside}; fi"
        restore = f"rm -rf {path}; if [ -e {aside} ]; then mv {aside} {path}; fi"
        if kind == "bind":
            origin = await self._from_flag(mount.get("from", ""), stage)
            source = mount.get("source") or mount.get("src") or "."
            fill = [
                *classic.as_root(hide, scope.user),
                classic.copy_step("COPY", origin, [source], target),
            ]
        else:
            fill = classic.as_root(f"{hide}; mkdir -p -m 777 {path}", scope.user)
        return [*fill, *lines, *classic.as_root(restore, scope.user)]

    async def _copy(self, copy: Instruction, scope: _Scope, stage: int) -> list[str]:
        variables = scope.variables
        *sources, target = _paths(copy, variables) or [""]
        if not sources:
            raise ValueError(f"`{copy}` needs a source and a destination.")
        if len(sources) > 1:
            target = posixpath.join(target, "")
        origin = await self._from_flag(expand(copy.flag("from"), variables), stage)
        owner = [f"--chown={copy.flag('chown')}"] if copy.flag("chown") else []
        mode = "".join(words(copy.flag("chmod"), variables))
        heredocs = {words(each.marker, {})[0]: each for each in copy.heredocs}

        lines, plain = [], []
        for source in sources:
            if heredoc := heredocs.get(source):
                made = f"/out/{heredoc.name}"
                body = expand(heredoc.body, variables) if heredoc.expands else heredoc.body
                steps = [f"RUN {classic.printing(body)} > {shlex.quote(made)}"]
            elif copy.name == "ADD" and re.match(r"\w+://|git@", source):
                made, steps = classic.download(source, copy.flag("checksum"))
            elif mode:
                name = posixpath.basename(posixpath.normpath(source))
                made = "/out/all/" if re.search(r"[*?[]|^\.*$", name) else f"/out/{name}"
                steps = [classic.copy_step(copy.name, origin, [source], made)]
            else:
                plain.append(source)
                continue
            if mode:
                steps.append(
                    classic.shell_step(f"chmod -R {shlex.quote(mode)} {shlex.quote(made)}")
                )
            lines.append(
                classic.copy_step("COPY", [await self._helper_stage(steps), *owner], [made], target)
            )
        if plain:  # Together, since a pattern may match nothing so long as another source does.
            lines.append(classic.copy_step(copy.name, origin + owner, plain, target))
        return lines

    async def _helper_stage(self, steps: list[str]) -> str:
        """Adds a stage that prepares files in /out, and returns the flag that copies from it."""
        base, name = (await self._parents.named(BASE, "")).reference, f"helper-{len(self.lines)}"
        self.lines += [f"FROM {base} AS {name}", "RUN mkdir /out", *steps]
        return f"--from={name}"

    async def _from_flag(self, name: str, stage: int) -> list[str]:
        return [f"--from={(await self._source(name, stage)).name}"] if name else []


def _paths(instruction: Instruction, variables: Mapping[str, str]) -> list[str]:
    written = [expand(word, variables) for word in instruction.exec_form or ()]
    return written or words(instruction.text, variables)


def _track(name: str, text: str, scope: _Scope) -> None:
    try:
        values = words(text, scope.variables)
    except ValueError:
        return  # The builder reads the line for itself, and has the last word on it.
    if name == "USER":
        scope.user = "".join(values)
    elif name == "WORKDIR":
        scope.workdir = posixpath.join(scope.workdir, " ".join(values))
    elif values and "=" not in values[0]:
        scope.env = scope.env | {values[0]: " ".join(values[1:])}
    else:
        scope.env = scope.env | dict(value.partition("=")[::2] for value in values)


def _check_trigger(trigger: str) -> None:
    if re.match(r"(?i)\s*volume\b", trigger):
        raise ValueError(f"ONBUILD {trigger} would drop what later steps write there. Use VOLUME.")
    if re.match(r"(?i)\s*run\s*--", trigger):
        raise ValueError(f"ONBUILD {trigger} could leave the build's network. Remove its flags.")
    if not _PLAIN_ADD.fullmatch(trigger):
        raise ValueError(f"ONBUILD {trigger} could fetch from the host's network. Use COPY.")
