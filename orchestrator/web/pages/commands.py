"""The command that runs a task, a harness, or a trial again."""

import glob
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from sweepyard.orchestrator.spec.harness import Harness
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.plan import Conditions, Plan, Trial, slug
from sweepyard.orchestrator.spec.task import Task
from sweepyard.orchestrator.web.page import Text


def command_for_task(source: str, name: str, task: Task | None) -> Text:
    """With a mock model, so that it runs as it is and costs nothing."""
    model = "mock/solver" if task and all(step.solution for step in task.steps) else "mock/idle"
    waived = _waivers(task, Conditions())
    return _run("-a", "baseline", "-m", model, "-p", source, "-i", glob.escape(name), *waived)


def command_for_harness(harness: Harness, model: Model | None) -> Text:
    with_model = ("-m", model.use) if model else ()
    return _run("-a", harness.use or harness.label, *with_model, "-p", "starter")


def command_for_scan(plan: Plan) -> Text | None:
    """With the sweep's judge or its first real model, and a few transcripts to start on."""
    models = filter(None, (plan.conditions.judge, *(cell.model for cell in plan.cells)))
    if not (reader := next((model for model in models if not model.is_mock), None)):
        return None
    words = (plan.name, "--with", reader.use, "--limit", "20")
    return Text(f"sweepyard scan {shlex.join(words)}", language="sh")


def command_for_trial(
    plan: Plan, trial: Trial, task: Task | None = None, *, with_variables: bool
) -> Text:
    """Flags where they can say it all, and otherwise a sweep file."""
    harness, model = trial.cell.harness, trial.cell.model
    options = harness.options.model_dump(mode="json", exclude_defaults=True)
    rest = plan.conditions.model_dump(mode="json", exclude_defaults=True)
    rest |= {key: _entry(value) for key, value in plan.conditions if isinstance(value, Model)}
    if "passed_variables" in rest:
        rest["pass_env"] = rest.pop("passed_variables")
    if not with_variables:
        options, rest = _masked(options, "env", "files"), _masked(rest, "agent_env")

    use, source = harness.use or harness.label, plan.sources.get(trial.task.taskset, "TASKS")
    words = ["-p", source, "-i", glob.escape(trial.task.name), *_waivers(task, plan.conditions)]
    note = _note_on_extras(harness)
    if not (options or rest or (model and len(_entry(model)) > 1)):
        return _run("-a", use, *(["-m", model.use] if model else []), *words, before=note)
    entries = {"harnesses": [{"use": use, **options}], "models": [_entry(model)] if model else []}
    # Indented, so that no text in it can end the here-document.
    lines = yaml.safe_dump(entries | rest, sort_keys=False, allow_unicode=True).splitlines()
    document = "".join(f"  {line}\n" for line in lines)
    return _run("again.yaml", *words, before=f"{note}cat > again.yaml <<'END'\n{document}END\n")


def _note_on_extras(harness: Harness) -> str:
    """The archive has their content, but not where they were on the user's disk."""
    names = {path.rpartition("/")[2] for path in harness.folders}
    names |= {server.name for server in harness.mcp_servers}
    had = ", ".join(sorted(map(slug, names)))
    return f"# Add its skills and MCP servers, with --skill and --mcp-config: {had}\n" * bool(names)


def _waivers(task: Task | None, conditions: Conditions) -> Iterator[str]:
    """`run` refuses a task that needs a judge or a user, unless it is told to go without."""
    if task and task.companion and task.companion.needs_judge and not conditions.judge:
        yield from ("--judge", "none")
    if task and task.user and not conditions.user_model:
        yield from ("--user-model", "none")


def _run(*words: str, before: str = "") -> Text:
    return Text(f"{before}sweepyard run {shlex.join(words)}", language="sh")


def _entry(model: Model) -> dict[str, Any]:
    return model.model_dump(include={"use", "effort", "params"}, exclude_defaults=True)


def _masked(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {
        key: dict.fromkeys(value, "...") if key in keys else value
        for key, value in settings.items()
    }
