"""A report as a page, for one sweep or several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from sweepyard.orchestrator import wording
from sweepyard.orchestrator.analysis.leaderboard import FACETS, Standing, usual_k
from sweepyard.orchestrator.analysis.report import POOLED, Question, Report, build_report
from sweepyard.orchestrator.analysis.task_scores import REWARD, By, metrics
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.addresses import Address, named, slug
from sweepyard.orchestrator.web.pages import fleet, navigation, values
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import entry_label

_RANKINGS = {"cell": "Harness + model", "harness": "Harness", "model": "Model"}
_TASKS_SHOWN = 12
_METRICS_OFFERED = 8


def of_sweep(site: Site, here: Address, sweep: Sweep) -> p.Page:
    page = _report_page(here, (sweep,))
    plan, trials = sweep.plan, sweep.trials
    harnesses, models = trials["harness"].n_unique(), trials["model"].drop_nulls().n_unique()
    status = fleet.status_now(site, sweep)

    def count(number: int, result: str) -> p.Value:
        listing = addresses.sweep(sweep.name).below("trials").where(result=result)
        return p.Value(number, f"{number:,}", listing if number else None)

    progress: dict[str, p.Cell] = {
        "status": values.status(fleet.state_of(sweep, status)),
        "trials_ended": values.progress(sweep.ended, len(trials))._replace(bar=None),
        "with_no_reward": count(sweep.unscored, "no reward"),
        "flagged": count(int((trials["flags"].list.len() > 0).sum()), "flagged"),
        "spent_usd": values.dollars(fleet.spent_on(sweep, status)),
    }
    if pending := len(trials) - sweep.ended - sweep.skipped:
        progress["pending"] = pending
    if reused := trials["reused_from"].count():
        progress["reused"] = count(reused, "reused")
    if decision := sweep.report(Question()).decision:
        progress["skipped"] = decision.trials_saved
        progress["saved_usd"] = values.dollars(decision.saved_usd)
    return replace(
        page,
        title=sweep.name,
        summary=wording.tally(
            harness=harnesses, model=models, task=len(plan.tasks), repeat=plan.repeats
        ),
        trail=[navigation.SWEEPS],
        tabs=navigation.sweep_tabs(here, sweep.name),
        warnings=[*_why_it_stopped(sweep), *page.warnings],
        sections=[
            p.Section("progress", p.Facts(progress, prominent=True), title=""),
            *fleet.running_in(site, sweep, status),
            *page.sections,
        ],
        changing=sweep.changing,
    )


def _why_it_stopped(sweep: Sweep) -> Iterator[str]:
    reason, budget = sweep.state.reason, sweep.plan.budget_usd
    if reason and budget and "budget" in reason:
        yield f"{reason} To allow more: `sweepyard resume {sweep.name} --budget {2 * budget:g}`"
    elif reason:
        yield reason


def of_several(site: Site, here: Address) -> p.Page:
    names = dict.fromkeys(here.get("sweeps").replace(",", " ").split())
    sweeps = tuple(site.sweep(slug(name)) for name in names)
    hint = ", ".join(list(site.snapshot.sweeps)[:2])
    return replace(
        _report_page(here, sweeps) if sweeps else p.Page("", []),
        title="Compare",
        summary="One leaderboard over several sweeps.",
        tabs=navigation.compare_tabs(here),
        form=p.Form([p.Field("sweeps", hint=hint)], "Rank"),
    )


def standing_figures(row: Standing, trials: Address) -> p.Record:
    its_trials = trials.where(harness=row.harness, model=row.model)
    return {
        "mean": values.mean(row.mean, row.stopped)._replace(link=its_trials),
        "could_be": values.reach(row.mean_range, moves=bool(row.possible_ranks)),
        "ci95": values.interval(row.mean, row.ci95),
        "tasks": row.tasks,
    }


def no_reward(row: Standing) -> p.Value:
    """A pending trial may still get one."""
    return values.causes({k: n for k, n in row.unscored_by_cause.items() if k != Outcome.PENDING})


def _report_page(here: Address, sweeps: tuple[Sweep, ...]) -> p.Page:
    if (by := here.get("by", By.CELL)) not in _RANKINGS:
        raise BadInput(f"`by` must be one of {', '.join(_RANKINGS)}.")
    tasksets = sorted({task.taskset for sweep in sweeps for task in sweep.plan.tasks})
    pool = bool(here.get("pool"))
    taskset = (
        POOLED if pool else named("task set", slug(here.get("taskset", tasksets[0])), tasksets)
    )
    metric, where = here.get("metric", REWARD), tuple(here.all("where"))
    question = Question(by=By(by), metric=metric, pool=pool, where=where)
    report = sweeps[0].report(question) if len(sweeps) == 1 else _report_over(sweeps, question)
    if not (rows := [row for row in report.leaderboard if row.taskset == taskset]):
        raise BadInput(f"No trial of {taskset} has {' and '.join(where)}.")
    agents = [row for row in rows if not row.control]

    keys = dict.fromkeys(key for sweep in sweeps for key in metrics(sweep.trials))
    choices = [
        *navigation.choice(here, "Rank by", "by", _RANKINGS),
        *navigation.choice(
            here, "Score", "metric", {key: key for key in list(keys)[:_METRICS_OFFERED]}
        ),
    ]
    if len(tasksets) > 1:
        pooling = {"": "Apart", "1": "Together"}
        choices += navigation.choice(here.where(taskset=None), "Task sets", "pool", pooling)
        choices += navigation.choice(here, "Set", "taskset", {n: n for n in tasksets if not pool})
    sections = [
        _leaderboard(report, rows),
        *_decision(report),
        *_heat_map(report, agents),
        *_frontier([row for row in agents if row.stopped != "dropped"]),
        *_comparisons(here, report, taskset),
        *_troubles(rows),
        *_model_use(agents),
        *_suspect_tasks(report, taskset),
        *_breakdowns(report, rows),
        *_spread(report, taskset),
        *([] if pool else _extremes(here, report, taskset)),
    ]
    return p.Page(
        "", sections, answer=report.headlines(), warnings=report.warnings, choices=choices
    )


@lru_cache(maxsize=4)
def _report_over(sweeps: tuple[Sweep, ...], question: Question) -> Report:
    trials = pl.concat((sweep.trials for sweep in sweeps), how="diagonal_relaxed")
    decisions = {sweep.name: sweep.decision for sweep in sweeps}
    return build_report(trials, [sweep.plan for sweep in sweeps], question, decisions)


def _trials_of(report: Report, row: Standing) -> Address | None:
    if not row.sweep and len(report.sweeps) > 1:
        return None
    trials = addresses.sweep(row.sweep or report.sweeps[0]).below("trials")
    several = any(each.taskset != row.taskset for each in report.leaderboard)
    return trials.where(harness=row.harness, model=row.model, taskset=several and row.taskset)


def _leaderboard(report: Report, rows: Sequence[Standing]) -> p.Section:
    k = usual_k(rows)

    def columns(row: Standing) -> Iterator[tuple[str, p.Cell]]:
        if report.by is not By.MODEL:
            yield "harness", values.harness(row.harness or "")
        if report.by is not By.HARNESS:
            yield "model", values.model(row.model, row.mock)
        if row.sweep:
            yield "sweep", values.sweep(row.sweep)
        yield "mean", values.mean(row.mean, row.stopped)._replace(link=_trials_of(report, row))
        if any(each.mean_range for each in rows):
            yield "could_be", values.reach(row.mean_range, moves=bool(row.possible_ranks))
        yield "ci95", values.interval(row.mean, row.ci95)
        yield "tasks", row.tasks
        yield f"pass@{k}", values.share(row.pass_at_k.get(k))
        if k > 1:
            yield f"pass^{k}", values.share(row.pass_all_k.get(k))
            yield "disagree", values.share(row.disagreement)
        yield "cost_usd", values.dollars(row.cost_per_trial_usd)
        yield "tokens", values.tokens(row.tokens_per_trial)
        yield "time", values.duration(row.seconds)
        yield "no_reward", no_reward(row)
        if any(Outcome.PENDING in each.unscored_by_cause for each in rows):
            yield "pending", row.unscored_by_cause.get(Outcome.PENDING, 0)

    note = f"Mean {report.metric} on {rows[0].taskset}. Cost, tokens and time are for one trial."
    if any(row.mean_range for row in rows):
        note += " Could be: the least and the most that trials with no reward could make the mean."
    if k > 1:
        note += f" Of {k} repeats, pass@{k} needs full marks in any, and pass^{k} in all."
    return p.Section("leaderboard", p.Table([dict(columns(row)) for row in rows]), note=note)


def _decision(report: Report) -> Iterator[p.Section]:
    if not (decision := report.decision) or decision.until != "best":
        return
    state = values.badge("best" if decision.settled else "still in", "good")
    rows: list[p.Record] = [
        {
            "entry": entry_label(it.harness, it.model),
            "state": state,
            "after_trials": None,
            "at": None,
        }
        for it in decision.still_in
    ]
    rows += (
        {
            "entry": entry_label(it.harness, it.model),
            "state": values.badge("dropped"),
            "after_trials": it.after_trials,
            "at": values.moment(it.at),
        }
        for it in reversed(decision.dropped)
    )
    note = f"An entry is dropped once it cannot beat the leader by more than {decision.margin:g}."
    yield p.Section("decision", p.Table(rows), "Who is still in", note)


def _model_use(rows: Sequence[Standing]) -> Iterator[p.Section]:
    table: list[p.Record] = [
        {
            "entry": row.marked_label,
            "effort": row.effort,
            "cache_hit_rate": values.share(row.cache_hit_rate),
            "dropped_settings": values.causes(row.dropped_settings, ""),
            "gateway_refusals": row.gateway_refusals,
        }
        for row in rows
    ]
    if any(row.used_model_notably for row in rows):
        note = "What reached the provider. Dropped settings and refusals are counted in trials."
        yield p.Section("model_use", p.Table(table), "How the models were run", note)


def _suspect_tasks(report: Report, taskset: str) -> Iterator[p.Section]:
    rows: list[p.Record] = [
        {"task": values.task(suspects.taskset, task), "reason": values.sentence(reason)}
        for suspects in report.suspect_tasks
        if taskset in (suspects.taskset, POOLED)
        for reason, tasks in suspects.by_reason().items()
        for task in tasks
    ]
    if rows:
        note = "A 0 on one of these may be the task's doing."
        yield p.Section("suspect_tasks", p.Table(rows), "Tasks that may be broken", note)


def _heat_map(report: Report, rows: Sequence[Standing]) -> Iterator[p.Section]:
    if report.by is not By.CELL or len(rows) < 2:
        return
    models = dict.fromkeys(str(row.model) for row in rows)
    table: dict[tuple[str | None, str | None], dict[str, p.Cell]] = {}
    for row in rows:
        name = row.model_copy(update={"model": None}).label
        cells = table.setdefault((row.harness, row.sweep), {"harness": name, **models})
        mean = None if row.stopped == "dropped" else row.mean
        cell = values.heat(mean, _trials_of(report, row), row.stopped or "-")
        cells[str(row.model)] = cell._replace(
            text=cell.text + " (stopped)" * (row.stopped == "stopped")
        )
    matrix = p.Table(list(table.values()), matrix=True)
    yield p.Section("heat_map", matrix, note="The mean of each pairing.", half=len(models) <= 5)


def _frontier(rows: Sequence[Standing]) -> Iterator[p.Section]:
    points = [
        p.Point(row.label, row.cost_per_trial_usd, row.mean, row.ci95, row.frontier)
        for row in rows
        if row.cost_per_trial_usd is not None and row.mean is not None and row.ci95
    ]
    if len(points) > 1 and any(point.cost_usd for point in points):
        note = "On the dashed line, nothing scores more for less."
        yield p.Section("frontier", p.Frontier(points), "Cost and score", note, half=True)


def _comparisons(here: Address, report: Report, taskset: str) -> Iterator[p.Section]:
    pairs = report.pairs(taskset)
    shown = pairs if here.get("pairs") else report.pairs_with_leader(taskset)
    rows: list[p.Record] = [
        {
            "a": each.a.label,
            "b": each.b.label,
            "difference": values.score(each.difference, signed=True),
            "ci95": p.Value(each.ci95, wording.interval(each.ci95, signed=True), look="quiet"),
            "tasks": each.tasks,
            "verdict": p.Value(
                each.summary, each.summary, look="long" + " quiet" * (not each.better)
            ),
        }
        for each in shown
    ]
    if rows:
        note = (
            "Paired on the tasks that both have. A verdict allows for how many pairs there are and "
            "an interval does not, so an interval can leave out zero with no clear difference."
        )
        more = p.Link("Every pair", here.where(pairs="all")) if len(shown) < len(pairs) else None
        if here.get("pairs"):
            more = p.Link("Only the leader's pairs", here.where(pairs=None))
        yield p.Section("comparisons", p.Table(rows), note=note, more=more)


def _troubles(rows: Sequence[Standing]) -> Iterator[p.Section]:
    table: list[p.Record] = [
        {
            "entry": row.label,
            "cut_short": values.causes(row.cut_short, "bad"),
            "flags": values.causes(row.flags, ""),
        }
        for row in rows
        if row.cut_short or row.flags
    ]
    if table:
        note = "A trial that was cut short is scored on what it left, and is in the mean."
        yield p.Section("troubles", p.Table(table), "Cut short or flagged", note)


def _breakdowns(report: Report, rows: Sequence[Standing]) -> Iterator[p.Section]:
    for facet in FACETS:
        if groups := report.means_by(facet, rows[0].taskset):
            table: list[p.Record] = [
                {"entry": row.marked_label}
                | {name: values.heat(means[row.label].mean) for name, means in groups.items()}
                for row in rows
            ]
            yield p.Section(f"by_{facet}", p.Table(table, matrix=True), half=len(groups) <= 4)


def _spread(report: Report, taskset: str) -> Iterator[p.Section]:
    for spread in (each for each in report.spread if each.taskset == taskset):
        shares = {
            source: p.Value(share, wording.share(share), look="filled", bar=(0, share, share))
            for source, share in spread.shares.items()
        }
        size = wording.tally(harness=spread.harnesses, model=spread.models, task=spread.tasks)
        note = f"Shares of the variation among {size}."
        yield p.Section("spread", p.Facts(shares), "What moves the score", note, half=True)


def _extremes(here: Address, report: Report, taskset: str) -> Iterator[p.Section]:
    found = next(each for each in report.extremes if each.taskset == taskset)
    solved = {"nobody": found.solved_by_nobody, "everybody": found.solved_by_everybody}
    rows: list[p.Record] = [
        {"task": values.task(taskset, name), "solved_by": who}
        for who, names in solved.items()
        for name in (names if here.get("extremes") else names[:_TASKS_SHOWN])
    ]
    if rows:
        note = ", ".join(f"{len(names):,} solved by {who}" for who, names in solved.items())
        title, more = "Tasks that tell no one apart", None
        if here.get("extremes"):
            more = p.Link("Fewer", here.where(extremes=None)._replace(fragment="extremes"))
        elif len(rows) < sum(map(len, solved.values())):
            more = p.Link("All of them", here.where(extremes="all")._replace(fragment="extremes"))
        yield p.Section("extremes", p.Table(rows), title, f"{note}.", half=True, more=more)
