"""The image's users, resolved as Docker resolves `--user`."""

import os

from .contents import read_file


class User:
    def __init__(self, spec: str | None) -> None:
        name, _, group = (spec or "0").partition(":")
        account = _find("/etc/passwd", name or "0", columns=6)
        self.uid = int(account[2] if account else name or "0")
        self.gid = int(account[3]) if account else 0
        self.home = account[5] if account else "/"
        self.groups = []
        if group:
            found = _find("/etc/group", group, columns=4)
            self.gid = int(found[2] if found else group)
        elif account:
            rows = _table("/etc/group", columns=4)
            self.groups = [int(row[2]) for row in rows if account[0] in row[3].split(",")]

    def become(self) -> None:
        os.setgroups([self.gid, *self.groups])
        os.setresgid(self.gid, self.gid, self.gid)
        os.setresuid(self.uid, self.uid, self.uid)


def _find(path: str, name: str, columns: int) -> list[str] | None:
    name = "0" if name == "root" else name
    found = next((row for row in _table(path, columns) if name in (row[0], row[2])), None)
    if found is None and not name.isdigit():
        raise ValueError(f"{name!r} is not in the image's {path}")
    return found


def _table(path: str, columns: int) -> list[list[str]]:
    rows = (line.split(":") for line in os.fsdecode(read_file(path, 1 << 22) or b"").splitlines())
    return [row for row in rows if len(row) >= columns and row[2].isdigit()]
