"""Real harnesses, through the command line, against a provider that speaks only plain chat."""

import asyncio
import json
import random
from collections import Counter

import pytest
from aiohttp import web

from tests.worker.proxy import wire
from tests.worker.proxy.rig import HELLO, KEY, fails, streams

FIX = "sed -i s/recieve/receive/ /workspace/notice.txt"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SHELLS = {
    "bash": "command",
    "Bash": "command",
    "run_shell_command": "command",
    "exec_command": "cmd",
}
PLAIN_KEYS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "stream"),
    *("stream_options", "temperature", "top_p", "max_tokens", "max_completion_tokens"),
    *("reasoning_effort", "response_format", "store", "prompt_cache_key", "verbosity"),
}


class ChatOnlyModel:
    """Fixes the typo in the starter set's notice. A share of its calls fail."""

    def __init__(self, fault_rate=0.0):
        self._fault_rate, self._random = fault_rate, random.Random(1)
        self.served = Counter()

    async def handle(self, request, body):
        if request.path != "/v1/chat/completions":
            return await fails(404)(request)
        roles = {message["role"] for message in body["messages"]}
        if odd := body.keys() - PLAIN_KEYS | roles - {"system", "user", "assistant", "tool"}:
            return await fails(400, f"Unknown: {odd}")(request)
        fault = self._random.random() < self._fault_rate and self._random.choice((429, 503, "cut"))
        self.served[fault or "whole"] += 1
        if fault in (429, 503):
            return await fails(fault)(request)
        message = self._message(body)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": "chatcmpl-1", "created": 1, "model": "served"}
        if body.get("stream"):
            choices = ({"delta": {"role": "assistant"}}, {"delta": message})
            choices += ({"delta": {}, "finish_reason": reason},)
            frames = [wire.sse(head | {"choices": [{"index": 0, **each}]}) for each in choices]
            frames += [
                wire.sse(head | {"choices": [], "usage": wire.Chat.usage}),
                b"data: [DONE]\n\n",
            ]
            kept = self._random.choice((1, 2)) if fault else None
            return await streams(*frames[:kept], cut=bool(fault))(request)
        if fault:
            request.transport.close()
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
        return web.json_response(head | {"choices": [choice], "usage": wire.Chat.usage})

    def _message(self, body):
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        shell = next((name for name in names if name in SHELLS), None)
        results = [each["content"] for each in body["messages"] if each["role"] == "tool"]
        fixed = "FIXED" in json.dumps(results)
        if shell is None or (fixed and SUBMIT not in json.dumps(body)):
            return {"content": "Done."}
        arguments = json.dumps({SHELLS[shell]: SUBMIT if fixed else f"{FIX} && echo FIXED"})
        call = {"index": 0, "id": f"call_{len(results)}", "type": "function"}
        return {"tool_calls": [call | {"function": {"name": shell, "arguments": arguments}}]}


@pytest.fixture
def sweep(sweepyard, provider, monkeypatch):
    async def sweep(model, harnesses, repeats=1):
        provider.otherwise = model.handle
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        flags = [word for name in harnesses for word in ("-a", name)]
        flags += ["-m", "openai/served", "-p", "starter", "-i", "fix-typo", "-k", repeats, "-n", 2]
        with sweepyard.start("run", "--name", "chat", *flags) as run:
            await asyncio.to_thread(run.wait)
        return sweepyard.json("results", "chat")

    return sweep


@pytest.mark.heavy
@pytest.mark.timeout(1800)
async def test_harnesses_of_other_dialects_finish_a_task(sweep):
    results = await sweep(ChatOnlyModel(), ["claude-code", "codex", "gemini-cli"])

    assert [(each["outcome"], each["reward"]) for each in results] == [("completed", 1)] * 3


@pytest.mark.heavy
@pytest.mark.timeout(1800)
async def test_no_trial_gets_an_unearned_zero_when_three_calls_in_ten_fail(sweep):
    model = ChatOnlyModel(fault_rate=0.3)
    harnesses = ["baseline", "mini-swe-agent", "claude-code", "codex", "gemini-cli", "pi"]

    results = await sweep(model, harnesses, repeats=8)

    print(model.served, Counter((r["harness"], r["outcome"], r["attempts"]) for r in results))
    assert all(model.served[fault] for fault in (429, 503, "cut"))
    assert {each["outcome"] for each in results if each["reward"] != 1} <= {"provider_error"}
    assert sum(each["reward"] == 1 for each in results) >= 0.9 * len(results)


@pytest.fixture
def careless(tmp_path):
    """A harness that asks once, fixes the typo only if the reply is whole, and always exits 0."""
    ask = 'curl -sN $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY"'
    run = f"{ask} -d '{json.dumps({**HELLO, 'stream': True})}' | grep -q DONE && {FIX}; exit 0"
    recipe = f'name = "careless"\nruntime = "shell"\napi = "openai-chat"\nrun = {json.dumps(run)}'
    (tmp_path / "harness.toml").write_text(recipe)
    return tmp_path


async def test_cut_stream_is_tried_again_and_the_sweep_replays_with_no_key(
    sweep, sweepyard, provider, careless, monkeypatch
):
    provider.script.append(streams(wire.Chat().stream()[0]))

    (result,) = await sweep(ChatOnlyModel(), [careless])
    monkeypatch.delenv("OPENAI_API_KEY")
    await asyncio.to_thread(sweepyard, "replay", "chat", "--name", "again")

    assert (result["outcome"], result["reward"], result["attempts"]) == ("completed", 1, 2)
    (replayed,) = sweepyard.json("results", "again")
    assert (replayed["reward"], replayed["flags"], replayed["spent_usd"]) == (1, [], 0)
    assert len(provider.received) == 2
