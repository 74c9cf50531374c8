"""Plans that use an earlier sweep's archived work or recorded replies. Trial ids stay the same."""

from datetime import UTC, datetime

from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.planning.planner import new_name
from sweepyard.orchestrator.scheduler.planning.tasks import Picker
from sweepyard.orchestrator.spec.plan import Gate, Origin, Plan
from sweepyard.orchestrator.spec.sweep import Sweep


def replay_plan(archive: Archive, name: str, asked: Sweep) -> Plan:
    earlier = archive.plan(name)
    if earlier.origin and earlier.origin.kind == "regrade":
        raise BadInput(f"No agent ran in {name!r}, a regrade. Replay {earlier.origin.sweep!r}.")
    if not archive.started(earlier):
        raise BadInput(f"Sweep {name!r} has recorded nothing yet. Run `sweepyard resume {name}`.")
    return derived_plan(earlier, Origin(kind="replay", sweep=name), asked)


def derived_plan(earlier: Plan, origin: Origin, asked: Sweep) -> Plan:
    if earlier.origin and earlier.origin.kind == "scan":
        raise BadInput(f"No agent ran in {earlier.name!r}, a scan. Name {earlier.origin.sweep!r}.")
    if asked.name in (earlier.name, origin.sweep):
        raise BadInput(f"A {origin.kind} is a new sweep. Give --name a new name.")
    picker = Picker(asked)
    tasks = tuple(task for task in earlier.tasks if picker.wants(task.name))
    picker.require_some(tasks)
    return earlier.model_copy(
        update={
            "name": asked.name or new_name(),
            "created_at": datetime.now(UTC),
            "tasks": tasks,
            "budget_usd": asked.budget,
            "max_concurrent": asked.max_concurrent or earlier.max_concurrent,
            "origin": origin,
            "question": None,
            "gate": Gate(),
            "reuse": None,
        }
    )
