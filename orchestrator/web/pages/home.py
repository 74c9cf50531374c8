"""The archive's sweeps."""

from sweepyard.orchestrator.analysis.differences import mocks_in
from sweepyard.orchestrator.analysis.report import Question, Report
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.page import Facts, Page, Record, Section, Table, Text, Value
from sweepyard.orchestrator.web.pages import fleet, values
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import counted, entry_label, listed

_FIRST_SWEEP = "sweepyard run -a baseline -m mock/solver -m mock/idle -p starter"


def overview(site: Site) -> Page:
    sweeps, trials = site.snapshot.sweeps.values(), site.snapshot.trials
    tasks, harnesses = sum(map(len, site.tasksets.values())), trials["harness"].n_unique()
    totals: Record = {
        "trials": len(trials),
        "tasks": Value(tasks, f"{tasks:,}", addresses.TASKS),
        "harnesses": Value(harnesses, f"{harnesses:,}", addresses.HARNESSES),
        "models": trials["model"].drop_nulls().n_unique(),
        "known_spend_usd": values.dollars(float(trials["spent_usd"].sum())),
    }
    status = fleet.status_now(site, *sweeps)
    rows = [_row(sweep, fleet.state_of(sweep, status)) for sweep in sweeps]
    sections = [
        Section("totals", Facts(totals, prominent=True), title=""),
        Section("sweeps", Table(rows, "No sweep yet."), title=""),
    ]
    if not sweeps:
        sections.append(Section("start", Text(_FIRST_SWEEP, language="sh"), "Run one, with no key"))
    return Page(
        "Sweeps",
        sections,
        summary=f"{counted(len(sweeps), 'sweep')}, newest first.",
        warnings=site.snapshot.unreadable,
        changing=any(sweep.changing for sweep in sweeps),
    )


def _row(sweep: Sweep, state: str) -> Record:
    report = sweep.report(Question())
    tasksets = sorted({row.taskset for row in report.leaderboard})
    best = report.leader(*tasksets) if len(tasksets) == 1 else None
    models = sweep.trials["model"].drop_nulls().n_unique()
    return {
        "sweep": values.sweep(sweep.name),
        "status": values.status(state),
        "trials": values.progress(sweep.ended, len(sweep.trials) - sweep.skipped),
        "no_reward": sweep.unscored,
        "tasksets": values.words(tasksets),
        "highest": _highest(report),
        "mean": values.mean(best.mean, best.stopped) if best else values.score(None),
        "models": values.badge("mock", "warn") if mocks_in(sweep.trials) else models,
        "started": values.moment(sweep.plan.created_at),
    }


def _highest(report: Report) -> Value | None:
    if report.decision and (best := report.decision.best):
        return values.sentence(entry_label(best.harness, best.model))
    answer, *of_other_sets = report.answers
    if of_other_sets:
        return Value(None, "One for each task set", look="long quiet")
    if not (leader := report.leader(answer.taskset)):
        return None
    if not answer.best:
        return Value(None, "Not settled", look="long quiet")
    names = listed([each.label for each in answer.best], 1)
    return Value(leader.label, f"{names}, tied" if answer.best[1:] else names, look="long")
