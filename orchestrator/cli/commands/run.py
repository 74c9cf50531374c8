"""`sweepyard run`. Its imports wait until the embedded worker is on its way."""

from pathlib import Path
from typing import Any

import click

from sweepyard.orchestrator.cli.options.sweep_flags import start_flags, sweep_flags
from sweepyard.orchestrator.errors import BadInput

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("file", metavar="[SWEEP.yaml]", type=_FILE, required=False)
@click.option("-c", "--config", type=_FILE, help="The sweep file, as Harbor spells it.")
@sweep_flags()
@click.option("--dry-run", is_flag=True, help="Print the plan and its likely cost; start nothing.")
@start_flags
def run(
    file: Path | None, config: Path | None, dry_run: bool, detach: bool, as_json: bool, **flags: Any
) -> None:
    """Run harnesses x models x tasks. A flag replaces the sweep file's value.

    Exits 0 when every trial has a reward or --until has its answer, 1 when some have none, 2 for
    bad input or a model that is refused, and 130 after Ctrl-C, which cancels the sweep.

    \b
    Examples:
      sweepyard run -a baseline -m mock/solver -p starter
      sweepyard run -a codex -a claude-code -m openai/gpt-6.2-sol -p ./tasks -k 3 --budget 20
      sweepyard run sweep.yaml --dry-run
      sweepyard run sweep.yaml --until best
      sweepyard run sweep.yaml --against last-release --until verdict
    """
    from sweepyard.orchestrator.cli.options.sweep_request import sweep_of_flags
    from sweepyard.orchestrator.scheduler.client import connect
    from sweepyard.orchestrator.scheduler.planning.request import request_of
    from sweepyard.orchestrator.settings import load_settings

    if file and config:
        raise BadInput("Give one sweep file: either as an argument or with -c.")
    request, settings = request_of(file or config, sweep_of_flags(flags)), load_settings()
    with connect(settings, start=not dry_run) as fleet:
        from sweepyard.orchestrator.cli.follow_sweep import start_and_follow
        from sweepyard.orchestrator.cli.views.display import working
        from sweepyard.orchestrator.cli.views.plan_summary import print_plan, print_warnings
        from sweepyard.orchestrator.scheduler.planning.planner import (
            check_access,
            make_plan,
            plan_warnings,
        )
        from sweepyard.orchestrator.scheduler.planning.token_servers import try_token_servers

        store, noted = None if dry_run else fleet.archive.store, list[str]()
        with working("Reading and packing the tasks"):
            plan = make_plan(request, settings, store, noted.append)
        print_warnings([*noted, *plan_warnings(plan, settings, fleet.archive)])
        if dry_run:
            print_plan(plan, settings, fleet.archive, as_json=as_json)
            return
        check_access(plan, settings)
        try_token_servers(plan, settings)
        start_and_follow(fleet, plan, lambda: fleet.submit(plan), detach=detach, as_json=as_json)
