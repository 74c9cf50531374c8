"""Token ids, from a harness's calls to the sequences that a trainer gets."""

import json
import random
import threading
import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweepyard.orchestrator.spec.model import Credentials, Model, Provider
from sweepyard.orchestrator.spec.outcome import Fault
from sweepyard.orchestrator.transcripts.sequences import rollout_of
from sweepyard.worker.proxy.token_history import Sample, TokenHistory
from tests.token_server import KINDS, calling, sampled_in, template, token_server
from tests.worker.proxy import sdks
from tests.worker.proxy.conftest import QUICK
from tests.worker.proxy.rig import HELLO, KEY, TOOLS, answers, request_in, streams

MODEL = Model(use="lab/m", label="m", tokens=True)
DONE = {"role": "assistant", "content": "Done. 完成"}


@pytest.fixture
def server():
    with token_server() as server:
        yield server


@pytest.fixture
def record(start, server):
    provider = Provider(base_url=server.url, key_env="LAB_KEY")
    credentials = Credentials(variables={"LAB_KEY": KEY}, providers={"lab": provider})
    return lambda **fields: start(model=MODEL, credentials=credentials, **fields)


def user(text):
    return {"role": "user", "content": text}


async def rollout_after(attempt, *requests):
    for request in requests:
        body = {"messages": request, "tools": TOOLS} if isinstance(request, list) else request
        assert (await attempt.post(body))[0] == 200
    return rollout_of(None, await attempt.calls())


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", sdks.CLIENTS)
@pytest.mark.parametrize("kind", KINDS)
async def test_every_dialect_gives_one_exact_sequence(record, server, kind, api, stream):
    server.kind = kind
    words = "" if api == "gemini" else "🌦"  # That client sends back only the call.
    reply = {"reasoning_content": "Hm.", "content": words, **calling("weather", city="東京")}
    server.model = lambda _: reply
    attempt = await record()
    heard = await sdks.CLIENTS[api](attempt.url, attempt.session.token, stream)
    assert heard.arguments == {"city": "東京"}
    calls = await attempt.calls()
    (sequence,) = rollout_of(None, calls).sequences
    assert sampled_in(vars(sequence)) == (words + "[weather {'city': '東京'}]<end>") * 2
    assert bytes(sequence.prompt_ids).decode() == template(server.requests[0])
    assert sdks.RESULT.encode() in bytes(sequence.completion_ids)
    assert sequence.calls == [1, 2]
    assert "token_ids" not in json.dumps([call.response for call in calls])


async def test_a_harness_gets_the_ids_and_logprobs_only_if_it_asks_for_them(record):
    attempt = await record()
    for stream in (False, True):
        _, plain = await attempt.post(HELLO | {"stream": stream})
        asking = {"stream": stream, "logprobs": True, "return_token_ids": True}
        _, asked = await attempt.post(HELLO | asking)
        for word in (b'"logprob"', b'"token_ids"', b'"prompt_token_ids"'):
            assert (word in plain, word in asked) == (False, True)


def _entries(reply):
    return reply["choices"][0]["logprobs"]["content"]


@pytest.mark.parametrize(
    ("kind", "spoil", "asked", "why"),
    [
        ("llama.cpp", lambda r: _entries(r).pop(), {}, "16 sampled ids, but its usage says 17"),
        ("llama.cpp", lambda r: r["timings"].update(draft_n_accepted=3), {}, "draft model"),
        ("llama.cpp", lambda r: r["usage"].update(prompt_tokens=700), {}, "prompt ids, but"),
        ("vllm", lambda r: _entries(r).pop(), {}, "16 log-probabilities"),
        ("vllm", lambda r: _entries(r)[0].update(logprob=-9999.0), {}, "did not know"),
        ("vllm", lambda r: _entries(r)[0].update(logprob=None), {}, "did not know"),
        ("vllm", lambda r: r.pop("usage"), {}, "its usage says None"),
        ("vllm", lambda r: r.pop("prompt_token_ids"), {}, "no token ids"),
        ("llama.cpp", lambda r: _entries(r)[0].pop("id"), {}, "not numbers"),
        ("sglang", lambda r: r["choices"].append(r["choices"][0]), {}, "several replies"),
        ("vllm", lambda r: None, {"tool_choice": "required"}, "grammar"),
        ("sglang", lambda r: None, {"response_format": {"type": "json_object"}}, "grammar"),
    ],
)
async def test_an_inexact_call_is_marked_and_is_only_context(
    record, server, kind, spoil, asked, why
):
    server.kind = kind
    server.spoil = lambda reply: len(server.requests) == 2 and spoil(reply)
    turns = [user("a"), DONE, user("b"), DONE, user("c")]
    second = {"messages": turns[:3], "tools": TOOLS, **asked}
    rollout = await rollout_after(await record(), turns[:1], second, turns)
    assert list(rollout.inexact_calls) == [2]
    assert why in rollout.inexact_calls[2]
    (sequence,) = rollout.sequences
    assert (sequence.calls, sampled_in(vars(sequence))) == ([1, 3], "Done. 完成<end>" * 2)


