"""What `--tokens` adds to a long call, beyond reading the server's larger reply.

The server is a stand-in that answers as vLLM does. Each call reads 29,500 tokens and samples 500.
The same calls are made with and without token ids: straight to the server, which gives the cost of
reading them, and as the harness of a real trial. Calls are back to back and the figures are means,
so that what the proxy does after a reply is counted too.
"""

import json
import random
import sys
import uuid
from statistics import median

import click
import orjson
from aiohttp import web

from benchmarks.model_server import HEAD, serving
from benchmarks.rig import Rig, open_rig
from benchmarks.timing import benchmark, output_of
from sweepyard.orchestrator.cli.views.tables import print_table

PROMPT_TOKENS, SAMPLED_TOKENS = 29_500, 500
CALLER = """
import http.client, os, time
try:
    import orjson as json  # As the proxy reads a reply. A sandbox lacks it.
    dump = json.dumps
except ImportError:
    import json
    dump = lambda value: json.dumps(value).encode()
connection = http.client.HTTPConnection(os.environ["SWEEPYARD_BASE_URL"].removeprefix("http://"))
headers = {"Authorization": "Bearer " + os.environ["SWEEPYARD_API_KEY"]}
messages = [{"role": "user", "content": f"{number:010}" * 100} for number in range(118)]
body = dump({"model": "m", "messages": messages, **%r})
for count in (5, %d):
    start = time.perf_counter()
    for _ in range(count):
        connection.request("POST", "/v1/chat/completions", body, headers)
        json.loads(connection.getresponse().read())["choices"]
print((time.perf_counter() - start) / count * 1000)
"""


def token_app(new_tokens: int, prompt_tokens: int = PROMPT_TOKENS) -> web.Application:
    """So many ids at the end of each prompt are in none of the last hundred."""
    ids = random.Random(0)
    start = ids.choices(range(150_000), k=prompt_tokens - new_tokens)
    sampled = ids.choices(range(150_000), k=SAMPLED_TOKENS)
    entry = {"token": " word", "bytes": list(b" word"), "top_logprobs": []}
    logprobs = {"content": [entry | {"logprob": -ids.random()} for _ in sampled]}
    message = {"role": "assistant", "content": " word" * SAMPLED_TOKENS}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": SAMPLED_TOKENS}
    whole = {**HEAD, "object": "chat.completion", "usage": usage}
    plain = orjson.dumps(whole | {"choices": [choice]})
    whole["choices"] = [choice | {"token_ids": sampled, "logprobs": logprobs}]
    ends = (ids.choices(range(150_000), k=new_tokens) for _ in range(100))
    replies = [orjson.dumps(whole | {"prompt_token_ids": start + end}) for end in ends]

    async def answer(request: web.Request) -> web.Response:
        wants_ids = b"return_token_ids" in await request.read()
        replies.append(replies.pop(0))
        return web.json_response(body=replies[0] if wants_ids else plain)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    return app


def straight(url: str, calls: int, asked: dict) -> float:
    env = {"SWEEPYARD_BASE_URL": url, "SWEEPYARD_API_KEY": "none"}
    return float(output_of(sys.executable, "-c", CALLER % (asked, calls), env=env))


def in_trial(rig: Rig, calls: int, *flags: str) -> float:
    harness = rig.harness(f"exec python3 - <<'END'\n{CALLER % ({}, calls)}END\n")
    _, (result,) = rig.sweep("-a", harness, "-m", "openai/m", "-p", rig.tasks(), *flags, reward=0)
    rig.run("pull", result["sweep"], "-o", pulled := rig.folder / uuid.uuid4().hex)
    with (pulled / result["trial"] / "calls.jsonl").open() as lines:
        tokens = json.loads(next(lines))["tokens"]
    assert bool(tokens and tokens["sampled_ids"]) == bool(flags), tokens
    return float((pulled / result["trial"] / "harness.log").read_text())


@benchmark(__doc__)
@click.option("--calls", default=200, help="Timed calls of each kind, in each round.")
@click.option("--rounds", default=5)
def main(calls: int, rounds: int) -> None:
    rows = []
    with open_rig() as rig:
        for new_tokens in (1000, PROMPT_TOKENS):
            with serving(token_app, new_tokens) as url:
                rig.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "sk-benchmark"}
                found = []
                for _ in range(rounds):
                    reading = straight(url, calls, {"return_token_ids": True})
                    reading -= straight(url, calls, {})
                    plain, recorded = in_trial(rig, calls), in_trial(rig, calls, "--tokens")
                    found.append((plain, recorded, reading, recorded - plain - reading))
            medians = map(median, zip(*found, strict=True))
            rows.append([f"{new_tokens:,}", *(f"{each:.2f}" for each in medians)])
    headers = ["New prompt ids", ">Plain, ms", ">With --tokens", ">Reading", ">Recording adds"]
    print_table(headers, rows)


if __name__ == "__main__":
    main()
