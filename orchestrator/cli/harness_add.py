"""Drafts a recipe by rules, and has a model repair it until it passes its check.

The model works in a trial of `baseline`, so it has any provider, and reads the repository in a
sandbox.
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import click
import tomli_w

from orchestrator.archive.files import AttemptFiles
from orchestrator.cli.following import run_to_end
from orchestrator.cli.harness_check import check_harness, explain
from orchestrator.cli.terminal import printable
from orchestrator.errors import BadInput
from orchestrator.formats import git
from orchestrator.formats.harnesses.catalog import RECIPE_FILE
from orchestrator.formats.harnesses.manifests import draft_recipe
from orchestrator.formats.harnesses.pinning import cloned
from orchestrator.formats.harnesses.repair import read_repair, write_repair_task
from orchestrator.formats.harnesses.resolve import git_source
from orchestrator.scheduler.client import Fleet, connect
from orchestrator.scheduler.planning.planner import check_access, make_plan, new_name
from orchestrator.scheduler.planning.request import Request
from orchestrator.settings import Settings, load_settings
from orchestrator.spec.plan import Plan
from orchestrator.spec.sweep import Sweep
from orchestrator.transcripts.conversation import threads_of
from orchestrator.units import dollars

TRIES = 3
_HEADING = "# Drafted by `sweepyard harness add`. Prove it with `sweepyard harness check`.\n"


def add_harness(use: str, output: Path | None, model: str | None) -> tuple[str, bool]:
    """The folder written, as `-a` takes it, and whether its recipe has passed the check."""
    if not use.startswith(git.PREFIX):
        raise BadInput(f"Give a repository, as git+{git.without_credentials(use)}.")
    source = git_source(use, Path())
    address = git.without_credentials(source.git or "")
    stem = PurePosixPath(source.subdir or address.rstrip("/").removesuffix(".git")).name
    name = re.sub(r"[^a-z0-9._-]+", "-", stem.lower()).strip("-._")[:100] or "harness"
    folder = output or Path(name)
    if (folder / RECIPE_FILE).exists():
        raise BadInput(f"{folder / RECIPE_FILE} exists. Remove it, or give another folder with -o.")
    where = {"git": address, "ref": source.commit} | (
        {"subdir": source.subdir} if source.subdir else {}
    )
    # A bare name could be one from the catalog.
    shown = str(folder) if folder.is_absolute() else f"./{folder}"

    def save(draft: dict[str, Any]) -> None:
        text = _HEADING + tomli_w.dumps(draft | {"source": where}, multiline_strings=True)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / RECIPE_FILE).write_text(text, "utf-8")
        except OSError as error:
            raise BadInput(f"Cannot write in {folder}: {error.strerror}. Use -o.") from error

    with cloned(source) as clone:
        draft = draft_recipe(clone, name)
        if model is None:
            save(draft)
            return shown, False
        settings = load_settings()
        with connect(settings, start=True) as fleet:
            return shown, _Repairer(clone, model, fleet, settings).repair(draft, save, shown)


class _Repairer:
    def __init__(self, clone: Path, model: str, fleet: Fleet, settings: Settings) -> None:
        self._clone, self._model, self._fleet, self._settings = clone, model, fleet, settings

    def repair(
        self, draft: dict[str, Any], save: Callable[[dict[str, Any]], None], use: str
    ) -> bool:
        self._plan(
            draft, "", dry=True
        )  # A wrong model or a missing key is refused before any build.
        save(draft)
        failure, complaint = self._failure(use), ""
        for number in range(1, TRIES + 1):
            if not failure:
                break
            _say(f"{failure}\nAsking {self._model} for a repair: try {number} of {TRIES}.")
            reply = self._ask(self._plan(draft, failure + complaint))
            try:
                draft, complaint = read_repair(reply, draft["name"]), ""
            except BadInput as error:
                complaint = f"\n\nYour last answer was not a recipe. {error}"
                _say(str(error))
                continue
            save(draft)
            failure = self._failure(use)
        _say(failure or "It passes every check.")
        return not failure

    def _failure(self, use: str) -> str:
        verdicts = check_harness(use, self._fleet, self._settings)
        return "\n\n".join([explain(each) for each in verdicts if not each.passed][:3])

    def _plan(self, draft: dict[str, Any], failure: str, *, dry: bool = False) -> Plan:
        with tempfile.TemporaryDirectory() as scratch:
            write_repair_task(Path(scratch, "repair"), self._clone, draft, failure)
            sweep = Sweep(
                name=f"repair-{new_name()}",
                harnesses=[{"use": "baseline"}],
                models=[{"use": self._model}],
                tasks=[{"use": scratch, "label": "repair"}],
                network="none",
                limits={"timeout": 600, "calls": 40},
            )
            store = None if dry else self._fleet.archive.store
            plan = make_plan(Request(sweep), self._settings, store)
        check_access(plan, self._settings)
        return plan

    def _ask(self, plan: Plan) -> str:
        [result] = run_to_end(self._fleet, plan)
        if result.reward is None:
            raise click.ClickException(printable(f"The model did not answer: {result.error}"))
        _say(f"Its cost: {dollars(result.spent_usd)}.")
        threads = threads_of(AttemptFiles.of(self._fleet.archive.store, result).calls())
        reply = threads[-1].exchanges[-1].reply if threads else None
        return reply.text if reply else ""


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
