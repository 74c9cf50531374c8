"""Every dialect in, through the vendor's SDK, to every dialect out."""

import asyncio
import base64
import json

import botocore.session
import botocore.validate
import pytest
from google.genai import types

from tests.worker.proxy import sdks, wire
from tests.worker.proxy.rig import KEY, streams

pairs = pytest.mark.parametrize(
    ("harness", "served"), [(h, s) for h in sdks.CLIENTS for s in wire.REPLIES]
)


def _seen_by_chat(body):
    system, user, assistant, tool = body["messages"]
    assert [m["role"] for m in body["messages"]] == ["system", "user", "assistant", "tool"]
    assert assistant["tool_calls"][0]["id"] == tool["tool_call_id"]
    image = user["content"][1]["image_url"]["url"].removeprefix("data:image/png;base64,")
    arguments = json.loads(assistant["tool_calls"][0]["function"]["arguments"])
    schema = body["tools"][0]["function"]["parameters"]
    return system["content"], base64.b64decode(image), schema, arguments, tool["content"]


def _seen_by_responses(body):
    *_, call, result = items = body["input"]
    assert call["call_id"] == result["call_id"]
    user = next(item for item in items if item.get("role") == "user")
    image = user["content"][1]["image_url"].removeprefix("data:image/png;base64,")
    system = body.get("instructions") or items[0]["content"]
    schema, arguments = body["tools"][0]["parameters"], json.loads(call["arguments"])
    return system, base64.b64decode(image), schema, arguments, result["output"]


def _seen_by_anthropic(body):
    user, assistant, answer = body["messages"]
    call, (result,) = assistant["content"][-1], answer["content"]
    assert call["id"] == result["tool_use_id"]
    assert body["max_tokens"] > 0
    image = base64.b64decode(user["content"][1]["source"]["data"])
    return body["system"], image, body["tools"][0]["input_schema"], call["input"], result["content"]


def _seen_by_gemini(body):
    user, model, answer = map(types.Content.model_validate_json, map(json.dumps, body["contents"]))
    assert model.parts[-1].thought_signature == base64.b64decode(wire.SIGNATURE)
    assert answer.parts[0].function_response.name == "weather"
    (function,) = types.Tool.model_validate(body["tools"][0]).function_declarations
    schema = function.parameters_json_schema or function.parameters.json_schema.model_dump(
        mode="json", exclude_none=True
    )
    system = body["systemInstruction"]["parts"][0]["text"]
    result = answer.parts[0].function_response.response["output"]
    return (
        system,
        user.parts[1].inline_data.data,
        schema,
        model.parts[-1].function_call.args,
        result,
    )


def _seen_by_bedrock(body):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    shape = service.operation_model("Converse").input_shape
    botocore.validate.validate_parameters({"modelId": "served", **body}, shape)
    user, assistant, answer = body["messages"]
    call, result = assistant["content"][-1]["toolUse"], answer["content"][0]["toolResult"]
    assert call["toolUseId"] == result["toolUseId"]
    image = base64.b64decode(user["content"][1]["image"]["source"]["bytes"])
    schema = body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]
    return body["system"][0]["text"], image, schema, call["input"], result["content"][0]["text"]


SEEN = {
    "openai-chat": _seen_by_chat,
    "openai-responses": _seen_by_responses,
    "anthropic": _seen_by_anthropic,
    "gemini": _seen_by_gemini,
    "bedrock": _seen_by_bedrock,
}


@pairs
@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
async def test_sdk_shows_an_image_and_answers_a_tool_call(start, provider, harness, served, stream):
    attempt = await start(served)

    heard = await sdks.CLIENTS[harness](attempt.url, attempt.session.token, stream)

    assert heard == (wire.THOUGHT, wire.TEXT, "weather", wire.ARGUMENTS, 100, 20)
    last = provider.received[-1]
    seen = SEEN[served](last.body)
    assert seen == (sdks.SYSTEM, sdks.IMAGE, sdks.SCHEMA, wire.ARGUMENTS, sdks.RESULT)
    assert "/served" in last.path or last.body["model"] == "served"
    assert KEY in str(last.headers)
    assert attempt.session.token not in str(last.headers)
    first, _ = await attempt.calls()
    assert (first.api, first.status, first.error) == (harness, 200, None)
    assert wire.TEXT in json.dumps(first.response)
    usage = first.usage
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == (100, 80, 20)
    assert usage.cost_usd == pytest.approx(0.068)


REQUESTS = {
    "openai-chat": ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
    "openai-responses": ("/v1/responses", {"input": "Hi"}),
    "anthropic": (
        "/v1/messages",
        {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]},
    ),
    "gemini": (
        "/v1beta/models/any:streamGenerateContent?alt=sse",
        {"contents": [{"parts": [{"text": "Hi"}]}]},
    ),
}


@pairs
async def test_text_reaches_the_harness_while_the_provider_is_still_talking(
    start, provider, harness, served
):
    frames = wire.REPLIES[served].stream()
    spoken = next(n for n, frame in enumerate(frames) if b"Let me " in frame) + 1
    heard = asyncio.Event()
    provider.script.append(streams(*frames[:spoken], heard, *frames[spoken:]))
    path, body = REQUESTS[harness]
    attempt = await start(served)

    async with attempt.request({"model": "any", "stream": True, **body}, path) as response:
        await response.content.readuntil(b"Let me ")
        heard.set()
        assert b"look." in await response.content.read()


@pytest.mark.parametrize("api", sdks.CLIENTS)
async def test_same_dialect_passes_byte_for_byte_and_is_recorded_as_if_unstreamed(
    start, provider, api
):
    path, body = REQUESTS[api]
    usage = {"stream_options": {"include_usage": True}}
    own = {} if api == "gemini" else {"model": "served", "stream": True, **usage}
    sent = json.dumps({"unheard_of": "é", **body, **own}, indent=3).encode()
    stream = b": a comment\n\n" + b"".join(wire.REPLIES[api].stream())
    provider.script.append(streams(*(stream[n : n + 7] for n in range(0, len(stream), 7))))
    attempt = await start(api)

    assert await attempt.post(sent, path) == (200, stream)

    assert provider.received[0].raw == sent
    (call,) = await attempt.calls()
    assert call.request == json.loads(sent)
    assert call.response == wire.REPLIES[api].whole()
