"""Runs each catalog harness against a strict stand-in for each provider, until it compacts.

NAMES picks harnesses, providers or pairs, as in `codex`, `bedrock` or `codex:bedrock`.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.timing import benchmark
from sweepyard.orchestrator.formats.harnesses.catalog import catalog
from tests.strict_providers import KINDS
from tests.strict_providers.pairs import Pair, run_pairs

HARNESS_AT_FAULT = {"continue-vllm"}
"""Its request after compacting has no user message, which Qwen's chat template refuses."""


def cell(pair: Pair | None) -> str:
    if pair is None or pair.cost_ratio is None:
        return "FAILS" if pair else ""
    marks = ("" if pair.translated else " native") + " overflowed" * bool(pair.provider.overflows)
    marks += " refused" * bool(pair.provider.refusals)
    return f"{pair.cost_ratio:.2f}{marks}{' FAILS' * bool(pair.problems)}"


@benchmark(__doc__)
@click.argument("names", nargs=-1)
@click.option("-n", "at_once", default=2, help="Trials at once.")
@click.option("--home", type=Path, help="Keeps the sweep there, for `sweepyard show`.")
def main(names: tuple[str, ...], at_once: int, home: Path | None) -> None:
    chosen = [
        (recipe.name, kind)
        for recipe in catalog()
        for kind in KINDS
        if not recipe.untried
        and (not names or {recipe.name, kind, f"{recipe.name}:{kind}"}.intersection(names))
    ]
    if not chosen:
        raise click.UsageError(f"Name a harness in the catalog, or one of {', '.join(KINDS)}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = {name: value for name, value in os.environ.items() if "SWEEPYARD_" not in name}
        env["SWEEPYARD_HOME"] = str(home or Path(scratch, "home"))
        pairs = asyncio.run(run_pairs(chosen, Path(scratch), env, at_once))
    found = {(pair.harness, pair.kind): pair for pair in pairs}
    rows = [["Input cost / ideal", *KINDS], ["---"] * (len(KINDS) + 1)]
    for harness in dict.fromkeys(pair.harness for pair in pairs):
        rows.append([harness, *(cell(found.get((harness, kind))) for kind in KINDS)])
    print("\n".join(f"| {' | '.join(cells)} |" for cells in rows))
    for pair in pairs:
        for problem in pair.problems:
            print(f"{pair.harness}:{pair.kind} ({pair.result.sweep}): {problem}")
    sys.exit(any(pair.problems and pair.name not in HARNESS_AT_FAULT for pair in pairs))


if __name__ == "__main__":
    main()
