"""What the agent changed: the files, and the patch."""

import re
from collections.abc import Iterator

from sweepyard.orchestrator.transcripts.causes import changes_are_known
from sweepyard.orchestrator.web import page as p
from sweepyard.orchestrator.web.pages import values
from sweepyard.orchestrator.web.pages.archived_trial import ArchivedTrial

_FILES_SHOWN = 200
_OPEN_DIFFS = 5
_HEADER = re.compile(r'diff --git "?a/(.*?)"? "?b/\1"?\n')


def changed_files(it: ArchivedTrial) -> Iterator[p.Section]:
    if it.withheld or not (attempt := it.attempt) or not attempt.change:
        return
    work, deleted = it.listing.work_once(attempt.change), attempt.change.deleted
    diffs = diffs_by_path(it.patch)
    rows: list[p.Record] = [
        {
            "file": values.link(path, it.address("files", path))._replace(look="long"),
            "change": "collected" if named else _change(diffs.get(path)),
            "size": values.size(size),
        }
        for path, size, named in work[:_FILES_SHOWN]
    ]
    rows += ({"file": path, "change": "deleted", "size": None} for path in deleted[:_FILES_SHOWN])
    note, empty = "", "The agent changed no file."
    if not changes_are_known(attempt):
        note, empty = "The archive does not have all that the agent changed.", "It has no file."
    elif len(rows) < len(work) + len(deleted):
        note = "These are the first. `sweepyard pull` gives them all."
    yield p.Section("changed_files", p.Table(rows, empty), note=note, half=True)
    shown, folded = list(diffs.items())[:_FILES_SHOWN], len(diffs) > _OPEN_DIFFS
    yield p.Section("patch", [p.Text(diff, path, "diff", folded) for path, diff in shown])


def diffs_by_path(patch: str) -> dict[str, str]:
    """Each file's part of it. The note on files that it leaves out has an empty path."""
    diffs: dict[str, str] = {}
    for part in filter(None, re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)):
        header = _HEADER.match(part[:10_000])
        path, text = (header[1], part[header.end() :]) if header else ("", part)
        diffs[path] = diffs.get(path, "") + text
    return diffs


def _change(diff: str | None) -> str:
    """The patch lacks files that git ignores, and older attempts have none."""
    if diff is None:
        return "written"
    return "added" if diff.startswith("new file") else "edited"
