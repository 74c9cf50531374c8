"""What really reached the model: its effort, its settings and its whole prompt."""

import asyncio
import json

import pytest

from sweepyard.orchestrator.spec.model import Model
from sweepyard.worker.proxy.calls import delivery
from tests.worker.proxy import wire
from tests.worker.proxy.rig import HARNESS_APIS, HELLO, TOOLS, answers, fails, request_in, streams

TOO_LARGE = "'max_tokens' or 'max_completion_tokens' is too large: 900. Maximum context length is 9"
IN_ALL = (
    "Maximum context length is 9. You requested 950 (50 in the messages, 900 in the completion)"
)


@pytest.mark.parametrize(
    ("api", "name", "shown"),
    [
        *((api, "served", "high") for api in wire.REPLIES),
        ("anthropic", "claude-sonnet-4-5", "16,384 tokens"),
        ("bedrock", "us.anthropic.claude-opus-4-1-v1:0", "16,384 tokens"),
        ("gemini", "gemini-2.5-pro", "16,384 tokens"),
    ],
)
async def test_effort_is_read_from_what_the_provider_got(start, api, name, shown):
    attempt = await start(api, model=Model(use=f"fake/{name}", label="x", effort="high"))

    await attempt.post()

    assert attempt.session.effort == shown


async def test_effort_is_that_of_most_of_the_agents_own_turns(start):
    attempt = await start()
    for effort in ("low", "high", "high"):
        await attempt.post({**HELLO, "tools": TOOLS, "reasoning_effort": effort})
    for _title in range(3):
        await attempt.post()

    assert (attempt.session.effort, attempt.session.dropped) == ("high", ())


async def test_effort_that_the_provider_refuses_is_shown_as_dropped(start, provider):
    provider.when(lambda text: "effort" in text, fails(400, "Unsupported: reasoning_effort"))
    attempt = await start()

    await attempt.post({"input": "Hi", "reasoning": {"effort": "high"}}, "/v1/responses")

    assert attempt.session.effort is None
    assert "reasoning_effort: the provider refuses it" in attempt.session.dropped


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions"])
@pytest.mark.parametrize(
    "error",
    [fails(400, TOO_LARGE), fails(400, IN_ALL), fails(400, "Context length", param="max_tokens")],
)
async def test_output_cap_that_does_not_fit_is_dropped(start, provider, path, error):
    provider.when(lambda text: "900" in text, error)
    attempt = await start()

    assert (await attempt.post({**HELLO, "max_tokens": 900}, path))[0] == 200


async def test_output_cap_that_cannot_be_dropped_from_a_first_call_is_no_score(start, provider):
    provider.when(lambda text: "900" in text, fails(400, TOO_LARGE))
    attempt = await start("anthropic")

    await attempt.post({**HELLO, "max_tokens": 900}, "/v1/messages")

    assert "too large" in str(await attempt.fault())


async def test_unverified_organisation_loses_its_summaries_and_keeps_the_model(
    start, provider, meter
):
    message = "Your organization must be verified to generate reasoning summaries."
    provider.when(lambda text: '"summary"' in text, fails(400, message, param="reasoning.summary"))
    attempt = await start("openai-responses")

    status, _ = await attempt.post(
        {"input": "Hi", "reasoning": {"effort": "low", "summary": "auto"}}, "/v1/responses"
    )

    assert (status, meter.refusals, attempt.session.effort) == (200, [], "low")


@pytest.mark.parametrize("api", HARNESS_APIS)
async def test_keep_alives_survive_translation(start, provider, monkeypatch, api):
    monkeypatch.setattr(delivery, "_KEEP_ALIVE_SECONDS", 0)
    upstream = "openai-responses" if api == "anthropic" else "anthropic"
    ping = wire.sse({"type": "keepalive" if api == "anthropic" else "ping"}, named=True)
    heard = asyncio.Event()
    provider.script.append(streams(ping, heard, *wire.REPLIES[upstream].stream()))
    attempt = await start(upstream)

    async with attempt.request(*request_in(api, "Hello", stream=True)) as response:
        assert b"data:" in await response.content.readany()
        heard.set()
        assert b"look." in await response.read()


async def test_a_slow_responses_stream_opens_with_its_own_first_event(start, provider, monkeypatch):
    monkeypatch.setattr(delivery, "_KEEP_ALIVE_SECONDS", 0)
    (created, *rest), heard = wire.REPLIES["openai-responses"].stream(), asyncio.Event()
    provider.script.append(streams(created, heard, *rest))
    attempt = await start("openai-responses")

    async with attempt.request(*request_in("openai-responses", "Hello", stream=True)) as response:
        assert (await response.content.readany()).startswith(created)
        heard.set()
        assert b"look." in await response.read()


@pytest.mark.parametrize(
    ("turns", "window", "flagged"),
    [([8000], 4096, True), ([3000, 3400, 4300], 4096, True), ([3000, 4300, 9000], 10**6, False)],
)
async def test_server_that_cuts_the_prompt_short_is_flagged(
    start, provider, turns, window, flagged
):
    attempt = await start()
    for words in turns:
        text = "tokenizer, " * words
        usage = {"prompt_tokens": min(window, words * 2), "completion_tokens": 1}
        provider.script.append(answers(200, wire.Chat().whole() | {"usage": usage}))
        await attempt.post(*request_in("openai-chat", text))

    assert ("prompt_truncated" in attempt.session.flags) is flagged


async def test_pictures_and_rules_of_dashes_are_no_sign_of_a_cut(start, provider):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Ab+/" * 10**5}}
    usage = {"prompt_tokens": 900, "completion_tokens": 1}
    provider.script.append(answers(200, wire.Chat().whole() | {"usage": usage}))
    attempt = await start()

    _, body = await attempt.post(
        *request_in("openai-chat", [picture, {"type": "text", "text": "-" * 30_000}])
    )

    assert (json.loads(body)["usage"], attempt.session.flags) == (usage, set())
