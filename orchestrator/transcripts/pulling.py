"""Downloading trials in parallel. A pull that is run again fetches only what it lacks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import orjson

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import LEFT_OUT
from sweepyard.orchestrator.archive.selection import TrialFilter
from sweepyard.orchestrator.archive.store import Unreadable
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.transcripts.exports import (
    FORMATS,
    RESULT,
    Export,
    Picked,
    json_file,
    remove,
)

_CUT = "incomplete.txt"
"""In a trial's folder that a cap cut short. Such a trial is fetched again."""


@dataclass
class Pulled:
    written: int = 0
    already_there: int = 0
    failed: int = 0
    warnings: list[str] = field(default_factory=list)


def pick(sweeps: list[str], selection: TrialFilter, export: Export) -> tuple[Picked, str | None]:
    """With a note on those left out for their flags. Pending trials have nothing to pull."""
    plans = [export.archive.plan(sweep) for sweep in sweeps]
    selection = selection.checked(export.archive, plans)
    picked, offered = [], []
    for plan in plans:
        export.check(plan)
        results = list(filter(export.wants, export.archive.results(plan, pending=False)))
        picked.append((plan, [result for result in results if selection.wants(vars(result))]))
        offered += results
    return picked, selection.dropped_for_flags(map(vars, offered))


def pull(export: Export, picked: Picked, advance: Callable[[int], None]) -> Pulled:
    pulled, whole = Pulled(), []
    threads = ThreadPoolExecutor(export.archive.store.parallelism)
    try:
        export.root.mkdir(parents=True, exist_ok=True)
        for plan, results in picked:
            whole.append((plan, done := list[Result]()))
            jobs = [threads.submit(_pull_trial, export, plan, result) for result in results]
            for result, job in zip(results, jobs, strict=True):
                try:
                    warnings = job.result()
                except Unreadable as error:
                    pulled.failed += 1
                    pulled.warnings.append(str(error))
                else:
                    done.append(result)
                    pulled.already_there += warnings is None
                    pulled.written += warnings is not None
                    pulled.warnings += (f"{result.trial}: {each}" for each in warnings or ())
                advance(1)
        pulled.warnings += export.finish(whole)
    except OSError as error:
        raise BadInput(
            f"Cannot write to {error.filename or export.root}: {error.strerror}."
        ) from error
    finally:
        threads.shutdown(cancel_futures=True)
    return pulled


def _pull_trial(export: Export, plan: Plan, result: Result) -> list[str] | None:
    """None if the trial was there already. Its result.json arrives last, and says that it is."""
    folder, content = export.folder(result), json_file(export.result(plan, result))
    there = (folder / RESULT).read_bytes() if (folder / RESULT).exists() else None
    if there == content and (folder / export.proof).exists() and not (folder / _CUT).exists():
        return None
    if there and _sweep_of(there) != _sweep_of(content):
        raise BadInput(f"{folder} holds a trial of another sweep. Pull into another folder.")
    draft = folder.with_name(f".{folder.name}")
    remove(draft)
    draft.mkdir(parents=True)
    try:
        warnings = export.write(plan, result, draft)
        folder.mkdir(exist_ok=True)
        stale = [RESULT, _CUT] if (draft / "artifacts").exists() else [RESULT]
        if there != content:  # An earlier attempt's, perhaps in another format.
            stale += [_CUT, LEFT_OUT, layout.PATCH, *(other.proof for other in FORMATS.values())]
        for name in stale:
            remove(folder / name)
        if warnings:
            (draft / _CUT).write_text("\n".join(warnings) + "\n")
        (draft / RESULT).write_bytes(content)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == RESULT):
            remove(folder / path.name)
            path.rename(folder / path.name)
    finally:
        remove(draft)
    if (folder / LEFT_OUT).exists():
        warnings.append(f"links and the like are left out. See {LEFT_OUT}.")
    return warnings


def _sweep_of(result: bytes) -> object:
    try:
        return orjson.loads(result).get("sweep")
    except (orjson.JSONDecodeError, AttributeError):
        return None
