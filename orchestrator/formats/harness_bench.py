"""Harness-Bench's task folders: a task.yaml, prompts, fixtures, Python hooks and an oracle."""

import os
import re
from pathlib import Path

from pydantic import Field

from orchestrator.errors import BadInput
from orchestrator.formats.user_files import read_document, read_text, validate
from orchestrator.spec.frozen import Frozen
from orchestrator.spec.task import AgentPhase, Companion, Solution, Step, Task, Verifier

MARKER = "task.yaml"
_DEFAULT_RUBRIC = "grading/default_rubric.py"

# The original sets no limit, but an oracle that runs the agent's code can be made to hang.
_ORACLE_TIMEOUT = 300
_ASKS_FOR_QUALITY = re.compile(
    r"""run_oracle_quality_llm|outcome_llm_weight["']?\]?\s*[:=]\s*[0.]*[1-9]"""
)


class _Description(Frozen):
    """task.yaml, less the keys that the original ignores."""

    task_id: str = Field(pattern=r"^\w[\w .+-]{0,199}$")
    title: str | None = None
    category: str | None = Field(default=None, alias="class")
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    prompt_file: str = "prompt.txt"
    prompt_files: tuple[str, ...] = Field(default=(), max_length=100)
    fixtures_dir: str = "fixtures"
    oracle_module: str = "oracle_grade.py"
    hooks_module: str = "hooks.py"
    timeout_sec: float = Field(default=600, gt=0, allow_inf_nan=False)


_KEYS = {field.alias or name for name, field in _Description.model_fields.items()}


def load_task(folder: Path) -> Task:
    document = read_document(folder / MARKER)
    known = {key: value for key, value in document.items() if str(key).lower() in _KEYS}
    described = validate(_Description, known, str(folder / MARKER))
    prompt_key = "prompt_files" if described.prompt_files else "prompt_file"
    step = Step(
        prompts=tuple(
            _required_text(folder, prompt_key, name)
            for name in described.prompt_files or (described.prompt_file,)
        ),
        agent=AgentPhase(timeout=described.timeout_sec),
        solution=Solution(folder="solution") if (folder / "solution/solve.sh").is_file() else None,
        verifier=Verifier(timeout=_ORACLE_TIMEOUT),
    )
    return Task(
        name=described.task_id,
        format="harness-bench",
        title=described.title,
        category=described.category,
        difficulty=described.difficulty and described.difficulty.lower(),
        tags=described.tags,
        steps=(step,),
        companion=_companion(folder, described),
    )


def _companion(folder: Path, described: _Description) -> Companion:
    oracle = _required_text(folder, "oracle_module", described.oracle_module)
    return Companion(
        oracle=described.oracle_module,
        hooks=_if_present(folder, "hooks_module", described.hooks_module),
        fixtures=_if_present(folder, "fixtures_dir", described.fixtures_dir),
        rubric="llm_rubric.py" if (folder / "llm_rubric.py").is_file() else None,
        default_rubric=_default_rubric(folder),
        needs_judge=_ASKS_FOR_QUALITY.search(oracle) is not None,
        facts=described.model_dump(mode="json", by_alias=True)
        | {"title": described.title or described.task_id},
    )


def _if_present(folder: Path, key: str, name: str) -> str | None:
    if not name or name.startswith("/") or ".." in name.split("/"):
        raise BadInput(
            f"{folder / MARKER}: {key}: {name!r} must be a path inside the task's folder."
        )
    return name if os.path.exists(f"{folder}/{name}") else None


def _required_text(folder: Path, key: str, name: str) -> str:
    if not _if_present(folder, key, name):
        raise BadInput(
            f"{folder / MARKER}: {key}: {name} is missing. Add it, or name another file."
        )
    return read_text(folder / name)


def _default_rubric(folder: Path) -> str | None:
    """The checkout's own, where its rubrics look for it."""
    if not os.path.isfile(f"{folder}/../../{_DEFAULT_RUBRIC}"):
        return None
    checkout = folder.resolve().parent.parent
    path = checkout / _DEFAULT_RUBRIC
    if not path.resolve().is_relative_to(checkout):
        raise BadInput(f"{path} is a link that leaves {checkout}. Put the file itself there.")
    return read_text(path)
