"""Init's start in a pod, where its standard output would go to the pod's log.

It calls the pod's sidecar, which hands it a connection from the worker to use instead. It also
sets the limits that a pod's spec has no words for.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import resource
import select
import time
from struct import pack, unpack

from . import loop
from .contents import read_file
from .main import main
from .processes import signal_quietly

_CHECK_SECONDS = 0.25
_CALLS = 3000
_COUNTERS = ("/sys/fs/cgroup/pids.current", "/sys/fs/cgroup/pids/pids.current")


def start(
    *, address: str, name: str, folders: list[str], ulimits: dict[str, list[int]], processes: int
) -> None:
    """The sidecar gets the `folders` open, to copy from and to."""
    sidecar = _call(address)
    _introduce(sidecar, name, _set_limits(ulimits), folders)
    _take_link(sidecar)
    loop.readers[sidecar.fileno()] = lambda: _pass_signal(sidecar)
    hung_up = select.poll()
    for descriptor in (0, sidecar.fileno()):
        hung_up.register(descriptor, select.POLLRDHUP)

    def check(*_: object) -> None:
        """On a timer, which also interrupts a write that nobody will read."""
        if hung_up.poll(0):
            _end()
        _limit_processes(processes)

    _signal.signal(_signal.SIGALRM, check)
    _signal.setitimer(_signal.ITIMER_REAL, _CHECK_SECONDS, _CHECK_SECONDS)
    main()


def _call(address: str) -> _socket.socket:
    """The sidecar starts first, but may not be listening yet."""
    sidecar = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    for _ in range(_CALLS):
        if not sidecar.connect_ex(address):
            return sidecar
        time.sleep(0.02)
    os._exit(1)


def _set_limits(ulimits: dict[str, list[int]]) -> str:
    """Returns what could not be set."""
    for name, (soft, hard) in ulimits.items():
        try:
            resource.setrlimit(getattr(resource, f"RLIMIT_{name.upper()}"), (soft, hard))
        except (AttributeError, OSError, ValueError) as error:
            return f"The node does not allow ulimits.{name} of {soft}:{hard} ({error})."
    return ""


def _introduce(sidecar: _socket.socket, name: str, problem: str, folders: list[str]) -> None:
    found = [folder for folder in folders if os.path.isdir(folder)]
    opened = [os.open(path, os.O_RDONLY) for path in (*found, "/proc/self/ns/mnt")]
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack(f"{len(opened)}i", *opened))
    sidecar.sendmsg([os.fsencode("\0".join((name, problem, *found)))], [rights])
    for descriptor in opened:
        os.close(descriptor)


def _take_link(sidecar: _socket.socket) -> None:
    _, rights, _, _ = sidecar.recvmsg(1, _socket.CMSG_SPACE(4))
    if not rights:
        _end()
    (link,) = unpack("i", rights[0][2])
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor, target in ((link, 0), (link, 1), (nowhere, 2)):
        os.dup2(descriptor, target)
    os.close(link)


def _pass_signal(sidecar: _socket.socket) -> None:
    if not (number := sidecar.recv(1)):
        _end()
    signal_quietly(-1, number[0])


def _end() -> None:
    signal_quietly(-1, _signal.SIGKILL)
    os._exit(0)


def _limit_processes(limit: int) -> None:
    """A pod has only the node's limit, if any. So the newest processes beyond ours are killed."""
    counted = next(filter(None, (read_file(path, 64) for path in _COUNTERS)), None)
    if counted and int(counted) <= limit:
        return
    if sum(threads for _, _, threads in _processes()) <= limit:
        return
    signal_quietly(-1, _signal.SIGSTOP)  # or a fork bomb outruns the count
    for _, pid, threads in sorted(_processes()):
        if threads > limit:
            signal_quietly(pid, _signal.SIGKILL)
        else:
            limit -= threads
    signal_quietly(-1, _signal.SIGCONT)


def _processes() -> list[tuple[int, int, int]]:
    """When each live one started, its id and its threads."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        fields = (read_file(f"/proc/{pid}/stat", 4096) or b"").rpartition(b")")[2].split()
        if fields and (fields[0], fields[17]) != (b"Z", b"1"):
            found.append((int(fields[19]), int(pid), int(fields[17])))
    return found
