"""The mocks, for a harness that has no tools and types into a terminal."""

import asyncio
import json
import subprocess

from tests.worker.proxy.test_mock import ask

PROMPT = 'Answer in JSON, with "keystrokes" for each command.'


async def solution():
    return "cat <<'EOF'\n\tit's 42\nEOF\nexit 3"


async def test_solver_types_the_solution_and_waits_for_its_end(start):
    attempt = await start(use="mock/solver", solution=solution)

    first = json.loads(await ask(attempt, prompt=PROMPT))
    [keys] = (each["keystrokes"] for each in first["commands"])
    echoed = json.loads(await ask(attempt, prompt=PROMPT + keys))
    screen = await asyncio.to_thread(subprocess.check_output, ["sh"], input=keys, text=True)
    ended = json.loads(await ask(attempt, prompt=PROMPT + keys + screen))

    assert "\t" not in keys
    assert screen.startswith("\tit's 42\n")
    assert [each["task_complete"] for each in (first, echoed, ended)] == [False, False, True]


async def test_idle_types_nothing(start):
    reply = json.loads(await ask(await start(use="mock/idle"), prompt=PROMPT))

    assert (reply["commands"], reply["task_complete"]) == ([], True)
