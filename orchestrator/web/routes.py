"""Which page is at which address."""

from sweepyard.orchestrator.web.addresses import Address, NotFound
from sweepyard.orchestrator.web.page import Page
from sweepyard.orchestrator.web.pages import (
    annotations,
    compare,
    failures,
    fleet,
    harnesses,
    home,
    leaderboard,
    raw_call,
    search,
    side_by_side,
    task,
    tasksets,
    trial,
    trial_lists,
)
from sweepyard.orchestrator.web.site import Site


def page_at(site: Site, here: Address) -> Page:  # noqa: C901 - a table, with one line of logic each
    match here.path.split("/"):
        case ["index"] | ["sweeps"]:
            return home.overview(site)
        case ["sweeps", sweep]:
            return leaderboard.of_sweep(site, here, site.sweep(sweep))
        case ["sweeps", sweep, "grid"]:
            return trial_lists.grid(site, here, site.sweep(sweep))
        case ["sweeps", sweep, "failures"]:
            return failures.by_cause(site, here, site.sweep(sweep))
        case ["sweeps", sweep, "annotations"]:
            return annotations.by_entry(site, here, site.sweep(sweep))
        case ["sweeps", sweep, "trials"]:
            return trial_lists.listing(site, here, site.sweep(sweep))
        case ["sweeps", sweep, "trials", trial_id]:
            return trial.overview(site, here, sweep, trial_id)
        case ["sweeps", sweep, "trials", trial_id, "calls", seq]:
            return raw_call.overview(site, here, sweep, trial_id, seq)
        case ["sweeps", sweep, "trials", trial_id, "files" | "verifier" as kind, path]:
            return trial.kept_file(site, here, sweep, trial_id, path, verifier=kind == "verifier")
        case ["side-by-side"]:
            return side_by_side.two_trials(site, here)
        case ["report"]:
            return leaderboard.of_several(site, here)
        case ["compare"]:
            return compare.regression(site, here)
        case ["tasks"]:
            return tasksets.index(site)
        case ["tasks", taskset]:
            return tasksets.tasks_in(site, here, taskset)
        case ["categories", taskset, category]:
            return tasksets.tasks_in(site, here, taskset, category)
        case ["tasks", taskset, name]:
            return task.overview(site, here, taskset, name)
        case ["tasks", taskset, name, "files", path]:
            return task.one_file(site, taskset, name, path)
        case ["harnesses"]:
            return harnesses.index(site)
        case ["harnesses", label]:
            return harnesses.overview(site, label)
        case ["search"]:
            return search.results(site, here)
        case ["fleet"]:
            return fleet.overview(site)
    raise NotFound(f"There is no page /{here.path}. /llms.txt lists the addresses.")
