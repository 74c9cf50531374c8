"""Proves each harness in the catalog, and rewrites the table in docs/harnesses.md from the run.

With names, it checks only those, and rewrites only their rows.
"""

import re
import sys
from pathlib import Path

import click

from benchmarks.timing import benchmark
from sweepyard.orchestrator.cli.checks.harness import Verdict, check_harness, explain
from sweepyard.orchestrator.formats.harnesses.catalog import catalog
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.harness import Recipe
from sweepyard.orchestrator.spec.outcome import Outcome

DOCS = Path(__file__).parent.parent / "docs" / "harnesses.md"
TABLE = re.compile(r"(?s)(?<=<!-- make catalog -->\n).*(?=\n<!-- end -->)")
ROW = re.compile(r"(?m)^\| `(.+?)`.*")
REWARDS = {"Solver": "root", "Idle": "idle"}
PROMISES = {
    "Other user": "other-user",
    "Task's tools": "task-tools",
    "300 KB prompt": "long-prompt",
    "Rounds": "rounds",
    "System prompt": "system-prompt",
    "Skills": "skills",
}
COLUMNS = ["Harness", "Version", "API", *REWARDS, *PROMISES, "MCP"]


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def row(recipe: Recipe, verdicts: list[Verdict]) -> list[str]:
    cells = [f"`{recipe.name}`", recipe.source.release or "ours", recipe.api]
    if not verdicts:
        return [*cells, "untried", *[""] * (len(REWARDS) + len(PROMISES))]
    found = {verdict.check: verdict for verdict in verdicts}
    rewards = (found[check].reward if check in found else None for check in REWARDS.values())
    transports = (
        each.check.removeprefix("mcp-") + ("" if each.passed else " FAILS")
        for each in verdicts
        if each.check.startswith("mcp-")
    )
    return [
        *cells,
        *("none" if reward is None else f"{reward:g}" for reward in rewards),
        *(word(found.get(check)) for check in PROMISES.values()),
        ", ".join(transports) or "-",
    ]


def word(verdict: Verdict | None) -> str:
    if verdict is None:
        return "-"
    if not verdict.passed:
        return "FAILS"
    return "refused" if verdict.outcome is Outcome.SETUP_ERROR else "yes"


@benchmark(__doc__)
@click.argument("names", nargs=-1)
@click.option("-n", "at_once", default=2, help="Trials at once.")
def main(names: tuple[str, ...], at_once: int) -> None:
    recipes = sorted(catalog(), key=lambda recipe: recipe.untried)
    if unknown := set(names) - {recipe.name for recipe in recipes}:
        raise click.UsageError(f"The catalog has no {', '.join(sorted(unknown))}.")
    rows, failures, settings = {}, [], load_settings()
    with connect(settings, start=True) as fleet:
        for recipe in recipes:
            if recipe.name in names or not (names or recipe.untried):
                verdicts = check_harness(recipe.name, fleet, settings, at_once)
                failures += [each for each in verdicts if not each.passed]
                rows[recipe.name] = line(row(recipe, verdicts))
            elif not names:
                rows[recipe.name] = line(row(recipe, []))
    header = [line(COLUMNS), line(["---"] * len(COLUMNS))]
    print("\n".join([*header, *rows.values()]), *map(explain, failures), sep="\n\n")
    text = DOCS.read_text("utf-8")
    rows = {found[1]: found[0] for found in ROW.finditer(TABLE.findall(text)[0])} | rows
    table = "\n".join([*header, *(rows[each.name] for each in recipes if each.name in rows)])
    DOCS.write_text(TABLE.sub(lambda _: table, text), "utf-8")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
