"""What `harness check` proves: a small task for each promise, and the verdict on its trial."""

import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from sweepyard.orchestrator.bundled import IMAGES
from sweepyard.orchestrator.formats.task_folder import write_task_files
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.harness import Recipe, Transport
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.result import Result

SYSTEM_PROMPT = "Sweepyard is checking that this sentence arrives."

_PROMPT = "Write the number 42 to answer.txt."
# A here-document, which mock/solver can also send to a harness that only edits files.
_SOLUTION = "cat > answer.txt <<'EOF'\n42\nEOF\n"
_TEST = 'test "$(cat answer.txt)" = 42'
_LONG_PROMPT = f"--no-such-flag \"quoted\" 'too' $HOME `id` \\n é 語\n{_PROMPT}" + "".join(
    f"\nLine {number} only makes the prompt longer." for number in range(7500)
)
_MCP_SERVER = ("/opt/check/interpreter", "/opt/check/mcp_server.py")
_MCP_PORT = 8931

_ORACLE = """\
def score_workspace(workspace):
    return {"outcome_score": float((workspace / "answer.txt").exists())}
"""


@dataclass(frozen=True)
class Check:
    name: str
    rounds: tuple[str, ...] = (_PROMPT,)
    solution: str = _SOLUTION
    test: str = _TEST
    user: str = "root"
    workdir: str = "/workspace"
    environment: dict[str, Any] = field(default_factory=dict)
    """Keys of task.toml's [environment]."""
    reward: float = 1
    sends: tuple[str, ...] = (_PROMPT,)
    """Texts that one request of the last round must hold, whole."""
    may_refuse: bool = False
    """Whether a setup_error will do, since it is never mistaken for a score."""

    def problem(self, result: Result, calls: Sequence[Call]) -> str | None:
        """None when the harness has passed."""
        if self.may_refuse and result.outcome is Outcome.SETUP_ERROR:
            return None
        if result.outcome is not Outcome.COMPLETED:
            return f"{result.outcome}: {result.error}" if result.error else str(result.outcome)
        if result.reward != self.reward:
            return f"scored {result.reward:g}, not {self.reward:g}"
        requests = [json.dumps(call.request) for call in calls if call.round == len(self.rounds)]
        for text in self.sends:
            if not (requests := [each for each in requests if json.dumps(text)[1:-1] in each]):
                return f"the model was never sent {text[:40]!r}"
        return None

    def write_task(self, folder: Path) -> None:
        files = self._in_rounds() if len(self.rounds) > 1 else self._in_bare_image(folder)
        write_task_files(folder, files | {"solution/solve.sh": self.solution})

    def _in_bare_image(self, folder: Path) -> dict[str, str]:
        shutil.copytree(IMAGES / "check", folder / "environment")
        config = {
            "agent": {"user": self.user},
            "verifier": {"user": "root"},
            "environment": {"workdir": self.workdir, **self.environment},
        }
        reward = f"if {self.test}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
        return {
            "task.toml": tomli_w.dumps(config),
            "instruction.md": self.rounds[0],
            "tests/test.sh": f"#!/bin/sh\ncd {shlex.quote(self.workdir)}\n{reward}\n",
        }

    def _in_rounds(self) -> dict[str, str]:
        prompts = {f"round-{number}.txt": text for number, text in enumerate(self.rounds, 1)}
        described = json.dumps({"task_id": self.name, "prompt_files": list(prompts)})
        return prompts | {"task.yaml": described, "oracle_grade.py": _ORACLE}


IDLE = Check("idle", reward=0)


def solver_checks(recipe: Recipe) -> Iterator[Check]:
    """For mock/solver, with SYSTEM_PROMPT if the recipe takes one. Only what it declares."""
    yield Check("root")
    yield Check("other-user", user="agent", workdir="/srv/other project")
    yield Check("long-prompt", (_LONG_PROMPT,), sends=(_LONG_PROMPT,), may_refuse=True)
    if recipe.shell_tool:
        yield Check(
            "task-tools",
            solution="{ python; python3; node; } > answer.txt; true\n",
            test='test "$(grep -c "the task owns this" answer.txt)" = 3',
        )
    if recipe.resumes:
        rounds = ("Remember the word heliotrope.", _PROMPT)
        yield Check("rounds", rounds, sends=rounds)
    if recipe.takes_system_prompt:
        yield Check("system-prompt", sends=(SYSTEM_PROMPT,))
    if recipe.skills:
        yield Check(
            "skills", environment={"skills_dir": "/opt/check/skills"}, sends=("check-skill",)
        )
    yield from map(_mcp_check, recipe.mcp_entries)


def _mcp_check(transport: Transport) -> Check:
    server: dict[str, Any] = {"name": "check", "transport": transport}
    environment: dict[str, Any] = {"mcp_servers": [server]}
    if transport == "stdio":
        server |= {"command": _MCP_SERVER[0], "args": [_MCP_SERVER[1], "stdio"]}
    else:
        server["url"] = f"http://127.0.0.1:{_MCP_PORT}/{transport}"
        start = f"{' '.join(_MCP_SERVER)} {_MCP_PORT} > /dev/null 2>&1"
        environment["healthcheck"] = {"command": start}
    return Check(f"mcp-{transport}", test=f"test -e listed-{transport}", environment=environment)