async def test_strict_tools_are_loosened_and_the_record_says_so(record, server):
    attempt = await record()
    await attempt.post(HELLO | {"tools": [{"function": {"name": "a", "strict": True}}]})
    assert server.requests[0]["tools"] == [{"function": {"name": "a"}}]
    assert attempt.session.dropped[0].startswith("tools[].strict")


async def test_ids_never_spell_out_a_secret(record):
    turns = [user("a"), DONE, user(f"LAB_KEY={KEY}"), DONE, user("c")]
    attempt = await record()
    rollout = await rollout_after(attempt, turns[:1], turns[:3], turns)
    assert list(rollout.inexact_calls) == [2, 3]
    for call in await attempt.calls():
        assert KEY[4:].encode() not in bytes(call.tokens.new_prompt_ids)


BRIEF = "Look through the whole repository."
SYSTEM = {"role": "system", "content": "You are a helper."}


@pytest.mark.parametrize(
    ("reason", "second", "edit"),
    [
        ("history_rewritten", [user("Summary."), DONE, user("b")], None),
        ("new_conversation", [user("Start again.")], None),
        ("side_call", {"messages": [SYSTEM, user("Give a title.")]}, None),
        ("tools_changed", {"messages": [user("a"), DONE, user("b")]}, None),
        ("reply_retokenized", [user("a"), DONE, user("b")], ("Done. ", "Done.")),
        ("prompt_retokenized", [user("a"), DONE, user("b")], ("a<end><assistant>D", "A<end>D")),
    ],
)
async def test_a_break_has_its_reason(record, server, reason, second, edit):
    server.template = lambda request: template(request).replace(*edit or ("", ""))
    sequences = (await rollout_after(await record(), [user("a")], second)).sequences
    assert [each.break_reason for each in sequences] == [None, reason]
    assert [sampled_in(vars(each)) for each in sequences] == ["Done. 完成<end>"] * 2


async def test_a_subagent_has_its_own_sequence_and_the_agents_goes_on_after_it(record, server):
    asks = {"role": "assistant", **calling("weather", prompt=BRIEF)}
    server.model = lambda request: asks if len(server.requests) == 1 else DONE
    answer = {"role": "tool", "tool_call_id": "call_1", "content": "Nothing."}
    requests = [user("a")], [SYSTEM, user(BRIEF)], [user("a"), asks, answer]
    found = (await rollout_after(await record(), *requests)).sequences
    assert [(each.calls, each.thread, each.break_reason) for each in found] == [
        ([1, 3], "main", None),
        ([2], "subagent", "subagent"),
    ]


async def test_judges_users_and_controls_leave_no_ids(record, server):
    other = Model(use="lab/other", label="other")
    attempt = await record(judge=other, user=other)
    await attempt.session.check_model(sends_tools=True)
    for role in ("judge", "user"):
        await attempt.session.ask(role, HELLO["messages"])
    await attempt.post()
    calls = await attempt.calls()
    assert {call.role for call in calls} == {"agent", "judge", "user", "control"}
    assert [call.role for call in calls if call.tokens] == ["agent"]
    rollout = rollout_of(None, calls)
    assert ([each.calls for each in rollout.sequences], rollout.inexact_calls) == ([[3]], {})


