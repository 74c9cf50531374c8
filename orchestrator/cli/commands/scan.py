"""`sweepyard scan`."""

from typing import Any

import click

from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.cli.follow_sweep import start_and_follow
from sweepyard.orchestrator.cli.options.completion import model_names, sweep_argument
from sweepyard.orchestrator.cli.options.selection_flags import selection_flags
from sweepyard.orchestrator.cli.options.sweep_flags import start_flags, sweep_flags
from sweepyard.orchestrator.cli.options.sweep_request import sweep_of_flags
from sweepyard.orchestrator.cli.views.display import working
from sweepyard.orchestrator.cli.views.scan import print_answers, print_scan_plan
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.scheduler.planning.planner import check_access
from sweepyard.orchestrator.scheduler.planning.scan import SCAN_KEYS, questions_of, scan_plan
from sweepyard.orchestrator.settings import load_settings


@click.command()
@sweep_argument
@click.option(
    "--with",
    "reader",
    required=True,
    metavar="MODEL",
    shell_complete=model_names,
    help="The model that reads, as provider/model.",
)
@click.option("--ask", metavar="QUESTION", help="Your own question, in place of the usual ones.")
@click.option("--as", "key", metavar="KEY", help="The annotation that holds its answers.")
@click.option(
    "--choice",
    "choices",
    multiple=True,
    metavar="ANSWER",
    help="An answer that it allows. Repeats.",
)
@selection_flags
@click.option("-l", "--limit", metavar="N", help="Only the first N transcripts.")
@sweep_flags("effort", "budget", "max_concurrent")
@click.option("--dry-run", is_flag=True, help="Say what would be read; start nothing.")
@start_flags
def scan(
    sweep: str,
    reader: str,
    ask: str | None,
    key: str | None,
    choices: tuple[str, ...],
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Have a model read a sweep's transcripts, and store its answers as annotations.

    It asks whether each pass was earned, what made each failure, and whether the task was fair.
    No reward changes. Run again, it reads only what it has not yet read.

    \b
    Examples:
      sweepyard scan nightly --with openai/gpt-6.2-sol --budget 5
      sweepyard scan nightly --with openai/gpt-6.2-sol --ask "Did it run the tests?" --as tested
      sweepyard results nightly --where earned=no
    """
    asked = sweep_of_flags({name: flags.pop(name) for name in SCAN_KEYS} | {"models": (reader,)})
    questions, settings = questions_of(ask, key, choices), load_settings()
    with connect(settings, start=not dry_run) as fleet:
        with working("Choosing the transcripts"):
            plan = scan_plan(fleet.archive, sweep, questions, TrialFilter(**flags), asked, settings)
        if dry_run:
            print_scan_plan(fleet.archive, plan, as_json=as_json)
        elif not plan.tasks:
            click.echo("This reader has answered for all of these transcripts already.", err=True)
            print_answers(fleet.archive, plan, as_json=as_json)
        else:
            check_access(plan, settings)
            start_and_follow(
                fleet, plan, lambda: fleet.submit(plan), detach=detach, as_json=as_json
            )
