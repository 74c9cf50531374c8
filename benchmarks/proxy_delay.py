"""The delay that the proxy adds to a call, beside LiteLLM's.

One probe times the same calls five ways: straight to a stand-in provider, through LiteLLM's proxy,
through a proxy that is aiohttp and nothing else, and twice as the harness of a real
`sweepyard run`, recording included. There its calls reach the proxy directly, and then through
init's relay, as they do when the worker is in a container. The five take turns, since a machine's
speed drifts by more than the delay.
"""

import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import aiohttp
import click
from aiohttp import web

from benchmarks.model_server import model_server, serving
from benchmarks.peers import OFFLINE, peer
from benchmarks.rig import Rig, open_rig
from benchmarks.timing import SWEEPYARD, benchmark, output_of
from sweepyard.orchestrator.cli.views.tables import print_table
from tests.servers import running
from tests.waiting import free_port

PROBE = Path(__file__).parent / "probe"
KEY = "sk-benchmark-0123456789abcdef0123456789"
ROUTES = ("direct", "relayed")
# Runs a command with a TMPDIR that the engine cannot see, so that it cannot mount a socket there.
HIDING = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs tmpfs "$TMPDIR" && exec "$@"', "sh")
Medians = dict[str, float]
"""Milliseconds, by kind of call."""


def probe_on_host(url: str, calls: int) -> Medians:
    env = {"SWEEPYARD_BASE_URL": url, "SWEEPYARD_API_KEY": KEY, "PROBE_CALLS": str(calls)}
    return json.loads(output_of(sys.executable, PROBE / "probe.py", env=env))


def probe_in_trial(rig: Rig, calls: int, route: str) -> Medians:
    name, hidden = uuid.uuid4().hex, tempfile.mkdtemp(dir=rig.folder)
    run = [SWEEPYARD, "run", "--name", name, "-a", PROBE, "-m", "openai/gpt-5", "-p", rig.tasks()]
    run += ["--ae", f"PROBE_CALLS={calls}", "--ae", f"PROBE_ROUTE={route}"]
    output_of(*(HIDING if route == "relayed" else ()), *run, env=rig.env | {"TMPDIR": hidden})
    (result,) = rig.read("results", name)
    rig.run("pull", name, "-o", rig.folder / name)
    printed = (rig.folder / name / result["trial"] / "harness.log").read_text()
    assert result["outcome"] == "completed", printed
    return json.loads(printed)


@contextmanager
def litellm(upstream: str, folder: Path) -> Iterator[str]:
    params = {"model": "openai/gpt-5", "api_base": f"{upstream}/v1", "api_key": KEY}
    config = {"model_list": [{"model_name": "bench", "litellm_params": params}]}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    port = free_port()
    line = [peer("litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | OFFLINE | {"LITELLM_MASTER_KEY": KEY}
    with running(line, port, cwd=folder, env=env, stderr=DEVNULL):
        yield f"http://127.0.0.1:{port}"


def forwarder(upstream: str) -> web.Application:
    """The least that a proxy on our libraries can do: it reads, checks and records nothing."""
    client = cache(lambda: aiohttp.ClientSession(upstream, cookie_jar=aiohttp.DummyCookieJar()))

    async def forward(request: web.Request) -> web.StreamResponse:
        async with client().post(request.path, data=await request.read()) as answer:
            await (response := web.StreamResponse()).prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", forward)
    return app


def row(kind: str, rounds: list[dict[str, Medians]]) -> list[str]:
    def added(way: str) -> list[float]:
        return [each[way][kind] - each["bare"][kind] for each in rounds]

    bare, theirs = median(each["bare"][kind] for each in rounds), added("litellm")
    cells = [kind, f"{bare:.2f}", f"{median(theirs):.2f}", f"{median(added('aiohttp')):.2f}"]
    for ours in map(added, ROUTES):
        ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
        spread = f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        cells += [f"{median(ours):.2f}", spread]
    return cells


@benchmark(__doc__)
@click.option(
    "--calls", default=300, help="Timed calls of each kind, in each round. A third if they pause."
)
@click.option("--rounds", default=7)
def main(calls: int, rounds: int) -> None:
    with (
        open_rig() as rig,
        model_server() as upstream,
        serving(forwarder, upstream) as least,
        litellm(upstream, rig.folder) as other,
    ):
        rig.env |= {"OPENAI_BASE_URL": f"{upstream}/v1", "OPENAI_API_KEY": KEY}
        found = [
            {
                "bare": probe_on_host(upstream, calls),
                **{route: probe_in_trial(rig, calls, route) for route in ROUTES},
                "aiohttp": probe_on_host(least, calls),
                "litellm": probe_on_host(other, calls),
            }
            for _ in range(rounds)
        ]
    headers = ["Median, ms", ">No proxy", ">LiteLLM adds", ">aiohttp alone"]
    headers += [">Direct", "Ratio", ">Relayed", "Ratio"]
    print_table(headers, (row(kind, found) for kind in found[0]["bare"]))


if __name__ == "__main__":
    main()
