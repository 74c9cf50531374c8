"""Takes the worker's requests until it hangs up. The container ends with that."""

from __future__ import annotations

import marshal
import os

from . import changes, files, frames, loop, processes, records, relay, workdir
from .contents import read_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NOBODYS_GROUP = 65533


def _read(*, path: str, limit: int) -> bytes:
    content = read_file(path, limit)
    return b"" if content is None else b"+" + content


def _disk_free() -> bytes:
    disk = os.statvfs("/")
    return b"%d" % (disk.f_bavail * disk.f_frsize)


_CALLS: dict[str, Callable[..., bytes | None]] = {
    "backdate": changes.backdate,
    "cut_links": files.cut_links,
    "disk_free": _disk_free,
    "disk_used": changes.disk_used,
    "home": files.home,
    "kill_all": processes.kill_all,
    "mark": changes.mark,
    "open_egress": relay.open_egress,
    "open_proxy": relay.open_proxy,
    "put": files.put,
    "read": _read,
    "resize": processes.resize,
    "reset": files.reset,
    "signal_agent": processes.signal_agent,
}
_STREAMS: dict[str, Callable[..., None]] = {
    "changed_paths": changes.changed_paths,
    "collect": records.collect,
    "collect_changes": workdir.collect_changes,
    "collect_paths": records.collect_paths,
    "compare": workdir.compare,
    "digests": records.digests,
    "listings": workdir.listings,
    "spawn": processes.spawn,
    "survey": workdir.survey,
    "touched": workdir.touched,
}

_unparsed = bytearray()


def main() -> None:
    # Linux lets one process trace another, open its descriptors or change its limits only if all
    # of the other's group ids equal its own. With two different ones, not even root can.
    os.setresgid(0, 0, _NOBODYS_GROUP)
    os.umask(0o022)
    processes.watch()
    loop.readers[0] = _receive
    while True:
        try:
            loop.run()
        except OSError:
            continue  # a peer that vanished mid-call; only the worker hanging up ends init


def _receive() -> None:
    data = os.read(0, loop.CHUNK)
    if not data:
        os._exit(0)
    _unparsed.extend(data)
    for kind, channel, payload in frames.unpack(_unparsed):
        try:
            _dispatch(kind, channel, payload)
        except (OSError, ValueError, RecursionError) as error:
            loop.send(frames.FAIL, channel, str(error).encode(errors="replace"))


def _dispatch(kind: bytes, channel: int, payload: bytes) -> None:
    if kind == frames.OPEN:
        name, arguments = marshal.loads(payload)
        if name in _STREAMS:
            _STREAMS[name](channel, **arguments)
        else:
            loop.send(frames.CLOSE, channel, _CALLS[name](**arguments) or b"")
    elif channel in relay.lookups:
        relay.answer(channel, payload)
    elif stream := loop.streams.get(channel):
        stream.receive(kind, payload)
