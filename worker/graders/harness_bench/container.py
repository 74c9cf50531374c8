"""The container that holds a task's files, and the worker's end of the driver inside it."""

import asyncio
import json
import secrets
import textwrap
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sweepyard.orchestrator.spec.flag import Flag
from sweepyard.worker.backend import SandboxSpec, Tmpfs, Volume
from sweepyard.worker.context import TaskContext
from sweepyard.worker.graders.harness_bench.harnessbench.paths import LIBRARY, LOG, PRIVATE, SHARED
from sweepyard.worker.graders.harness_bench.judge import Question
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.sandbox import Command, Process, Sandbox

_START = f"import sys; sys.path.append({LIBRARY!r}); from harnessbench.driver import main; main()"
_HERE = Path(__file__).parent
_LOG_BYTES = 1 << 20
_MAX_QUESTIONS = 20
_FLAGS = (Flag.DEFAULT_RUBRIC, Flag.GRADER_RAN_AGENT_CODE, Flag.LOOKED_FOR_TESTS)

_T = TypeVar("_T")
Answer = Callable[[Question], Awaitable[Any]]
"""Gives the judge's verdict on an oracle's question, or None where there is no judge."""


class TaskCodeFailed(Exception):
    """A hook, oracle or rubric raised, hung, died or returned nonsense."""

    def __init__(self, request: str, cause: object, *, ran: bool = True) -> None:
        super().__init__(f"{request}: {textwrap.shorten(str(cause), 2000)}")
        self.ran = ran
        """False if it ended well, but returned nonsense."""


def checked(request: str, shape: type[_T], value: Any) -> _T:
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise TaskCodeFailed(request, f"its result is unusable: {problem}", ran=False) from error


async def _no_judge(question: Question) -> None:
    return None


class TaskContainer:
    def __init__(self, context: TaskContext, sandbox: Sandbox) -> None:
        assert context.task.companion
        self.flags: set[str] = set()
        self._context, self._files, self._sandbox = context, context.task.companion, sandbox
        self._timeout = context.verifier_timeout(context.task.steps[0])
        self._checkout = f"{PRIVATE}/{secrets.token_hex(16)}"
        self._folder = f"{self._checkout}/tasks/{context.task.name}"
        self._password = secrets.token_hex(16)
        self._printed = 0
        self._driver: tuple[Process, asyncio.StreamReader] | None = None

    async def install(self) -> None:
        """Lays the task out as in a checkout, since its rubric finds the default one by path."""
        rubric = self._files.default_rubric or (_HERE / "default_rubric.py").read_text("utf-8")
        rubric_path = f"{self._checkout}/grading/default_rubric.py"
        await self._sandbox.write({**_library(), rubric_path: rubric.encode()})
        await self._sandbox.upload(self._context.folder, self._folder)

    async def request(
        self,
        name: str,
        shape: type[_T],
        arguments: dict[str, Any] | None = None,
        answer: Answer = _no_judge,
    ) -> _T:
        """Calls a method of the driver. After a hang or a crash, the next call gets a new one."""
        process, lines = self._driver or self._start()
        self._driver = None
        _send(process, [name, arguments or {}])
        try:
            kind, value = await self._conclusion(process, lines, answer)
            self._driver = process, lines
        except TimeoutError as error:
            raise TaskCodeFailed(name, f"it took over {self._timeout:g} s") from error
        except (EOFError, ValueError, TypeError, RecursionError) as error:
            await self._sandbox.read(LOG, 0)  # Raises if it was the container that died.
            raise TaskCodeFailed(name, error) from error
        finally:
            if self._driver is None:
                process.kill()
        if kind != "result":
            raise TaskCodeFailed(name, value)
        return checked(name, shape, value)

    async def finish(self) -> None:
        """Runs the last hook, which cannot change the grade."""
        if self._driver:
            with suppress(TaskCodeFailed):
                await self.request("cleanup", object)

    async def printed(self) -> bytes:
        """What the task's code has printed since this was last asked."""
        text = await self._sandbox.read(LOG, _LOG_BYTES) or b""
        if len(text) == _LOG_BYTES:  # Half a secret would not be scrubbed.
            text = text[: text.rfind(b"\n") + 1]
        text, self._printed = text[self._printed :], len(text)
        return text

    async def claim_workspace(self) -> None:
        """The driver has no privileges, and the agent may have given files to another user."""
        chown = ["-execdir", "chown", "--no-dereference", "0:0", "{}", "+"]
        find = ["find", SHARED, "!", "-uid", "0", *chown]
        await self._sandbox.run(Command(find, "0:0", timeout=self._timeout))

    async def holds_only_workspace(self) -> bool:
        names = bytearray()
        await self._sandbox.run(Command(["ls", "-A", SHARED], "0:0"), names.extend)
        return names == b"workspace\n"

    def _start(self) -> tuple[Process, asyncio.StreamReader]:
        command = Command(["python3", "-I", "-B", "-u", "-c", _START], "0:0", output_limit=None)
        process, lines = self._sandbox.converse(command)
        files = self._files.model_dump(exclude={"default_rubric"})
        _send(process, self._password)
        _send(process, {"folder": self._folder, "files": files})
        return process, lines

    async def _conclusion(
        self, process: Process, lines: asyncio.StreamReader, answer: Answer
    ) -> tuple[str, Any]:
        """The judge's time is not counted against the oracle."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._timeout
        for _ in range(_MAX_QUESTIONS + 1):
            async with asyncio.timeout_at(deadline):
                kind, value = await self._receive(lines)
            if kind != "question":
                return kind, value
            time_left = deadline - clock()
            _send(process, await answer(Question.model_validate(value)))
            deadline = clock() + time_left
        raise ValueError(f"it asked the judge more than {_MAX_QUESTIONS} questions")

    async def _receive(self, lines: asyncio.StreamReader) -> tuple[str, Any]:
        stray = b""
        while line := await lines.readline():
            stray, signed, message = line.partition(self._password.encode())
            if signed:
                kind, value = json.loads(message, parse_constant=str)
                if kind != "flag":
                    return kind, value
                self.flags.update(flag for flag in _FLAGS if flag == value)
        raise EOFError(f"its process ended {stray.decode(errors='replace')}".strip())


async def container_spec(context: TaskContext, volumes: Mapping[str, Volume]) -> SandboxSpec:
    image, limits = await context.image(context.task.environment.image), context.sandboxes.limits()
    # Agent code that an oracle runs can neither alter Python, nor fill the memory with files.
    scratch = {
        "/tmp": Tmpfs(limits.memory_mb // 4, executable=True),
        PRIVATE: Tmpfs(limits.memory_mb // 2, executable=True),
    }
    return SandboxSpec(image, limits, volumes, workdir="/", read_only=True, tmpfs=scratch)


@asynccontextmanager
async def open_container(
    context: TaskContext, network: SandboxNetwork, spec: SandboxSpec
) -> AsyncIterator[TaskContainer]:
    async with context.sandboxes.open(network, spec) as sandbox:
        container = TaskContainer(context, sandbox)
        await container.install()
        yield container


def _send(process: Process, value: Any) -> None:
    process.write(json.dumps(value).encode() + b"\n")


@cache
def _library() -> dict[str, bytes]:
    sources = (_HERE / "harnessbench").rglob("*.py")
    return {
        f"{LIBRARY}/{path.relative_to(_HERE).as_posix()}": path.read_bytes() for path in sources
    }
