"""A report on a terminal."""

from collections import Counter
from collections.abc import Iterator

import click

from sweepyard.orchestrator import wording
from sweepyard.orchestrator.analysis.annotated import Annotated
from sweepyard.orchestrator.analysis.comparisons import Comparison
from sweepyard.orchestrator.analysis.leaderboard import FACETS, Standing, usual_k
from sweepyard.orchestrator.analysis.report import Report
from sweepyard.orchestrator.cli.views.drops import print_drops
from sweepyard.orchestrator.cli.views.tables import print_table
from sweepyard.orchestrator.terminal import printable
from sweepyard.orchestrator.transcripts.failures import Failures
from sweepyard.orchestrator.wording import dollars, duration

_NAMES_SHOWN = 8


def print_report(answer: Report, all_pairs: bool) -> None:
    for line in answer.headlines():
        _heading(line)
    print_warnings(answer.warnings)
    for taskset in dict.fromkeys(row.taskset for row in answer.leaderboard):
        rows = [row for row in answer.leaderboard if row.taskset == taskset]
        _heading(f"\n{taskset}: mean {answer.metric}")
        _print_leaderboard(rows)
        _print_comparisons(
            answer.pairs(taskset) if all_pairs else answer.pairs_with_leader(taskset)
        )
        _print_model_use(rows)
        _print_breakdowns(answer, rows)
        click.echo(printable("".join(f"\n{line}" for line in _findings(answer, rows))))
    if answer.decision:
        print_drops(answer.decision.dropped)
    for suspects in answer.suspect_tasks:
        for what, tasks in suspects.by_reason().items():
            click.echo(printable(f"\n{what}, in {suspects.taskset}: {', '.join(tasks)}"))
    for each in answer.annotations:
        _print_annotation(each)


def _print_annotation(annotated: Annotated) -> None:
    _heading(f"\nAnnotation {annotated.key}: {annotated.source}")
    rows = (
        (
            it.label,
            it.trials,
            wording.causes(+Counter(it.counts)) if it.counts else f"mean {wording.score(it.mean)}",
        )
        for it in annotated.entries
    )
    print_table(("Entry", ">Trials", "Values"), rows)


def print_failures(failures: Failures) -> None:
    _heading(
        f"\nWhy trials of {failures.sweep} failed: read {failures.read:,} of {failures.failed:,}"
    )
    rows = [
        (it.label, it.cause, len(it.trials), wording.share(it.share), it.trials[0])
        for it in failures.groups
    ]
    if rows:
        print_table(("Entry", "Cause", ">Trials", ">Of its trials", "Example"), rows)
        click.echo(printable("".join(f"\n{line}" for line in failures.contrasts)))


def _print_leaderboard(rows: list[Standing]) -> None:
    table = [dict(_columns(row, rows)) for row in rows]
    print_table(list(table[0]), (list(row.values()) for row in table))


def _print_model_use(rows: list[Standing]) -> None:
    table = [
        (
            row.marked_label,
            row.effort,
            wording.share(row.cache_hit_rate),
            wording.causes(row.dropped_settings) if row.dropped_settings else None,
            row.gateway_refusals,
        )
        for row in rows
        if not row.control
    ]
    if any(row.used_model_notably for row in rows):
        _heading("\nHow the models were run")
        headers = ("Entry", "Effort", ">Cache hits", "Dropped settings", ">Gateway refusals")
        print_table(headers, table)


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        click.secho(f"Warning: {printable(warning)}", fg="yellow")


def _columns(row: Standing, rows: list[Standing]) -> Iterator[tuple[str, object]]:
    k = usual_k(rows)
    yield "Entry", row.marked_label + (" (mock)" if row.mock else "")
    yield ">Mean", wording.score(row.mean)
    if any(each.mean_range for each in rows):
        yield "Could be", wording.interval(row.mean_range)
    yield "95% interval", wording.interval(row.ci95)
    yield ">Tasks", row.tasks
    yield f">Pass@{k}", wording.share(row.pass_at_k.get(k))
    if k > 1:
        yield f">Pass^{k}", wording.share(row.pass_all_k.get(k))
        yield ">Disagree", wording.share(row.disagreement)
    yield ">Total cost", dollars(row.cost_usd)
    yield ">Tokens/trial", wording.compact(row.tokens_per_trial)
    yield ">Time/trial", None if row.seconds is None else duration(row.seconds)
    yield "Cut short", wording.causes(row.cut_short)
    if any(each.reused for each in rows):
        yield ">Reused", row.reused
    if any(each.skipped for each in rows):
        yield ">Skipped", row.skipped
    if any(each.flags for each in rows):
        yield "Flags", wording.causes(row.flags)
    yield "No reward", wording.causes(row.unscored_by_cause)


def _print_comparisons(pairs: list[Comparison]) -> None:
    rows = [
        (
            each.a.label,
            each.b.label,
            wording.score(each.difference, signed=True),
            wording.interval(each.ci95, signed=True),
            each.tasks,
            each.summary,
        )
        for each in pairs
    ]
    if rows:
        _heading("\nPaired comparisons, with verdicts corrected for their number")
        print_table(("A", "B", ">A-B", "95% interval", ">Tasks", "Verdict"), rows)


def _print_breakdowns(answer: Report, rows: list[Standing]) -> None:
    for facet in FACETS:
        means = answer.means_by(facet, rows[0].taskset)
        if means:
            _heading(f"\nBy {facet}")
            table = (
                [
                    row.marked_label,
                    *(wording.score(group[row.label].mean) for group in means.values()),
                ]
                for row in rows
            )
            print_table(["Entry", *(f">{' '.join(printable(g).split())}" for g in means)], table)


def _findings(answer: Report, rows: list[Standing]) -> Iterator[str]:
    taskset = rows[0].taskset
    if any(row.cost_per_trial_usd for row in rows) and len(rows) > 1:
        best = (f"{row.label} ({dollars(row.cost_per_trial_usd)})" for row in rows if row.frontier)
        yield f"Best for their cost a trial: {', '.join(best)}"
    for spread in (each for each in answer.spread if each.taskset == taskset):
        shares = (f"{source} {wording.share(share)}" for source, share in spread.shares.items())
        yield f"Spread of scores: {', '.join(shares)}"
    extremes = next(each for each in answer.extremes if each.taskset == taskset)
    solved = {"nobody": extremes.solved_by_nobody, "everybody": extremes.solved_by_everybody}
    for who, tasks in solved.items():
        if tasks:
            yield f"Solved by {who}: {wording.listed(tasks, _NAMES_SHOWN)}"


def _heading(text: str) -> None:
    click.secho(printable(text), bold=True)