async def test_a_worker_refuses_a_server_that_gives_no_ids(record, server, meter):
    server.kind = "other"
    with pytest.raises(Fault, match=r"lab/m: The server gave no token ids.*vLLM"):
        await (await record()).session.check_model(sends_tools=False)
    assert len(meter.refusals) == 1
    assert server.requests[0]["max_tokens"] == 16


async def test_a_stream_is_kept_alive_while_its_reply_is_made(record, server):
    heard = threading.Event()
    server.model = lambda _: heard.wait(60) and DONE
    attempt = await record(retry_policy=replace(QUICK, keep_alive=0.01))
    async with attempt.request(*request_in("anthropic", "Hello", stream=True)) as response:
        assert await response.content.readline() == b"event: ping\n"
        heard.set()
        assert b"message_stop" in await response.read()
    assert (await attempt.calls())[0].tokens.sampled_ids


@pytest.mark.parametrize("api", sdks.CLIENTS)
async def test_the_vendors_sdks_take_a_keep_alive_before_the_reply(record, server, api):
    attempt = await record(retry_policy=replace(QUICK, keep_alive=0.001))
    server.model = lambda _: (
        time.sleep(0.03)
        or {"reasoning_content": "Hm.", "content": "So.", **calling("weather", city="Oslo")}
    )
    heard = await sdks.CLIENTS[api](attempt.url, attempt.session.token, True)
    assert (heard.text, heard.arguments) == ("So.", {"city": "Oslo"})


@pytest.mark.parametrize("rewrites", [False, True])
async def test_the_record_grows_with_the_new_tokens(record, server, rewrites):
    if rewrites:  # A clock at the very start leaves no prefix to share.
        server.template = lambda request: f"{len(request['messages'])}{template(request)}"
    sizes, words = [], random.Random(0)
    for count in (10, 40):
        turns = [each for _ in range(count) for each in (user(words.randbytes(150).hex()), DONE)]
        attempt = await record()
        await rollout_after(attempt, *(turns[: 2 * n + 1] for n in range(count)))
        sizes.append(attempt.session.grant.calls_path.stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]


IDS = st.lists(st.sampled_from([1, 11, 111, 2]), min_size=1, max_size=4)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 3), IDS, IDS), max_size=12))
def test_a_call_shares_the_longest_start_that_it_can_and_loses_no_id(steps):
    history, wholes = TokenHistory(), {None: []}
    for seq, (pick, cut, new, sampled) in enumerate(steps, 1):
        base = list(wholes.values())[pick % len(wholes)]
        prompt = base[: max(len(base) - cut, 0)] + new
        tokens = history.add(seq, Sample(prompt, sampled, [0.0] * len(sampled)))
        assert wholes[tokens.follows][: tokens.shared] + tokens.new_prompt_ids == prompt
        longer = prompt[: tokens.shared + 1]
        assert not (
            tokens.new_prompt_ids and any(w[: len(longer)] == longer for w in wholes.values())
        )
        wholes[seq] = prompt + sampled


async def test_without_the_flag_a_stream_keeps_its_ids_and_translation_owns_up(start, provider):
    chunks = [{"delta": {"content": "a"}, "token_ids": [n]} for n in (5, 6)]
    chunks.append({"delta": {}, "finish_reason": "stop"})
    events = (f"data: {json.dumps({'choices': [each]})}\n\n".encode() for each in chunks)
    reply = {"choices": [{"message": DONE, "finish_reason": "stop"}]}
    provider.script += [streams(*events), answers(200, reply)]
    attempt = await start(model=Model(use="fake/m", label="m", params={"return_token_ids": True}))
    await attempt.post(HELLO | {"stream": True})
    await attempt.post(*request_in("anthropic", "Hello"))
    streamed, translated = await attempt.calls()
    assert (streamed.response["choices"][0]["token_ids"], streamed.dropped) == ([5, 6], ())
    assert translated.dropped == ("return_token_ids: lost in translation. Use --tokens",)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_of_two_calls_that_share_as_much_the_one_that_is_continued_is_followed(order):
    history, replies = TokenHistory(), ([2], [2, 3])
    for seq in order:
        history.add(seq + 1, Sample([1], replies[seq], [0.0] * len(replies[seq])))
    tokens = history.add(3, Sample([1, 2, 33], [4], [0.0]))
    assert (tokens.follows, tokens.shared, tokens.new_prompt_ids) == (1, 2, [33])
