"""A chat server that tells which tokens its model read and sampled: vLLM, SGLang or llama.cpp.

It is never asked for a stream. SGLang refuses to give ids in one, llama.cpp refuses that with
tools, and vLLM has lost the tokens that its tool parsers hold back.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import orjson

from sweepyard.orchestrator.dialects.dialect import Notes
from sweepyard.orchestrator.dialects.openai_chat import DIALECT as CHAT
from sweepyard.orchestrator.dialects.payload import Json, as_object, as_objects, merged, parse
from sweepyard.worker.proxy.faults.failures import Failure
from sweepyard.worker.proxy.token_history import Sample
from sweepyard.worker.proxy.upstreams.provider import TIMEOUT, ProviderUpstream
from sweepyard.worker.proxy.upstreams.upstream import Answer, Outgoing, json_answer, whole_answer

NO_IDS = "The server gave no token ids."

# SGLang's name for the sampled ids depends on its version.
_SAMPLED_KEYS = ("token_ids", "response_token_ids")
_GRAMMAR_KEYS = {"structured_outputs", "regex", "ebnf"}
_UNKNOWN_LOGPROB = -9999
"""What vLLM gives in place of one that it lacks."""


def asking_for_tokens(request: Json, notes: Notes) -> Json:
    changes: Json = {"logprobs": True, "return_token_ids": True}
    tools = as_objects(request.get("tools"))
    if any(as_object(tool.get("function")).get("strict") for tool in tools):
        notes.dropped.append("tools[].strict: it would change the log-probabilities")
        changes["tools"] = [merged(tool, {"function": {"strict": None}}) for tool in tools]
    return merged(request, changes | {"stream": None, "stream_options": None})


class TokenServer(ProviderUpstream):
    # Nothing arrives until the last token. The agent's own time limit ends a call that hangs.
    timeout = aiohttp.ClientTimeout(sock_connect=TIMEOUT.sock_connect)

    @asynccontextmanager
    async def send(self, outgoing: Outgoing) -> AsyncIterator[Answer]:
        async with super().send(outgoing) as answer:
            raw = await answer.read()
        reply = _as_json(raw) if answer.status < 300 else {}
        if as_objects(reply.get("choices")):
            sample = await self._sample(outgoing, reply)
            yield json_answer(_as_asked(reply, outgoing))._replace(sample=sample)
        else:
            yield whole_answer(answer.status, answer.headers, raw)

    async def _sample(self, outgoing: Outgoing, reply: Json) -> Sample:
        choice, *others = as_objects(reply["choices"])
        entries = as_objects(as_object(choice.get("logprobs")).get("content"))
        prompt = reply.get("prompt_token_ids") or choice.get("prompt_token_ids")
        sampled = next(filter(None, map(choice.get, _SAMPLED_KEYS)), None)
        if sampled is None and "timings" in reply:  # Only llama.cpp gives timings.
            sampled = [entry.get("id") for entry in entries]
            prompt = await self._llama_prompt(outgoing)
        elif sampled and _is_constrained(outgoing.body):
            return Sample(inexact="A grammar constrained the reply, and so its log-probabilities.")
        if not (isinstance(prompt, list) and isinstance(sampled, list)):
            return Sample(inexact=NO_IDS)
        if others:
            return Sample(inexact="The harness asked for several replies in one call.")
        logprobs: list[Any] = [entry.get("logprob") for entry in entries]
        sample = Sample(prompt, sampled, logprobs)
        return Sample(inexact=problem) if (problem := _problem(sample, reply)) else sample

    async def _llama_prompt(self, outgoing: Outgoing) -> Any:
        """Its chat replies lack the prompt's ids, so it is asked to make that prompt again."""
        text = (await self._ask("apply-template", outgoing.raw)).get("prompt")
        asked = {"model": outgoing.body["model"], "content": text}
        asked |= {"add_special": True, "parse_special": True}
        return text and (await self._ask("tokenize", orjson.dumps(asked))).get("tokens")

    async def _ask(self, path: str, body: bytes) -> Json:
        """Empty if it fails, which must not cost the agent a reply that is already made."""
        root = self._base.path.rstrip("/").removesuffix("/v1")
        url = self._base.with_path(f"{root}/{path}", keep_query=True)
        try:
            async with await self._post(url, self._headers(CHAT), body) as response:
                return _as_json(await response.read())
        except (Failure, aiohttp.ClientError):
            return {}


def _as_json(raw: bytes) -> Json:
    try:
        return as_object(parse(raw))
    except ValueError:
        return {}


def _is_constrained(request: Json) -> bool:
    """vLLM and SGLang then take the probabilities among the tokens that the grammar allows."""
    forces_a_tool = request.get("tool_choice") not in (None, "auto", "none")
    has_format = as_object(request.get("response_format")).get("type") not in (None, "text")
    grammars = (key for key in request if key in _GRAMMAR_KEYS or key.startswith("guided_"))
    return forces_a_tool or has_format or any(map(request.get, grammars))


def _problem(sample: Sample, reply: Json) -> str | None:
    usage = as_object(reply.get("usage"))
    for what, given, key in (
        ("prompt ids", sample.prompt_ids, "prompt_tokens"),
        ("sampled ids", sample.sampled_ids, "completion_tokens"),
        ("log-probabilities", sample.logprobs, "completion_tokens"),
    ):
        if not given or len(given) != usage.get(key):
            return f"The server gave {len(given)} {what}, but its usage says {usage.get(key)}."
    if {*map(type, sample.logprobs)} - {int, float} or min(sample.logprobs) <= _UNKNOWN_LOGPROB:
        return "The server did not know the log-probability of every token."
    if as_object(reply.get("timings")).get("draft_n_accepted"):
        return "llama.cpp gives no true log-probability for a token from a draft model."
    return None


def _as_asked(reply: Json, outgoing: Outgoing) -> Json:
    """Less what only the proxy asked for."""
    asked = {} if outgoing.translated else outgoing.request.body
    unasked = [] if asked.get("return_token_ids") else ["prompt_token_ids", *_SAMPLED_KEYS]
    removals = dict.fromkeys(unasked if asked.get("logprobs") else [*unasked, "logprobs"])
    choices = [merged(choice, removals) for choice in as_objects(reply["choices"])]
    return merged(reply, removals | {"choices": choices})
