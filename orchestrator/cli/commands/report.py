"""`sweepyard report`."""

import click

from sweepyard.orchestrator.analysis.report import Question, report_on
from sweepyard.orchestrator.analysis.task_scores import By
from sweepyard.orchestrator.archive.frame import annotated_frame, rows_where
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.cli.options.completion import sweep_names
from sweepyard.orchestrator.cli.options.metric import metric_option
from sweepyard.orchestrator.cli.options.selection_flags import where_option
from sweepyard.orchestrator.cli.views.report import print_failures, print_report
from sweepyard.orchestrator.cli.views.tables import json_option, print_json
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.transcripts.failures import FailureReader


@click.command()
@click.argument("sweeps", metavar="SWEEP...", nargs=-1, required=True, shell_complete=sweep_names)
@click.option(
    "--by",
    type=click.Choice(By, case_sensitive=False),
    default=By.CELL,
    help="Rank each harness with each model (the default), or either alone.",
)
@metric_option
@click.option("--pool", is_flag=True, help="Rank all task sets together.")
@click.option("--merge", is_flag=True, help="Average over sweeps even if their conditions differ.")
@click.option("--all-pairs", is_flag=True, help="Print every comparison, not just the leader's.")
@click.option("--failures", is_flag=True, help="Read the failed trials, and group them by cause.")
@where_option
@json_option
def report(
    sweeps: tuple[str, ...],
    by: By,
    metric: str,
    pool: bool,
    merge: bool,
    all_pairs: bool,
    failures: bool,
    where: tuple[str, ...],
    as_json: bool,
) -> None:
    """Rank harnesses and models, with 95% intervals and paired comparisons.

    \b
    Examples:
      sweepyard report demo
      sweepyard report monday tuesday --by harness --metric outcome
    """
    archive = Archive.at(load_settings().archive)
    question = Question(by=by, metric=metric, pool=pool, merge=merge, where=where)
    answer = report_on(archive, sweeps, question)
    causes = []
    if failures:
        trials = rows_where(annotated_frame(archive, *map(archive.plan, answer.sweeps)), where)
        reader = FailureReader(archive.store)
        causes = [reader.failures(name, trials.filter(sweep=name)) for name in answer.sweeps]
    if as_json:
        print_json({**dict(answer), "failures": causes} if failures else answer)
        return
    print_report(answer, all_pairs)
    for each in causes:
        print_failures(each)
