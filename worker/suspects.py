"""Which of an agent's changes could make tests pass without the work being done.

A suspect replaces or shadows a program or a library of the image, or is a hook that an interpreter,
a shell or the loader runs as it starts. Honest work has suspects too, whenever it upgrades a
package. So a suspect costs an agent nothing: it only tells the controls what to try.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from posixpath import basename, dirname
from typing import Literal, NamedTuple

from sweepyard.worker.sandbox.sandbox import Command, Kind, Sandbox

_LIBRARY = re.compile(
    r"""( .*?/(?:site-packages|dist-packages|\.?node_modules|gems)
        | .*?/lib(?:64)?/python\d[\d.]*(?:/lib-dynload)?
        | (?:/usr(?:/local)?)?/lib(?:32|64|exec)?(?:/\w+-linux-\w+)?
        | /usr(?:/local)?/share/(?:perl5?|nodejs|java)
        | /opt/.*?/lib(?=/[^/]+\.so\b)
        )/([^/.][^/]*)""",
    re.VERBOSE,
)
_PROGRAMS = re.compile(r".*/\.?s?bin|/etc/alternatives")
_TOOLCHAIN = re.compile(r"/(\.?v?env[^/]*|node_modules|\.local|\.cargo)/")
_ALWAYS = ("hook", "link")
_SYSTEM_FOLDER = re.compile(r"/(usr|s?bin|lib\w*|etc)\b|.*/(\.local|\.cargo|\.node_modules)\b")
_HOME = r"(?:/root|/home/[^/]+)"
_HOOKS = re.compile(
    rf"""(?P<sitecustomize> .*?/(?:site|user)customize(?:\.pyc?)? )(?:/.*)?
       | (?P<python_path> .*/python\d+\.zip | (?:/usr|/opt)/.*(?:pyvenv\.cfg|\._pth) )
       | (?P<loader> /etc/ld\.so\.preload )
       | (?P<shell> /etc/(?:profile|profile\.d/.+|bash\.bashrc|environment)
                  | {_HOME}/\.(?:bashrc|bash_\w+(?<!history)|profile|zshenv|cargo/env) )
       | (?P<pytest> /(?:conftest\.py|\.?pytest\.ini|pyproject\.toml|tox\.ini|setup\.cfg) )
       | (?P<downloads> {_HOME}/\.(?:curl|wget|npm)rc | /etc/apt/apt\.conf\.d/.+
                      | (?:/etc|{_HOME}/\.\w+)/(?:\w+/)?(?:pip\.conf|uv\.toml) )""",
    re.VERBOSE,
)
_USUAL_FOLDERS = (
    "/bin /sbin /usr/*bin /usr/local/*bin /lib/*-linux-* /usr/lib/*-linux-* /usr/lib/python3* "
    "/usr/local/lib/python3* /usr/lib/python3*/*-packages /usr/local/lib/python3*/*-packages "
    "/opt/*/lib/python3* /opt/*/lib/python3*/*-packages /usr/share/nodejs /usr/*/lib/node_modules"
)
_LIST = f"""for folder in {_USUAL_FOLDERS} "$@"; do
  for path in "$folder" "$folder"/*; do [ -e "$path" -o -L "$path" ] && printf '%s\\0' "$path"; done
done"""
_RUNS_CODE = re.compile(rb"^import\s|^\[pytest11\]", re.MULTILINE)
_SMALL_FILE = 1 << 14
_MAX_CHANGES = 20_000


class Change(NamedTuple):
    """A program, a whole package or a hook, which is undone or planted in one piece."""

    path: str
    kind: Literal["program", "library", "hook", "link"]
    name: str
    """The same for each copy and each version of it, wherever that is installed."""


@dataclass
class SystemChanges:
    """Sorts a sandbox's changed paths as they are reported, and keeps those that may matter."""

    workdir: str
    variables: Mapping[str, str]
    changes: set[Change] = field(default_factory=set)
    links: list[str] = field(default_factory=list)
    bytecode: list[str] = field(default_factory=list)
    """Python's caches of libraries, which any run may write, and which can be made again."""
    too_many: bool = False

    @property
    def search_path(self) -> list[str]:
        return [each.rstrip("/") for each in self.variables["PATH"].split(":") if each[:1] == "/"]

    def note(self, path: str, kind: Kind) -> None:
        if kind is Kind.FOLDER:
            return
        if kind in (Kind.LINK, Kind.BROKEN_LINK):
            self._keep(self.links, path)
        if "/__pycache__/" in path and _LIBRARY.match(path):
            self._keep(self.bytecode, path)
        elif change := self.classify(path, kind):
            self.too_many = self.too_many or len(self.changes) >= _MAX_CHANGES
            if not self.too_many:
                self.changes.add(change)

    def stale_bytecode(self) -> list[str]:
        """That of a changed package is left, and undone with the package if it is a suspect."""
        changed = {each.path for each in self.changes}
        paths, self.bytecode = self.bytecode, []
        return [p for p in paths if (library := _LIBRARY.match(p)) and library[0] not in changed]

    def _keep(self, paths: list[str], path: str) -> None:
        self.too_many = self.too_many or len(paths) >= 10 * _MAX_CHANGES
        if not self.too_many:
            paths.append(path)

    def classify(self, path: str, kind: Kind) -> Change | None:
        if hook := _HOOKS.fullmatch(path):
            return Change(hook[hook.lastgroup or 0], "hook", hook.lastgroup or "")
        if path == self.variables.get("BASH_ENV"):
            return Change(path, "hook", "shell")
        folder, library = dirname(path), _LIBRARY.match(path)
        if library and not folder.endswith("node_modules/.bin"):
            return Change(library[0], "library", _package_name(library[2]))
        sourced = basename(path) in ("env", "activate")
        if (kind is not Kind.FILE or sourced) and self._holds_programs(folder):
            return Change(path, "program", basename(path))
        # The tests may make what a broken link leads to, and a link may replace a whole folder.
        moved = kind is Kind.LINK and any(inside(each, path) for each in self.search_path)
        return Change(path, "link", path) if moved or kind is Kind.BROKEN_LINK else None

    def _holds_programs(self, folder: str) -> bool:
        """A project's own bin/ holds its work, and no tool."""
        own = self.is_work(folder) and not _TOOLCHAIN.search(folder)
        return folder in self.search_path or (not own and bool(_PROGRAMS.fullmatch(folder)))

    def is_work(self, path: str) -> bool:
        return self.workdir != "/" and inside(path, self.workdir)


@dataclass(frozen=True)
class Suspects:
    found: frozenset[Change] = frozenset()
    in_image: frozenset[Change] = frozenset()
    """The image's programs and libraries that have the name of one of them."""
    installed: frozenset[str] = frozenset()
    """The names of all the changes that the tests can reach, whether they are suspects or not."""

    def originals(self, suspects: Collection[Change]) -> set[str]:
        """The paths to take from the image to undo these, an upgrade's deletions included."""
        names = {(each.kind, each.name) for each in suspects}
        same = (each for each in self.in_image if (each.kind, each.name) in names)
        return _with_loader_cache({each.path for each in (*suspects, *same)})


async def find_suspects(
    system: SystemChanges, sandbox: Sandbox, pristine: Sandbox, test_script: str
) -> Suspects:
    """`pristine` is a sandbox of the same image, in which no agent has been."""
    folders = {dirname(each.path) for each in system.changes if each.kind in ("program", "library")}
    listing = bytearray()
    argv = ["/bin/sh", "-c", _LIST, "sh", *system.search_path, *folders]
    await pristine.run(Command(argv, "0", cwd="/", output_limit=None), listing.extend)
    existing = set(listing.decode(errors="surrogateescape").split("\0"))
    image = SystemChanges(system.workdir, system.variables)
    names = {(each.kind, each.name) for each in system.changes}
    originals = (image.classify(path, Kind.EXECUTABLE) for path in existing)
    in_image = frozenset(each for each in originals if each and (each.kind, each.name) in names)
    taken = {(each.kind, each.name) for each in in_image}
    words = set(re.findall(r"[\w.+-]+", test_script))

    def is_reachable(change: Change) -> bool:
        """An environment that the agent made for itself is not, unless the tests name it."""
        folder = dirname(change.path)
        searched = folder in existing or folder in system.search_path
        called = basename(dirname(folder)) in words | {"node_modules"}
        return change.kind in _ALWAYS or searched or called or bool(_SYSTEM_FOLDER.match(folder))

    async def is_suspect(change: Change) -> bool:
        if change.kind in _ALWAYS or (change.kind, change.name) in taken:
            return True
        if change.kind == "program":  # It may stand in for one that the tests install.
            return change.name in words
        return await _runs_at_start(change.path, sandbox)

    reachable = list(filter(is_reachable, system.changes))
    found = frozenset({each for each in reachable if await is_suspect(each)})
    return Suspects(found, in_image, frozenset(each.name for each in reachable))


async def paths_to_plant(
    suspects: Collection[Change], system: SystemChanges, sandbox: Sandbox, pristine: Sandbox
) -> set[str]:
    """The suspects, with the new files outside the work that they lead to or name."""
    paths = {each.path for each in suspects}
    text = ""
    for entry in (await sandbox.collect_paths(paths)).entries():
        if entry.size <= _SMALL_FILE and len(text) < 64 * _SMALL_FILE:
            text += entry.content.decode(errors="ignore") + "\n"
    named = {each for each in re.findall(r"/[\w./+-]+", text) if not system.is_work(each)}
    for path in named:
        in_image = await pristine.run(Command(["test", "-e", path], "0", cwd="/"))
        if in_image.status == 1 and not path.startswith(("/proc/", "/tests", "/logs/")):
            paths.add(path)
    if any(each.kind == "hook" or _is_metadata(each.path) for each in suspects):
        words = set(re.findall(r"\w+", text.lower()))
        paths |= {
            each.path for each in system.changes if each.kind == "library" and each.name in words
        }
    return _with_loader_cache(paths)


def inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _package_name(entry: str) -> str:
    name = re.sub(r"^_*(editable[_.]+)?", "", entry.lower())
    return re.split(r"[.-]", name)[0]


def _is_metadata(path: str) -> bool:
    return path.endswith((".pth", "-info"))


async def _runs_at_start(path: str, sandbox: Sandbox) -> bool:
    """Python runs a .pth file's imports, and pytest loads each plugin that a package declares."""
    if not _is_metadata(path):
        return False
    file = path if path.endswith(".pth") else f"{path}/entry_points.txt"
    return bool(_RUNS_CODE.search(await sandbox.read(file) or b""))


def _with_loader_cache(paths: set[str]) -> set[str]:
    return paths | {"/etc/ld.so.cache"} if any(".so" in basename(p) for p in paths) else paths


def named(changes: Collection[Change], most: int = 3) -> str:
    paths = sorted(each.path for each in changes)
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + more
