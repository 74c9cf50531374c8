"""One reply in each dialect, whole and streamed, written apart from the proxy's own code.

The model thinks, says "Let me look.", and calls `weather` for Paris. It read 100 tokens, 80 of them
cached, and wrote 20.
"""

import json
import struct
import zlib

THOUGHT = "Paris, then."
TEXT_PARTS = ("Let me ", "look.")
TEXT = "".join(TEXT_PARTS)
ARGUMENT_PARTS = ('{"city"', ': "Paris"}')
ARGUMENTS = {"city": "Paris"}
CALL_ID = "call_7"
SIGNATURE = "c2lnbmVk"


def sse(event, named=False):
    name = f"event: {event['type']}\n" if named else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Chat:
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 80},
    }

    def whole(self):
        function = {"name": "weather", "arguments": "".join(ARGUMENT_PARTS)}
        message = {
            "role": "assistant",
            "content": TEXT,
            "reasoning_content": THOUGHT,
            "tool_calls": [{"id": CALL_ID, "type": "function", "function": function}],
        }
        choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
        return self._head("chat.completion") | {"choices": choices, "usage": self.usage}

    def stream(self):
        start = {"id": CALL_ID, "type": "function", "function": {"name": "weather"}}
        deltas = [
            {"role": "assistant", "content": ""},
            {"reasoning_content": THOUGHT},
            *({"content": part} for part in TEXT_PARTS),
            {"tool_calls": [{"index": 0, **start}]},
            *({"tool_calls": [{"index": 0, "function": {"arguments": p}}]} for p in ARGUMENT_PARTS),
        ]
        head = self._head("chat.completion.chunk")
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
        events = [head | {"choices": [choice]} for choice in choices]
        events.append(head | {"choices": [], "usage": self.usage})
        return [*map(sse, events), b"data: [DONE]\n\n"]

    def _head(self, kind):
        return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "served"}


class Responses:
    def whole(self):
        text = {"type": "output_text", "text": TEXT, "annotations": []}
        done = {"status": "completed"}
        summary = [{"type": "summary_text", "text": THOUGHT}]
        call = {"call_id": CALL_ID, "name": "weather", "arguments": "".join(ARGUMENT_PARTS)}
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "served",
            "status": "completed",
            "output": [
                {
                    "type": "reasoning",
                    "id": "rs",
                    "summary": summary,
                    "encrypted_content": SIGNATURE,
                },
                {"type": "message", "id": "msg", "role": "assistant", "content": [text], **done},
                {"type": "function_call", "id": "fc", **call, **done},
            ],
            "usage": {
                "input_tokens": 100,
                "input_tokens_details": {"cached_tokens": 80},
                "output_tokens": 20,
                "output_tokens_details": {"reasoning_tokens": 5},
                "total_tokens": 120,
            },
        }

    def stream(self):
        whole = self.whole()
        thought, message, call = whole["output"]
        summary, text = thought["summary"][0], message["content"][0]
        first = {"output_index": 0, "item_id": "rs", "summary_index": 0}
        second = {"output_index": 1, "item_id": "msg", "content_index": 0}
        third = {"output_index": 2, "item_id": "fc"}
        events = [
            (
                "created",
                {"response": whole | {"status": "in_progress", "output": [], "usage": None}},
            ),
            ("output_item.added", {"output_index": 0, "item": thought | {"summary": []}}),
            ("reasoning_summary_part.added", first | {"part": summary | {"text": ""}}),
            ("reasoning_summary_text.delta", first | {"delta": THOUGHT}),
            ("reasoning_summary_text.done", first | {"text": THOUGHT}),
            ("reasoning_summary_part.done", first | {"part": summary}),
            ("output_item.done", {"output_index": 0, "item": thought}),
            ("output_item.added", {"output_index": 1, "item": message | {"content": []}}),
            ("content_part.added", second | {"part": text | {"text": ""}}),
            *(("output_text.delta", second | {"delta": part}) for part in TEXT_PARTS),
            ("output_text.done", second | {"text": TEXT}),
            ("content_part.done", second | {"part": text}),
            ("output_item.done", {"output_index": 1, "item": message}),
            ("an_event_of_next_year", {}),
            ("output_item.added", {"output_index": 2, "item": call | {"arguments": ""}}),
            *(("function_call_arguments.delta", third | {"delta": p}) for p in ARGUMENT_PARTS),
            ("function_call_arguments.done", third | {"arguments": call["arguments"]}),
            ("output_item.done", {"output_index": 2, "item": call}),
            ("completed", {"response": whole}),
        ]
        return [
            sse({"type": f"response.{kind}", "sequence_number": number, **fields}, named=True)
            for number, (kind, fields) in enumerate(events)
        ]


