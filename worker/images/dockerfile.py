"""A Dockerfile, parsed into its stages. Whatever is wrong with one raises ValueError."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sweepyard.orchestrator.formats.interpolation import interpolate

_MAX_STAGES = 100
_KNOWN = re.compile(
    "ADD|ARG|CMD|COPY|ENTRYPOINT|ENV|EXPOSE|FROM|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|RUN|SHELL"
    "|STOPSIGNAL|USER|VOLUME|WORKDIR"
)
_OTHER_ESCAPE = re.compile(r"(?i)(#.*=.*\n)*#\s*escape\s*=\s*`")
_FLAG = re.compile(r"--([a-z-]+)(?:=(\S*))?\s*")
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|\S)+")
_LITERAL = "\0"
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^<"']+)\2""")


class Heredoc(NamedTuple):
    marker: str
    """As written, such as `<<-"EOF"`."""
    name: str
    body: str

    @property
    def expands(self) -> bool:
        return self.marker.endswith(self.name)


class Instruction(NamedTuple):
    name: str
    flags: list[tuple[str, str]]
    text: str
    heredocs: list[Heredoc]

    def flag(self, name: str) -> str:
        return dict(self.flags).get(name, "")

    @property
    def exec_form(self) -> list[str] | None:
        with suppress(ValueError, RecursionError):
            if isinstance(words := json.loads(self.text), list):
                return [str(word) for word in words]
        return None

    def __str__(self) -> str:
        return " ".join(
            [self.name, *(f"--{name}={value}" for name, value in self.flags), self.text]
        )


@dataclass
class BuildStage:
    base: str
    """An image or an earlier stage, with variables filled in."""
    name: str
    platform: str
    instructions: list[Instruction] = field(default_factory=list)


class Dockerfile(NamedTuple):
    arguments: dict[str, str]
    """Those declared before the first stage."""
    stages: list[BuildStage]


def parse(text: str, given: Mapping[str, str], automatic: Mapping[str, str]) -> Dockerfile:
    if _OTHER_ESCAPE.match(text):
        raise ValueError("The escape directive is for Windows images. Remove it.")
    arguments, stages = dict(automatic), list[BuildStage]()
    for instruction in _instructions(iter(text.split("\n"))):
        if instruction.name == "FROM":
            match words(instruction.text, arguments):
                case [base]:
                    name = ""
                case [base, keyword, name] if keyword.upper() == "AS":
                    pass
                case _:
                    raise ValueError(f"`{instruction}` must be FROM IMAGE or FROM IMAGE AS NAME.")
            platform = "".join(words(instruction.flag("platform"), arguments))
            stages.append(BuildStage(base, name.lower(), platform))
        elif stages:
            stages[-1].instructions.append(instruction)
        elif instruction.name == "ARG":
            arguments |= declared(instruction, arguments, given, automatic)
        else:
            raise ValueError(f"{instruction.name} stands before the first FROM.")
    if not stages:
        raise ValueError("It has no FROM line.")
    if len(stages) > _MAX_STAGES:
        raise ValueError(f"It has more than {_MAX_STAGES} stages, the limit.")
    return Dockerfile(arguments, stages)


def declared(
    arg: Instruction, scope: Mapping[str, str], given: Mapping[str, str], outer: Mapping[str, str]
) -> dict[str, str]:
    values = {}
    for name, has_default, default in (word.partition("=") for word in words(arg.text, scope)):
        value = given.get(name, default if has_default else outer.get(name))
        if value is not None:
            values[name] = value
    return values


def expand(text: str, variables: Mapping[str, str]) -> str:
    return interpolate(text, variables.get, escape="\\")


def words(text: str, variables: Mapping[str, str]) -> list[str]:
    unquoted = (_QUOTED.sub(_unquoted, word[0]) for word in _WORD.finditer(text))
    return [interpolate(word, variables.get, escape=_LITERAL) for word in unquoted]


def _unquoted(match: re.Match[str]) -> str:
    if match[3] is not None:
        return re.sub(r'\\([$"\\])', _literal, match[3])
    return _literal(match)


def _literal(match: re.Match[str]) -> str:
    return (match[1] or match[2]).replace("$", f"{_LITERAL}$")


def _instructions(lines: Iterator[str]) -> Iterator[Instruction]:
    while line := _joined_line(lines):
        name, *rest = line.split(maxsplit=1)
        name, text = name.upper(), "".join(rest)
        if not _KNOWN.fullmatch(name):
            raise ValueError(f"{name!r:.40} is not an instruction.")
        flags = []
        while match := _FLAG.match(text):
            flags.append((match[1], match[2] or ""))
            text = text[match.end() :]
        if text.startswith("--"):  # A builder would unquote it, and obey it.
            raise ValueError(f"{text.split()[0]!r:.40} is not a flag of {name}.")
        markers = (word[0] for word in _WORD.finditer(text) if name in ("RUN", "COPY", "ADD"))
        heredocs = [_heredoc(match, lines) for match in map(_HEREDOC.fullmatch, markers) if match]
        yield Instruction(name, flags, text, heredocs)


def _joined_line(lines: Iterator[str]) -> str:
    parts = []
    for line in map(str.rstrip, lines):
        if line and not line.lstrip().startswith("#"):
            parts.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                break
    return "".join(parts).strip()


def _heredoc(marker: re.Match[str], lines: Iterator[str]) -> Heredoc:
    body: list[str] = []
    for written in lines:
        line = written.lstrip("\t") if marker[1] else written
        if line == marker[3]:
            return Heredoc(marker[0], marker[3], "".join(body))
        body.append(f"{line}\n")
    raise ValueError(f"The here-document {marker[0]} has no end.")
