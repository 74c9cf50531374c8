"""Reading what an agent may have turned into a pipe, a device or a link."""

import os
import stat


def open_regular(path: str, flags: int = os.O_RDONLY) -> int:
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file")
    return descriptor


def read_file(path: str, limit: int) -> bytes | None:
    try:
        with open(open_regular(path), "rb") as file:
            return file.read(limit)
    except OSError:
        return None