class Anthropic:
    def whole(self):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "served",
            "content": [
                {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
                {"type": "text", "text": TEXT},
                {"type": "tool_use", "id": CALL_ID, "name": "weather", "input": ARGUMENTS},
            ],
            "stop_reason": "tool_use",
            "stop_sequence": None,
            "usage": {
                "input_tokens": 15,
                "cache_read_input_tokens": 80,
                "cache_creation_input_tokens": 5,
                "output_tokens": 20,
            },
        }

    def stream(self):
        whole = self.whole()
        start = whole | {"content": [], "stop_reason": None}
        start["usage"] = whole["usage"] | {"output_tokens": 1}
        thinking = [("thinking", "thinking", THOUGHT), ("signature", "signature", SIGNATURE)]
        blocks = [
            ({"thinking": "", "signature": ""}, thinking),
            ({"text": ""}, [("text", "text", part) for part in TEXT_PARTS]),
            ({"input": {}}, [("input_json", "partial_json", part) for part in ARGUMENT_PARTS]),
        ]
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, (empty, deltas) in enumerate(blocks):
            block = whole["content"][index] | empty
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            for kind, key, value in deltas:
                delta = {"type": f"{kind}_delta", key: value}
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "tool_use", "stop_sequence": None}
        usage = {"output_tokens": 20, "input_tokens": None}
        events += [
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]
        return [sse(event, named=True) for event in events]


class Gemini:
    def whole(self):
        thought, *_, call = self._parts()
        return self._reply([thought, {"text": TEXT}, call], last=True)

    def stream(self):
        *first, call = self._parts()
        replies = [*(self._reply([part]) for part in first), self._reply([call], last=True)]
        return [sse(reply).replace(b"\n", b"\r\n") for reply in replies]

    def _parts(self):
        call = {"functionCall": {"name": "weather", "args": ARGUMENTS}}
        texts = [{"text": part} for part in TEXT_PARTS]
        return [{"text": THOUGHT, "thought": True}, *texts, call | {"thoughtSignature": SIGNATURE}]

    def _reply(self, parts, last=False):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": 100}
        if last:
            candidate["finishReason"] = "STOP"
            usage |= {"cachedContentTokenCount": 80, "candidatesTokenCount": 15}
            usage |= {"thoughtsTokenCount": 5, "totalTokenCount": 120}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "served"}


class Bedrock:
    def whole(self):
        content = [
            {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}},
            {"text": TEXT},
            {"toolUse": {"toolUseId": CALL_ID, "name": "weather", "input": ARGUMENTS}},
        ]
        usage = {"inputTokens": 15, "cacheReadInputTokens": 80, "cacheWriteInputTokens": 5}
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use",
            "usage": usage | {"outputTokens": 20, "totalTokens": 120},
        }

    def stream(self):
        def delta(index, **fields):
            return "contentBlockDelta", {"contentBlockIndex": index, "delta": fields}

        start = {"toolUse": {"toolUseId": CALL_ID, "name": "weather"}}
        events = [
            ("messageStart", {"role": "assistant"}),
            delta(0, reasoningContent={"text": THOUGHT}),
            delta(0, reasoningContent={"signature": SIGNATURE}),
            ("contentBlockStop", {"contentBlockIndex": 0}),
            *(delta(1, text=part) for part in TEXT_PARTS),
            ("contentBlockStop", {"contentBlockIndex": 1}),
            ("contentBlockStart", {"contentBlockIndex": 2, "start": start}),
            *(delta(2, toolUse={"input": part}) for part in ARGUMENT_PARTS),
            ("contentBlockStop", {"contentBlockIndex": 2}),
            ("messageStop", {"stopReason": "tool_use"}),
            ("metadata", {"usage": self.whole()["usage"]}),
        ]
        return [aws_frame("event", kind, payload) for kind, payload in events]


def aws_frame(message_type, kind, payload):
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in ((":message-type", message_type), (f":{message_type}-type", kind))
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


REPLIES = {
    "openai-chat": Chat(),
    "openai-responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
}
