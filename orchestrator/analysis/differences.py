"""What makes trials unfit to be averaged or compared, in words for the reader."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from sweepyard.orchestrator.analysis.task_scores import REWARD, TASK
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.wording import counted

_HARNESS_ALLOWANCE = "harness_memory_mb"
_CONDITIONS = {
    "task_digest": "task's content",
    "image_digest": "image",
    "emulated": "use of emulation, which is slower,",
    "limits": "set of limits",
    "judge": "judge",
    "user_model": "simulated user",
    "network": "network policy",
}


def mocks_in(trials: pl.DataFrame) -> list[str]:
    found = {
        "Mock models are": trials["mock"].any(),
        "A mock judge is": trials["judge"].str.starts_with("mock/").any(),
        "A mock user is": trials["user_model"].str.starts_with("mock/").any(),
    }
    caution = "in these results. Mocks test the set-up and say nothing of ability."
    return [f"{subject} {caution}" for subject, present in found.items() if present]


def differing_conditions(trials: pl.DataFrame, task: Sequence[str] = TASK) -> Iterator[str]:
    """Among the scored trials of one task."""
    scored = trials.select(*task, REWARD, *_CONDITIONS).filter(pl.col(REWARD).is_not_null())
    scored = scored.with_columns(pl.col("emulated").fill_null(False))
    of_task = pl.element().struct.field("key") != _HARNESS_ALLOWANCE
    variants = scored.filter(pl.struct(pl.exclude(REWARD)).hash().is_first_distinct())
    variants = variants.with_columns(pl.col("limits").map.entries().list.filter(of_task).hash())
    counts = variants.group_by(task).agg(pl.col(*_CONDITIONS).n_unique())
    for column, words in _CONDITIONS.items():
        if tasks := sorted(counts.filter(pl.col(column) > 1)["task"]):
            which = f"{len(tasks):,} tasks, such as {tasks[0]}" if tasks[1:] else tasks[0]
            yield f"The {words} differs between trials of {which}."


def differing_setups(plans: Sequence[Plan]) -> Iterator[str]:
    """Where one label stands for different things in different sweeps."""
    setups: dict[str, set[str]] = defaultdict(set)
    for plan in plans:
        told = plan.conditions.model_dump_json(include={"extra_instructions", "agent_env"})
        setups["The extra instructions and variables are"].add(told)
        for cell in plan.cells:
            harness = cell.harness.model_dump_json(exclude={"use"}, exclude_defaults=True)
            setups[f"Harness {cell.harness.label} is"].add(harness)
            if cell.model:
                model = cell.model.model_dump_json(exclude={"max_concurrent"})
                setups[f"Model {cell.model.label} is"].add(model)
    for subject, variants in setups.items():
        if len(variants) > 1:
            yield f"{subject} not the same in every sweep."


def shared_work(plans: Sequence[Plan]) -> Iterator[str]:
    origins = [plan.origin.sweep for plan in plans if plan.origin]
    uses = Counter([*origins, *(plan.name for plan in plans)])
    for plan in plans:
        if plan.origin and uses[plan.origin.sweep] > 1:
            yield f"{plan.name} is a {plan.origin.kind} of {plan.origin.sweep}, not new evidence."


def copies_left_out(count: int) -> Iterator[str]:
    if count:
        yield f"Left out {counted(count, 'reused trial')}, so that no run is counted twice."
