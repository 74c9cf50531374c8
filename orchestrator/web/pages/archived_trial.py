"""One attempt at a trial, read from the archive as far as a site may show it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Self

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import AttemptFiles, Listing
from sweepyard.orchestrator.archive.store import in_parallel
from sweepyard.orchestrator.errors import did_you_mean
from sweepyard.orchestrator.spec.call import Call
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import Trial
from sweepyard.orchestrator.spec.result import Attempt
from sweepyard.orchestrator.transcripts.conversation import Thread, threads_of
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address, NotFound
from sweepyard.orchestrator.web.page import Link
from sweepyard.orchestrator.web.pages import navigation
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Sweep
from sweepyard.orchestrator.wording import entry_label

LOG_TAIL = 2**16
CALLS_ON_A_PAGE = 500
_MOST_MARKED = 20
_OF_GRADER = (Outcome.GRADER_ERROR, Outcome.BROKE_GRADER, Outcome.TAMPERED)

# An attempt never changes, and its calls are read one page after another.
_calls_of = lru_cache(maxsize=8)(AttemptFiles.calls)
_listing_of = lru_cache(maxsize=8)(AttemptFiles.listing)


@lru_cache(maxsize=8)
def _threads_of(files: AttemptFiles) -> list[Thread]:
    return threads_of(_calls_of(files))


def passage(trial: Address, call: int | None, words: str) -> Address:
    """The page of a trial that holds this call, opened at these words."""
    number = ((call or 1) - 1) // CALLS_ON_A_PAGE + 1
    marked = (("mark", " ".join(words.split()[:_MOST_MARKED])),)
    return trial.where(page=number if number > 1 else None)._replace(context=marked)


@dataclass(frozen=True)
class ArchivedTrial:
    site: Site
    sweep: Sweep
    trial: Trial
    row: dict[str, Any]
    """Of the sweep's frame."""
    chosen: str
    """The id of an attempt other than the one that the result shows."""

    @classmethod
    def find(cls, site: Site, sweep_slug: str, trial_id: str, attempt: str = "") -> Self:
        sweep = site.sweep(sweep_slug)
        number = sweep.trials["trial"].index_of(trial_id)
        if number is None:
            hint = did_you_mean(trial_id[:200], sweep.trials["trial"].head(500))
            raise NotFound(f"Sweep {sweep.name} has no trial {trial_id!r}.{hint}")
        row = sweep.trials.row(number, named=True)
        found = cls(site, sweep, sweep.plan.trial(number), row, attempt)
        if attempt and not found.attempt:
            raise NotFound(f"This trial has no attempt {attempt!r}.")
        return found

    @cached_property
    def attempts(self) -> list[Attempt]:
        return self.site.archive.attempts(self.sweep.name, self.trial.id)

    @property
    def attempt(self) -> Attempt | None:
        return next((each for each in self.attempts if each.id == self.files.attempt), None)

    @property
    def files(self) -> AttemptFiles:
        attempt = self.chosen or self.row["attempt"]
        return AttemptFiles(self.site.archive.store, self.sweep.name, self.trial.id, attempt)

    @property
    def withheld(self) -> bool:
        return self.trial.cell.runs_solution and not self.site.disclosure.solutions

    @property
    def shows_reasons(self) -> bool:
        """Whether the site may say why it ended as it did. The reason may quote the tests."""
        outcome = self.attempt.outcome if self.attempt else self.row["outcome"]
        return not self.withheld and (self.site.disclosure.graders or outcome not in _OF_GRADER)

    @cached_property
    def calls(self) -> list[Call]:
        calls = [] if self.withheld else _calls_of(self.files)
        return [call for call in calls if call.role == "agent" or self.site.disclosure.graders]

    @cached_property
    def listing(self) -> Listing:
        found = Listing([], []) if self.withheld else _listing_of(self.files)
        return found if self.site.disclosure.graders else found._replace(verifier=[])

    @cached_property
    def patch(self) -> str:
        return "" if self.withheld else self.files.patch()

    @cached_property
    def logs(self) -> dict[str, str]:
        """The end of each that is not empty."""
        of_grader = [layout.GRADER_LOG] if self.site.disclosure.graders else []
        names = [] if self.withheld else [layout.HARNESS_LOG, *of_grader, layout.CONNECTIONS]
        texts = in_parallel(self.files.store, partial(self.files.log, tail=LOG_TAIL), names)
        return {name: text for name, text in zip(names, texts, strict=True) if text}

    def read_all(self) -> None:
        """At once, since each takes a round trip to the store."""
        parts = ("attempts", "calls", "listing", "patch", "logs")
        in_parallel(self.files.store, partial(getattr, self), parts)

    @cached_property
    def threads(self) -> list[Thread]:
        threads = [] if self.withheld else _threads_of(self.files)
        return [each for each in threads if each.is_agents or self.site.disclosure.graders]

    @property
    def title(self) -> str:
        return f"{self.trial.task.name} #{self.trial.repeat}"

    @property
    def label(self) -> str:
        return entry_label(self.row["harness"], self.row["model"])

    @property
    def trail(self) -> list[Link]:
        top = addresses.sweep(self.sweep.name)
        return [navigation.SWEEPS, Link(self.sweep.name, top), Link("Trials", top.below("trials"))]

    def address(self, *below: object) -> Address:
        return (
            addresses.trial(self.sweep.name, self.trial.id).below(*below).where(attempt=self.chosen)
        )

    def call_address(self, seq: int) -> Address | None:
        return self.address("calls", seq) if self.site.disclosure.raw_calls else None
