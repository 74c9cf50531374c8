"""`sweepyard show`."""

import sys
from dataclasses import asdict
from typing import Any

import click
import yaml

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.files import AttemptFiles
from sweepyard.orchestrator.archive.selection import find_trial
from sweepyard.orchestrator.archive.sweeps import Archive, as_decided
from sweepyard.orchestrator.cli.options.completion import sweep_argument
from sweepyard.orchestrator.cli.views.tables import json_option, print_json
from sweepyard.orchestrator.cli.views.transcript import Transcript, tokens
from sweepyard.orchestrator.dialects.messages import Message
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.spec.result import Attempt, Result
from sweepyard.orchestrator.transcripts.conversation import Thread, threads_of
from sweepyard.orchestrator.wording import dollars, duration


@click.command()
@sweep_argument
@click.argument("wanted", metavar="TRIAL")
@click.option(
    "-f", "--follow", is_flag=True, help="Print each call as it ends, until the trial does."
)
@click.option("--full", is_flag=True, help="Shorten nothing. The default when piped.")
@click.option(
    "--attempt", "number", type=click.IntRange(1), metavar="N", help="The Nth attempt, from 1."
)
@json_option
def show(
    sweep: str, wanted: str, follow: bool, full: bool, number: int | None, as_json: bool
) -> None:
    """Print a trial's transcript, its grading and its changed files.

    TRIAL is an id from `sweepyard results`, or any part of one that picks a single trial.

    \b
    Example:
      sweepyard show demo fix-typo__baseline --follow
    """
    settings = load_settings()
    archive = Archive.at(settings.archive)
    trial = find_trial(archive.plan(sweep), wanted)
    transcript = Transcript(full=full or not sys.stdout.isatty(), err=as_json)
    if follow:
        from sweepyard.orchestrator.cli.follow_trial import follow_trial  # Brings in the scheduler.

        follow_trial(settings, archive, sweep, trial, transcript)
    result, attempts = archive.result(sweep, trial), archive.attempts(sweep, trial.id)
    result = as_decided(result, archive.decision(sweep))
    if number:
        if number > len(attempts):
            raise BadInput(f"Trial {trial.id} has no attempt {number}: it has had {len(attempts)}.")
        result = Result.of(sweep, trial, attempts[:number])
    attempt = next((each for each in attempts if each.id == result.attempt), None)
    files = AttemptFiles.of(archive.store, result)
    threads, listing = threads_of(files.calls()), files.listing()
    details = {
        "checks": attempt and attempt.checks,
        "harness_log": files.log(layout.HARNESS_LOG),
        "grader_log": files.log(layout.GRADER_LOG),
        "artifacts": [artifact._asdict() for artifact in listing.work],
        "verifier_files": [each._asdict() for each in listing.verifier],
        "patch": files.patch(),
        "annotations": Annotations(archive.store, sweep).of(result),
        "deleted": attempt.change.deleted if attempt and attempt.change else (),
    }
    if as_json:
        print_json({**dict(result), "threads": [_thread_json(each) for each in threads], **details})
        return
    transcript.threads(result.attempt, threads)
    once = listing.work_once(attempt.change if attempt else None)
    _print_details(transcript, details | {"artifacts": [file._asdict() for file in once]})
    transcript.heading(result.trial)
    transcript.block(_summary(result, attempts))


def _print_details(transcript: Transcript, details: dict[str, Any]) -> None:
    transcript.section("Harness log", details["harness_log"])
    transcript.section("Grader log", details["grader_log"])
    if checks := details["checks"]:
        transcript.section("Checks", yaml.safe_dump(checks, allow_unicode=True, sort_keys=False))
    transcript.section("Written by the tests", "\n".join(map(_file, details["verifier_files"])))
    changes = list(map(_file, details["artifacts"]))
    changes += (f"{path} (deleted)" for path in details["deleted"])
    transcript.section("Files", "\n".join(changes))
    transcript.section("Patch", details["patch"])
    notes = (_annotation(*each) for each in details["annotations"].items())
    transcript.section("Annotations", "\n".join(notes))


def _annotation(key: str, it: Annotation) -> str:
    if not it.labelled_by:
        return f"{key}: {it.value}"
    source = f"{it.speaker}, call {it.call}" if it.call else it.speaker
    return (
        f"{key}: {it.value} (model-labelled by {it.labelled_by}) {it.reason}\n"
        f"  Quoting {source}: {it.quote!r}"
    )


def _file(file: dict[str, Any]) -> str:
    return f"{file['path']} ({file['size']:,} bytes)"


def _summary(result: Result, attempts: list[Attempt]) -> str:
    usage, mock = result.usage, " (a mock)" if result.mock else ""
    figures = (f"{key} {value:g}" for key, value in result.rewards.items() if key != "reward")
    reward = "none" if result.reward is None else f"{result.reward:g}"
    facts = {
        "task": f"{result.task}, of {result.taskset}",
        "harness": result.harness,
        "model": result.model and result.model + mock,
        "outcome": result.outcome,
        "error": result.error,
        "evidence": f"\n{'':9}".join(result.evidence),
        "reward": ", ".join((reward, *figures)),
        "flags": ", ".join(result.flags),
        "calls": usage.calls and f"{usage.calls}: {tokens(usage)}, {dollars(usage.cost_usd)}",
        "reused": result.reused_from and f"from {result.reused_from}, which paid for it",
        "effort": result.effort,
        "dropped": ", ".join(result.dropped),
        "time": result.attempts and duration(result.seconds.running),
        "attempts": attempts[1:]
        and ", ".join(f"{number} {each.outcome}" for number, each in enumerate(attempts, 1)),
    }
    return "\n".join(f"{name:9}{value}" for name, value in facts.items() if value)


def _thread_json(thread: Thread) -> dict[str, Any]:
    return {
        "number": thread.number,
        "kind": thread.kind,
        "started_by_call": thread.started_by and thread.started_by[0],
        "calls": [
            {
                "seq": exchange.call.seq,
                "round": exchange.call.round,
                "sent": [_message_json(message) for message in exchange.sent],
                "reply": exchange.reply and _message_json(exchange.reply),
                "error": exchange.failure,
                "usage": exchange.call.usage,
            }
            for exchange in thread.exchanges
        ],
    }


def _message_json(message: Message) -> dict[str, Any]:
    parts = [{"type": type(part).__name__, **asdict(part)} for part in message.parts]
    return {"role": message.role, "parts": parts}
