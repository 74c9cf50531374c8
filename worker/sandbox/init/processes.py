"""Starting commands, and finding and ending the agent's."""

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import resource
from struct import pack

from . import frames, loop
from .contents import read_file
from .users import User

# The agent is marked by a hard limit that Linux ignores. Every descendant inherits it, through
# setsid, su and env -i alike, and root in a container cannot raise it again.
_RLIMIT_LOCKS = 10
_MARK = 1_000_000
_TIOCSWINSZ = 0x5414
_TAIL = 1 << 18
_LONGEST_WORD = 1 << 13
_MAX_PIPE_BYTES = 1 << 20

_running: dict[int, "_Process"] = {}


def watch() -> None:
    # PID 1 gets only the signals that it handles, so it handles none but this.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def on_signal() -> None:
        os.read(woken, loop.CHUNK)
        _reap()

    loop.readers[woken] = on_signal


def spawn(
    channel: int,
    *,
    argv: list[str],
    env: dict[str, str],
    cwd: str,
    user: str | None,
    agent: bool,
    interactive: bool,
    output_limit: int | None,
    size: tuple[int, int] | None = None,
) -> None:
    try:
        account = User(user)
        pid, output, stdin = _fork(argv, {"HOME": account.home, **env}, cwd, account, agent, size)
    except (OSError, ValueError) as error:
        loop.send(frames.DATA, channel, f"sweepyard: cannot start {argv[0]}: {error}\n".encode())
        loop.send(frames.CLOSE, channel, b"126 0")
        return
    _running[pid] = process = _Process(channel, pid, output, stdin, output_limit)
    if not interactive:
        process.end_input()


def resize(*, process: int, size: tuple[int, int]) -> None:
    if process in loop.streams:
        _set_size(loop.streams[process].source, size)


def _set_size(terminal: int, size: tuple[int, int]) -> None:
    fcntl.ioctl(terminal, _TIOCSWINSZ, pack("HHHH", *size, 0, 0))


def signal_agent(*, number: int) -> bytes:
    """Signals each of the agent's processes, and returns how many there were."""
    _reap()
    # Without the stop, a process that keeps forking and exiting outruns the scan.
    signal_quietly(-1, _signal.SIGSTOP)
    marked = [int(pid) for pid in os.listdir("/proc") if pid.isdigit() and _is_agent(pid)]
    for pid in marked:
        signal_quietly(pid, number)
    signal_quietly(-1, _signal.SIGCONT)
    return b"%d" % len(marked)


def kill_all() -> None:
    signal_quietly(-1, _signal.SIGKILL)


def _is_agent(pid: str) -> bool:
    limits = read_file(f"/proc/{pid}/limits", 4096) or b""
    hard = limits.partition(b"Max file locks")[2].split()[1:2]
    if not (hard and hard[0].isdigit() and int(hard[0]) <= _MARK):
        return False
    status = read_file(f"/proc/{pid}/status", 4096) or b""
    return not (b"\nState:\tZ" in status and b"\nThreads:\t1\n" in status)


def signal_quietly(pid: int, number: int) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def _fork(
    argv: list[str],
    env: dict[str, str],
    cwd: str,
    user: User,
    agent: bool,
    size: tuple[int, int] | None,
) -> tuple[int, int, int]:
    if size:
        output, child_output = os.openpty()
        stdin, child_stdin = os.dup(output), os.dup(child_output)
        _set_size(output, size)
    else:
        output, child_output = os.pipe()
        child_stdin, stdin = os.pipe()
    try:
        if pid := os.fork():
            return pid, output, stdin
    except OSError:
        os.close(output)
        os.close(stdin)
        raise
    finally:
        if os.getpid() == 1:
            os.close(child_output)
            os.close(child_stdin)
    try:
        for descriptor, target in ((child_stdin, 0), (child_output, 1), (child_output, 2)):
            os.fchown(descriptor, user.uid, user.gid)  # so that /dev/stdout can be opened
            os.dup2(descriptor, target)
        _set_apart(agent)
        if size:
            os.login_tty(0)
        os.chdir(cwd)
        user.become()
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        os.write(2, f"sweepyard: cannot start {argv[0]}: {error}\n".encode())
    finally:
        os._exit(127)


def _set_apart(agent: bool) -> None:
    os.setsid()
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    with open("/proc/self/oom_score_adj", "wb") as score:
        score.write(b"500")  # the kernel should kill anything else before init
    if agent:
        resource.setrlimit(_RLIMIT_LOCKS, (_MARK, _MARK))


def _reap() -> None:
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if process := _running.pop(pid, None):
            code = os.waitstatus_to_exitcode(status)
            process.exited(code if code >= 0 else 128 - code)


def _word_end(data: bytes, start: int) -> int:
    ends = (data.find(space, start) for space in (b" ", b"\n"))
    return min((end for end in ends if end >= 0), default=len(data))


class _Process(loop.ChannelEnd):
    """Output past the limit is dropped here, at the sandbox's own expense, but for its end."""

    def __init__(self, channel: int, pid: int, output: int, stdin: int, limit: int | None) -> None:
        super().__init__(channel, output, stdin)
        self._pid = pid
        self._room = limit
        self._in_head = True
        self._tail = bytearray()
        self._cut = 0
        self._output_ended = False

    def receive(self, kind: bytes, payload: bytes) -> None:
        if kind == frames.CLOSE:
            self.close()  # at once, since it may never read the input that is waiting
        else:
            super().receive(kind, payload)

    def forward(self, data: bytes) -> None:
        if self.channel not in loop.streams:
            return  # a server left running may keep writing, and must not die of a closed pipe
        if self._room is not None:
            # Output is cut between words, since half a secret would not be found and scrubbed.
            end = self._room if len(data) <= self._room else _word_end(data, max(self._room, 0))
            end = min(end, self._room + _LONGEST_WORD) if self._in_head else 0
            data, rest = data[:end], data[end:]
            self._room -= len(data)
            self._in_head = self._in_head and not rest
            self._tail += rest
            self._cut += max(len(self._tail) - _TAIL, 0)
            del self._tail[:-_TAIL]
        if data:
            super().forward(data)

    def end_output(self) -> None:
        self._output_ended = True
        if self.channel not in loop.streams:
            os.close(self.source)

    def end_input(self) -> None:
        if self.sink is not None:
            loop.writers.pop(self.sink, None)
            os.close(self.sink)
            self.sink = None

    def close(self) -> None:
        signal_quietly(self._pid, _signal.SIGKILL)  # One that was just forked has no group yet.
        signal_quietly(-self._pid, _signal.SIGKILL)

    def exited(self, status: int) -> None:
        for _ in range(_MAX_PIPE_BYTES // loop.CHUNK):
            if not self._output_ended:
                self.pump()
        if self._cut:
            partial = min(_word_end(bytes(self._tail), 0), _LONGEST_WORD)
            self._cut += partial
            del self._tail[:partial]
        notice = b"\n[sweepyard cut %d bytes here]\n" % self._cut if self._cut else b""
        if self._tail:
            super().forward(notice + self._tail)
        loop.send(frames.CLOSE, self.channel, b"%d %d" % (status, self._cut))
        self.end_input()
        del loop.streams[self.channel]
        if self._output_ended:
            os.close(self.source)
        else:
            loop.readers[self.source] = self.pump
