"""A plan that grades archived work again, wherever the archive holds all that a grader sees."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sweepyard.orchestrator.archive.packs import Packer, fetch_task
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning import refusals
from sweepyard.orchestrator.scheduler.planning.cells import plan_optional_model
from sweepyard.orchestrator.scheduler.planning.leaks import known_secrets
from sweepyard.orchestrator.scheduler.planning.planner import called_models, check_models
from sweepyard.orchestrator.scheduler.planning.rerun import derived_plan
from sweepyard.orchestrator.scheduler.planning.tasks import ChosenTask, choose_tasks, pack_tasks
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.plan import Conditions, Origin, Plan, PlannedTask, Trial
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.orchestrator.spec.sweep import Selection, Sweep
from sweepyard.orchestrator.spec.task import Task
from sweepyard.orchestrator.wording import listed

REGRADE_KEYS = (
    *("name", "include", "exclude", "max_concurrent"),
    *("tasks", "judge", "judge_trace", "budget", "pass_env"),
)
"""The keys of a sweep that a regrade takes."""


def regrade_plan(archive: Archive, name: str, asked: Sweep, settings: Settings) -> Plan:
    earlier = archive.sweep_plan(name)
    worked = earlier.origin.sweep if earlier.origin and earlier.origin.kind == "regrade" else name
    plan = derived_plan(earlier, Origin(kind="regrade", sweep=worked), asked)
    plan = plan.model_copy(update={"conditions": _conditions(plan.conditions, asked)})
    check_models(called_models(plan), settings, dollar_limit=bool(asked.budget))

    store = archive.store
    fetched = in_parallel(store, lambda t: fetch_task(store, t.digest, settings.packs), plan.tasks)
    old = {planned: task for planned, (task, _) in zip(plan.tasks, fetched, strict=True)}
    found = choose_tasks(asked.tasks, Selection(), Path(), settings.cache) if asked.tasks else []
    fixed = _match(plan, found)
    new = old | {planned: chosen.task for planned, chosen in fixed.items()}
    tasks = list(new.values())
    refusals.refuse(
        (problem for each in fixed for problem in _changed_work(old[each], new[each])),
        _missing_states(archive, plan, worked, new),
        refusals.withheld_variables(
            tasks,
            plan.conditions.passed_variables,
            solution=False,
            judged=bool(plan.conditions.judge),
        ),
    )
    packer = Packer(store, known_secrets(settings))
    planned = pack_tasks(list(fixed.values()), plan.conditions, packer)
    packer.upload()
    packed = dict(zip(fixed, planned, strict=True))
    return plan.model_copy(update={"tasks": tuple(packed.get(each, each) for each in plan.tasks)})


def _missing_state(task: Task, attempt: Attempt) -> str | None:
    """What a grader could have seen at the time that the archive does not hold."""
    if len(task.steps) > 1:
        return "only its last step's files are archived"
    if attempt.change and not attempt.change.complete:
        return "some of what it left is not archived"
    if task.steps[0].verifier.environment:
        return None  # A separate verifier never saw more than the artifacts.
    if task.environment.compose:
        return "the state of its side services is not archived"
    if attempt.change and attempt.change.processes_left:
        return "the agent left processes running"
    return None


def _conditions(conditions: Conditions, asked: Sweep) -> Conditions:
    changes: dict[str, object] = {
        "passed_variables": tuple(sorted({*conditions.passed_variables, *asked.pass_env}))
    }
    if asked.judge:
        changes["judge"] = plan_optional_model(asked.judge)
    if "judge_trace" in asked.model_fields_set:
        changes["judge_trace"] = asked.judge_trace
    return conditions.model_copy(update=changes)


def _match(plan: Plan, found: Sequence[ChosenTask]) -> dict[PlannedTask, ChosenTask]:
    """By name. Where the sweep has a name in several sets, the set's name must agree too."""
    namesakes: dict[str, list[PlannedTask]] = {}
    for planned in plan.tasks:
        namesakes.setdefault(planned.name, []).append(planned)
    fixed: dict[PlannedTask, ChosenTask] = {}
    for chosen in found:
        candidates = namesakes.get(chosen.task.name, [])
        if len(candidates) > 1:
            candidates = [each for each in candidates if each.taskset == chosen.taskset]
            if not candidates:
                raise BadInput(
                    f"Several of the sweep's task sets have {chosen.task.name!r}. "
                    "Give -p a folder that is named after the set."
                )
        fixed |= {each: chosen._replace(taskset=each.taskset) for each in candidates}
    if found and not fixed:
        names = listed([each.task.name for each in found])
        raise BadInput(f"-p holds none of the sweep's tasks, only {names}. Names must match.")
    return fixed


def _changed_work(old: Task, new: Task) -> Iterator[str]:
    def asked_of_the_agent(task: Task) -> object:
        return task.environment.workdir, [step.prompts for step in task.steps]

    if asked_of_the_agent(old) != asked_of_the_agent(new):
        yield (
            f"Cannot regrade {new.name}: its instruction or working directory has changed, so the "
            "archived work answers another task. Run it anew, or leave it out with -x."
        )


def _missing_states(
    archive: Archive, plan: Plan, worked: str, tasks: dict[PlannedTask, Task]
) -> Iterator[str]:
    results = archive.started(archive.plan(worked))

    def check(trial: Trial) -> str | None:
        return _missing_state(tasks[trial.task], archive.shown_attempt(results[trial.id]))

    trials = [trial for trial in plan.trials() if trial.id in results]
    if not trials:
        yield f"Sweep {worked!r} holds no work to grade yet. Run `sweepyard resume {worked}`."
    names: dict[str, dict[str, None]] = {}
    for trial, reason in zip(trials, in_parallel(archive.store, check, trials), strict=True):
        if reason:
            names.setdefault(reason, {})[trial.task.name] = None
    for reason, affected in names.items():
        yield (
            f"Cannot regrade {listed(list(affected))}: {reason}. "
            "Leave such tasks out with -x, or use `sweepyard replay`."
        )
