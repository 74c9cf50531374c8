"""Runs real harnesses against the stand-ins, in ordinary sweeps, and judges each pair."""

import asyncio
import json
import uuid
from dataclasses import dataclass

import tomli_w

from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.store import open_store
from sweepyard.orchestrator.dialects import harness_dialect
from sweepyard.orchestrator.formats.harnesses.catalog import catalog
from sweepyard.orchestrator.spec.result import Result
from tests.conftest import Command
from tests.strict_providers import KINDS, serving
from tests.strict_providers.cache import Block, ideal_share, prefixes
from tests.strict_providers.script import Script
from tests.task_files import write_files

WINDOW = 65_536
"""hermes takes none below 64,000."""
NEVER_COMPACT = ("aider", "baseline", "mini-swe-agent")
MOST_OF_IDEAL = 1.2

COMPACT_BETWEEN_ROUNDS = ("gemini-cli",)

_PROMPT = "Write 0 to the file answer."
_ONE_ROUND = {
    "instruction.md": _PROMPT,
    "task.toml": '[environment]\ndocker_image = "sweepyard-base"\nworkdir = "/workspace"\n',
    "tests/test.sh": "#!/bin/bash\n"
    "grep -qx 0 /workspace/answer && r=1 || r=0; echo $r > /logs/verifier/reward.txt\n",
}
_TWO_ROUNDS = {
    "task.yaml": "{task_id: task, prompt_files: [1.txt, 2.txt]}",
    "1.txt": _PROMPT,
    "2.txt": "Go on.",
    "oracle_grade.py": "def score_workspace(workspace):\n"
    '    return {"outcome_score": float((workspace / "answer").exists())}\n',
}


@dataclass
class Pair:
    harness: str
    kind: str
    translated: bool
    provider: object
    result: Result | None = None
    cost_ratio: float | None = None
    """Its input's cost, over the least that those requests could have cost."""

    @property
    def name(self):
        return f"{self.harness}-{self.kind}"

    @property
    def problems(self):
        """A request that passes through is the harness's own, and counts only if it is fatal."""
        result, provider, problems = self.result, self.provider, []
        # opencode exits with 1 after an overflow, even one that it has got over.
        if result.reward != 1 or not (result.outcome == "completed" or provider.overflows):
            problems.append(f"{result.outcome}, {result.reward}: {result.error}")
        if self.translated or problems:
            problems += (f"Refused: {message}" for message in dict.fromkeys(provider.refusals))
        if provider.script.lost_calls:
            problems.append(f"{provider.script.lost_calls} tool calls were lost.")
        if not (self.provider.script.compacted or self.harness in NEVER_COMPACT):
            problems.append("It never compacted.")
        marked_by_us = self.translated or self.kind == "openrouter"
        if marked_by_us and (self.cost_ratio or 0) > MOST_OF_IDEAL:
            problems.append(f"Its input cost {self.cost_ratio:.2f} times the ideal.")
        return problems


async def run_pairs(names, folder, env, at_once=2):
    """`names` holds a harness and a kind of provider for each pair. `env` names a home."""
    apis = {recipe.name: recipe.api for recipe in catalog()}
    pairs = [_pair(harness, kind, apis[harness] != KINDS[kind].api) for harness, kind in names]
    for in_rounds, task in ((False, _ONE_ROUND), (True, _TWO_ROUNDS)):
        if some := [
            pair for pair in pairs if (pair.harness in COMPACT_BETWEEN_ROUNDS) == in_rounds
        ]:
            await _run_sweep(some, task, folder / f"rounds-{in_rounds}", env, at_once)
    return pairs


async def _run_sweep(pairs, task, folder, env, at_once):
    sweep = f"pairs-{uuid.uuid4().hex[:8]}"
    async with serving({pair.name: pair.provider for pair in pairs}) as url:
        files = {
            "config.toml": tomli_w.dumps(_config(pairs, url)),
            "sweep.yaml": json.dumps(_sweep(pairs, sweep, at_once)),
            **{f"task/{path}": text for path, text in task.items()},
        }
        write_files(folder, files)
        env = {**env, "SWEEPYARD_CONFIG": str(folder / "config.toml"), "STAND_IN_KEY": "none"}
        said = await _sweepyard(env, "run", folder / "sweep.yaml")
    results = json.loads(await _sweepyard(env, "results", sweep, "--json") or "[]")
    assert len(results) == len(pairs), said
    by_model = {each["model"]: Result.model_validate(each) for each in results}
    store = open_store(f"{env['SWEEPYARD_HOME']}/archive")
    for pair in pairs:
        pair.result = by_model[pair.name]
        if pair.provider.prompts:
            pair.cost_ratio = _cost_ratio(
                pair.provider, AttemptFiles.of(store, pair.result).calls()
            )


def _pair(harness, kind, translated):
    tokens = WINDOW // 2 if harness in NEVER_COMPACT else WINDOW * 3 // 2
    tokens *= 3 if harness == "terminus-2" else 1  # It is given a third of each turn's commands.
    script = Script(tokens, first_round=WINDOW // 2 if harness in COMPACT_BETWEEN_ROUNDS else None)
    return Pair(harness, kind, translated, KINDS[kind](script, WINDOW, typed=translated))


def _use(pair):
    return f"{pair.name}/{pair.provider.model}"


def _config(pairs, url):
    """OpenAI and Bedrock do not tell a model's window. The others are asked for it."""
    providers = {
        pair.name: {"api": pair.provider.api, "key_env": "STAND_IN_KEY"}
        | {"base_url": f"{url}/{pair.name}{pair.provider.path}"}
        for pair in pairs
    }
    silent = (pair for pair in pairs if pair.kind in ("openai", "bedrock"))
    return {"providers": providers, "models": {_use(p): {"context_window": WINDOW} for p in silent}}


def _sweep(pairs, name, at_once):
    harnesses = [
        {"use": harness, "models": [pair.name for pair in pairs if pair.harness == harness]}
        for harness in dict.fromkeys(pair.harness for pair in pairs)
    ]
    return {
        "name": name,
        "harnesses": harnesses,
        "models": [{"use": _use(pair), "label": pair.name} for pair in pairs],
        "tasks": ["./task"],
        "network": "none",
        "limits": {"timeout": 600, "calls": 60},
        "max_concurrent": at_once,
        "max_retries": 0,
    }


async def _sweepyard(env, *arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        Command.path, *map(str, arguments), env=env, stdout=pipe, stderr=pipe
    )
    out, error = await process.communicate()
    return (out if "--json" in arguments else out + error).decode()


def _cost_ratio(provider, calls):
    """The harness's own requests count too, or a translation that broke the prefix would pass."""
    asked = [
        _asked(call)
        for call in calls
        if call.status == 200 and not call.auxiliary and call.role == "agent"
    ]
    series = [prompts for prompts in (provider.prompts, asked) if prompts]
    ideal = min(ideal_share(prompts, provider.cache.write_price) for prompts in series)
    return provider.cost_share / ideal


def _asked(call):
    reader, request = harness_dialect(call.api).transcript, call.request
    messages = map(reader.message, reader.history(request))
    parts = [*reader.tools(request), *reader.system(request)]
    parts += [part for message in messages for part in message.parts]
    return prefixes([Block("", {"part": repr(part)}) for part in parts])
