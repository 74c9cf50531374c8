"""Instructions that the classic builder understands, each on one line."""

import json
import re
import shlex

from sweepyard.worker.images.dockerfile import Instruction


def arguments(values: dict[str, str]) -> list[str]:
    return [f"ARG {name}={quoted(value)}" for name, value in values.items()]


def run_command(run: Instruction) -> str:
    if not run.heredocs:
        return run.text
    first = run.heredocs[0]
    if run.text != first.marker:
        script = "".join([f"{run.text}\n", *(f"{doc.body}{doc.name}\n" for doc in run.heredocs)])
    elif first.body.startswith("#!"):
        return (
            f'f=$(mktemp) && {printing(first.body)} > "$f" && chmod +x "$f" && "$f" && rm -f "$f"'
        )
    else:
        script = first.body
    return f'eval "$({printing(script)})"'


def download(url: str, checksum: str) -> tuple[str, list[str]]:
    if not url.startswith(("http://", "https://")) or re.search(r"\.git(#.*)?$", url):
        raise ValueError(f"ADD of the repository {url} is not supported. Use RUN git clone.")
    made = f"/out/{re.split('[?#]', url)[0].rpartition('/')[2] or 'download'}"
    path = shlex.quote(made)
    script = f"curl -fsSL --globoff --retry 3 -o {path} {shlex.quote(url)} && chmod 600 {path}"
    if checksum:
        line = shlex.quote(f"{checksum.removeprefix('sha256:')}  {made}")
        script += f" && echo {line} | sha256sum -c"
    return made, [shell_step(script)]


def printing(text: str) -> str:
    """A shell command, on one line, that prints the text."""
    escaped = re.sub(r"[\x00-\x1f'\\]", lambda match: f"\\0{ord(match[0]):03o}", text)
    return f"printf %b '{escaped}'"


def shell_step(script: str) -> str:
    return f"RUN {json.dumps(['/bin/sh', '-ec', script])}"


def as_root(script: str, user: str) -> list[str]:
    if not user:
        return [shell_step(script)]
    return ["USER 0", shell_step(script), f"USER {quoted(user)}"]


def copy_step(name: str, flags: list[str], sources: list[str], target: str) -> str:
    # With ./ in front, no source can be a URL.
    paths = (*(f"./{source}" for source in sources), target)
    return " ".join([name, *flags, json.dumps([quoted(path) for path in paths])])


def quoted(value: str) -> str:
    """Keeps the builder from expanding what is expanded already."""
    if "\n" in value:
        raise ValueError(f"{value!r:.80} spans lines.")
    return shlex.quote(value)
