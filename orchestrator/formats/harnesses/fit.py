"""Whether a harness can be given what a task hands out."""

from orchestrator.errors import BadInput
from orchestrator.spec.harness import Harness
from orchestrator.spec.task import Task


def check_fit(harness: Harness, task: Task) -> None:
    """Refuses a pair that would score 0 only because the agent never got the task's tools."""
    recipe, environment = harness.recipe, task.environment
    if recipe is None:
        return
    needs = [
        f"the MCP server {server.name!r} ({server.transport})"
        for server in environment.mcp_servers
        if server.transport not in recipe.mcp_entries
    ]
    if environment.skills_dir and not recipe.skills:
        needs.append("skills")
    if needs:
        raise BadInput(
            f"The task {task.name} needs {' and '.join(needs)}, which the recipe of "
            f"{harness.label} does not declare. Leave the task out with -x, or choose another "
            "harness: `sweepyard harness list` shows which take MCP servers and skills."
        )
