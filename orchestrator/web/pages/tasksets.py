"""The indexes of task sets, of a set's tasks and of a category's."""

from collections import Counter

import polars as pl

from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address, named
from sweepyard.orchestrator.web.page import Field, Form, Link, Page, Record, Section, Table
from sweepyard.orchestrator.web.pages import navigation, values
from sweepyard.orchestrator.web.pages.trial_lists import NO_REWARD
from sweepyard.orchestrator.web.site import KnownTask, Site
from sweepyard.orchestrator.wording import counted, naturally

_ROWS = 200


def index(site: Site) -> Page:
    trials = dict(site.snapshot.trials.group_by("taskset").len().iter_rows())
    rows: list[Record] = [
        {
            "taskset": values.link(name, addresses.TASKS.below(name)),
            "tasks": len(tasks),
            "trials": trials.get(name, 0),
            "categories": values.words(list(_categories(tasks))),
        }
        for name, tasks in site.tasksets.items()
    ]
    table = Table(rows, "No task yet. Run a sweep, or add tasks with -p.")
    return Page("Tasks", [Section("tasksets", table, "")], counted(len(rows), "task set"))


def tasks_in(site: Site, here: Address, taskset_slug: str, category_slug: str = "") -> Page:
    taskset = named("task set", taskset_slug, site.tasksets)
    tasks, categories = list(site.tasksets[taskset].values()), _categories(site.tasksets[taskset])
    if category_slug:
        title = named("category", category_slug, categories)
        tasks = [task for task in tasks if task.category == title]
        trail, sections = [navigation.TASKS, Link(taskset, addresses.TASKS.below(taskset))], []
        neighbours = navigation.beside(
            title, list(categories), Address("categories").below(taskset)
        )
    else:
        rows: list[Record] = [
            {"category": values.link(name, addresses.category(taskset, name)), "tasks": count}
            for name, count in categories.items()
        ]
        title, trail = taskset, [navigation.TASKS]
        sections = [Section("categories", Table(rows))] if rows else []
        neighbours = navigation.beside(taskset, list(site.tasksets), addresses.TASKS)

    tasks = [task for task in tasks if here.get("task").strip().lower() in task.name.lower()]
    shown, pages = navigation.paged(here, len(tasks), _ROWS)
    table = _table(here, tasks, site.snapshot.trials.filter(taskset=taskset), shown)
    return Page(
        title,
        [Section("tasks", table), *sections],
        summary=counted(len(tasks), "task"),
        trail=trail,
        form=Form([Field("task", hint="Part of its name")]),
        previous=pages["previous"] or neighbours["previous"],
        next=pages["next"] or neighbours["next"],
    )


def _categories(tasks: dict[str, KnownTask]) -> dict[str, int]:
    return dict(sorted(Counter(task.category for task in tasks.values() if task.category).items()))


def _table(here: Address, tasks: list[KnownTask], trials: pl.DataFrame, shown: slice) -> Table:
    counts = trials.group_by("task").agg(
        sweeps=pl.col("sweep").n_unique(), trials=pl.len(), no_reward=NO_REWARD.sum()
    )
    by_task = {row.pop("task"): row for row in counts.to_dicts()}
    never_run = dict.fromkeys(counts.columns[1:], 0)
    rows = [
        {"task": it.name, "category": it.category, "difficulty": it.difficulty}
        | by_task.get(it.name, never_run)
        for it in tasks
    ]
    if rows and (sort := navigation.sort_of(here, rows[0])):
        rows.sort(key=lambda row: naturally(str(row[sort[0]])), reverse=sort[1])
    linked = [
        row | {"task": values.task(tasks[0].taskset, str(row["task"]))} for row in rows[shown]
    ]
    return Table(linked, "No task matches.", paged=True)
