"""The vendors' own SDKs, each showing the model an image and then answering its tool call."""

import base64
import json
from typing import NamedTuple

import anthropic
import openai
from google import genai
from google.genai import types

IMAGE = b"\x89PNG\r\n\x1a\n\xfb\xff\xfe"
IMAGE_BASE64 = base64.b64encode(IMAGE).decode()
IMAGE_URL = f"data:image/png;base64,{IMAGE_BASE64}"
SYSTEM, QUESTION, RESULT = "Be brief.", "What is the weather here?", "Sunny and mild."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Heard(NamedTuple):
    thought: str
    text: str
    tool: str
    arguments: dict
    input_tokens: int
    output_tokens: int


async def chat(url, token, stream):
    image = {"type": "image_url", "image_url": {"url": IMAGE_URL}}
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}, image]},
    ]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0) as client:

        async def ask():
            request = {"model": "any", "messages": messages, "tools": tools}
            if not stream:
                return await client.chat.completions.create(**request)
            usage = {"include_usage": True}
            async with client.chat.completions.stream(**request, stream_options=usage) as events:
                return await events.get_final_completion()

        reply = await ask()
        assert reply.choices[0].finish_reason == "tool_calls"
        message = reply.choices[0].message
        (call,) = message.tool_calls
        messages.append(message.model_dump(exclude_none=True))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
        await ask()
    called = call.function.name, json.loads(call.function.arguments)
    used = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return Heard(message.reasoning_content, message.content, *called, *used)


async def responses(url, token, stream):
    image = {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"}
    items = [{"role": "user", "content": [{"type": "input_text", "text": QUESTION}, image]}]
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0) as client:

        async def ask():
            request = {"model": "any", "instructions": SYSTEM, "input": items, "tools": tools}
            if not stream:
                return await client.responses.create(**request)
            async with client.responses.stream(**request) as events:
                return await events.get_final_response()

        reply = await ask()
        thought, _, call = reply.output
        items += (item.model_dump(exclude_none=True, warnings=False) for item in reply.output)
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": RESULT})
        await ask()
    used = reply.usage.input_tokens, reply.usage.output_tokens
    called = call.name, json.loads(call.arguments)
    return Heard(thought.summary[0].text, reply.output_text, *called, *used)


async def messages(url, token, stream):
    source = {"type": "base64", "media_type": "image/png", "data": IMAGE_BASE64}
    content = [{"type": "text", "text": QUESTION}, {"type": "image", "source": source}]
    history = [{"role": "user", "content": content}]
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    async with anthropic.AsyncAnthropic(base_url=url, api_key=token, max_retries=0) as client:

        async def ask():
            request = {"model": "any", "max_tokens": 500, "system": SYSTEM, "tools": tools}
            if not stream:
                return await client.messages.create(**request, messages=history)
            async with client.messages.stream(**request, messages=history) as events:
                return await events.get_final_message()

        reply = await ask()
        assert reply.stop_reason == "tool_use"
        thought, text, call = reply.content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
        history += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [result]},
        ]
        await ask()
    usage = reply.usage
    cached = usage.cache_read_input_tokens + (usage.cache_creation_input_tokens or 0)
    used = usage.input_tokens + cached, usage.output_tokens
    return Heard(thought.thinking, text.text, call.name, call.input, *used)


async def gemini(url, token, stream):
    image = types.Part.from_bytes(data=IMAGE, mime_type="image/png")
    contents = [types.Content(role="user", parts=[types.Part(text=QUESTION), image])]
    weather = types.FunctionDeclaration(name="weather", parameters=SCHEMA)
    config = types.GenerateContentConfig(
        system_instruction=SYSTEM, tools=[types.Tool(function_declarations=[weather])]
    )
    sdk = genai.Client(api_key=token, http_options=types.HttpOptions(base_url=url))
    async with sdk.aio as client:

        async def ask():
            request = {"model": "any", "contents": contents, "config": config}
            if not stream:
                return [await client.models.generate_content(**request)]
            return [chunk async for chunk in await client.models.generate_content_stream(**request)]

        chunks = await ask()
        assert chunks[-1].candidates[0].finish_reason == "STOP"
        said = (each.content for chunk in chunks for each in chunk.candidates)
        parts = [part for content in said for part in content.parts]
        (call,) = [part.function_call for part in parts if part.function_call]
        result = types.Part.from_function_response(name=call.name, response={"output": RESULT})
        contents += [
            types.Content(role="model", parts=[part for part in parts if part.function_call]),
            types.Content(role="user", parts=[result]),
        ]
        await ask()
    usage = chunks[-1].usage_metadata
    thought = "".join(part.text for part in parts if part.thought)
    text = "".join(part.text or "" for part in parts if not part.thought)
    output = usage.candidates_token_count + (usage.thoughts_token_count or 0)
    return Heard(thought, text, call.name, call.args, usage.prompt_token_count, output)


CLIENTS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": messages,
    "gemini": gemini,
}
