"""Model servers for the benchmarks: a stand-in for OpenAI chat, and a real llama.cpp.

As a command, it runs real harnesses on llama.cpp with SmolLM2, and checks that the tokens recorded
for each call are those in the server's own log. The model is too small to solve anything.
"""

import asyncio
import json
import multiprocessing
import re
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import click
import tomli_w
import uvloop
from aiohttp import web

from benchmarks.rig import Rig, open_rig
from benchmarks.timing import benchmark, output_of
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.spec.result import Result
from tests.waiting import free_port, port_is_open, wait_until

HEAD = {"id": "chatcmpl-1", "created": 1, "model": "bench"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}

HERE = Path(__file__).parent
TOOLS = HERE.parent / ".tools"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Its window is 8,192 tokens, so Claude Code is cut down to its shortest prompt and one tool.
SMALL_CLAUDE_CODE = {"use": "claude-code", "args": ["--bare", "--tools", "Bash"]}
RUNS = [
    ({"use": "pi"}, "openai-chat"),
    ({"use": "mini-swe-agent"}, "openai-chat"),
    ({"use": "aider"}, "openai-chat"),
    (SMALL_CLAUDE_CODE, "anthropic"),
    (SMALL_CLAUDE_CODE, "openai-chat"),
    ({"use": "pi"}, "anthropic"),
]
"""Each harness, and the dialect in which the server is called."""
SERVED = re.compile(
    r"(?s)prompt eval time.*?/ +(\d+) tokens.*?eval time.*?/ +(\d+) tokens.*?n_tokens = (\d+)"
)


def model_server(words: int = 5, pause: float = 0) -> AbstractContextManager[str]:
    """Gives its address, less `/v1`. It pauses after each streamed word."""
    return serving(_chat_app, words, pause)


@contextmanager
def serving(make_app: Callable[..., web.Application], *arguments: object) -> Iterator[str]:
    """In a process of its own."""
    port = free_port()
    process = multiprocessing.Process(target=_serve, args=(port, make_app, *arguments))
    process.start()
    try:
        wait_until(lambda: port_is_open(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.join()


def _chunk(delta: dict, finish_reason: str | None = None, **more: object) -> bytes:
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    event = {**HEAD, "object": "chat.completion.chunk", "choices": choices, **more}
    return f"data: {json.dumps(event)}\n\n".encode()


def _chat_app(words: int, pause: float) -> web.Application:
    message = {"role": "assistant", "content": "word " * words}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    whole = json.dumps({**HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE})
    word = _chunk({"content": "word "})
    end = _chunk({}, "stop") + _chunk({}, choices=[], usage=USAGE) + b"data: [DONE]\n\n"

    async def answer(request: web.Request) -> web.StreamResponse:
        if not json.loads(await request.read()).get("stream"):
            return web.json_response(text=whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(words):
            await response.write(word)
            await asyncio.sleep(pause)
        await response.write_eof(end)
        return response

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", answer)
    return app


def _serve(port: int, make_app: Callable[..., web.Application], *arguments: object) -> None:
    quiet = {"access_log": None, "print": None}
    app, loop = make_app(*arguments), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, loop=loop, **quiet)


@contextmanager
def llama_server(log: Path) -> Iterator[str]:
    """Gives its address, less `/v1`. It installs the server and the model on first use."""
    program, weights = TOOLS / "llama.cpp/bin/llama-server", TOOLS / "llama.cpp/smollm2.gguf"
    if not program.exists():
        print("Installing llama.cpp from conda-forge into .tools/", file=sys.stderr)
        installer = HERE.parent / "deploy/conda_install.py"
        output_of(sys.executable, installer, TOOLS / "llama.cpp", "llama.cpp * cpu*")
    if not weights.exists():
        print(f"Downloading {MODEL} into .tools/", file=sys.stderr)
        output_of("uv", "run", "--script", HERE / "to_gguf.py", MODEL, weights.with_suffix(""))
        weights.with_suffix("").rename(weights)
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        program,
        "--model",
        weights,
        "--port",
        str(port),
        "--threads",
        "1",
        "--parallel",
        "1",
    ]
    command += ["--jinja", "--chat-template-file", HERE / "tools.jinja"]

    def is_ready() -> bool:
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True
        return False

    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            wait_until(is_ready)
            yield url
        finally:
            server.terminate()


def served_tokens(log: Path) -> list[tuple[int, int, int]]:
    """Input, cached input and output. A slot holds all of a reply but its last token."""
    calls = [tuple(map(int, found)) for found in SERVED.findall(log.read_text(errors="replace"))]
    return [(held + 1 - out, held + 1 - out - read, out) for read, out, held in calls]


def run_trial(rig: Rig, harness: dict, api: str) -> tuple[Result, list[tuple[int, int, int]]]:
    name, file = f"{harness['use']}-{api}", rig.folder / "sweep.yaml"
    model = {"use": f"{api}/smollm2", "params": {"max_tokens": 48, "temperature": 0}}
    sweep = {"name": name, "harnesses": [harness], "models": [model], "tasks": [str(rig.tasks())]}
    file.write_text(json.dumps(sweep | {"limits": {"calls": 6, "timeout": 900}}))
    rig.run("run", file)
    result = Result.model_validate(rig.read("results", name)[0])
    # They include the call that checks the model before the sweep's first trial.
    calls = AttemptFiles.of(open_store(f"{rig.folder}/home/archive"), result).calls()
    used = [call.usage for call in calls if call.status == 200 and not call.auxiliary]
    return result, [(u.input_tokens, u.cached_input_tokens, u.output_tokens) for u in used]


@benchmark(__doc__)
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    print("| Harness | Server's dialect | Outcome | Calls | Input | Cached | Output | As logged |")
    print("| --- " * 8 + "|")
    failed = False
    with open_rig() as rig, llama_server(log := rig.folder / "llama.log") as url:
        providers = {
            "openai-chat": {"base_url": f"{url}/v1"},
            "anthropic": {"api": "anthropic", "base_url": url},
        }
        (config := rig.folder / "config.toml").write_text(tomli_w.dumps({"providers": providers}))
        rig.env["SWEEPYARD_CONFIG"] = str(config)
        for harness, api in (run for run in RUNS if not names or run[0]["use"] in names):
            before = len(served_tokens(log))
            result, recorded = run_trial(rig, harness, api)
            served = served_tokens(log)[before:]
            equal = bool(recorded) and sorted(recorded) == sorted(served)
            failed |= not equal or result.reward is None
            cells = [harness["use"], api, result.outcome, len(recorded)]
            cells += [*map(sum, zip(*recorded, strict=True)), "yes" if equal else f"NO: {served}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
