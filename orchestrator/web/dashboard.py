"""Pages of an archive that may be changing, for HTTP and MCP alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.sources import TaskSet
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.web.addresses import Address, NotFound
from sweepyard.orchestrator.web.background import Background, Wait
from sweepyard.orchestrator.web.page import Page
from sweepyard.orchestrator.web.pages import search
from sweepyard.orchestrator.web.render import render
from sweepyard.orchestrator.web.render.links import Links
from sweepyard.orchestrator.web.routes import page_at
from sweepyard.orchestrator.web.site import Site
from sweepyard.orchestrator.web.snapshot import Snapshot, Watcher


class Dashboard:
    def __init__(self, settings: Settings, added: Sequence[TaskSet] = ()) -> None:
        archive = Archive.at(settings.archive)
        self.settings = settings
        self._watcher = Watcher(archive)
        self._site = Site(settings, archive, self._watcher.latest(), added)
        self.background = Background()
        self._prepared = Snapshot()
        self.background.add(self._prepare_search)

    def site(self, *, certain: bool = False) -> Site:
        snapshot = self._watcher.latest(certain=certain)
        if snapshot is not self._site.snapshot:
            self._site = replace(self._site, snapshot=snapshot)
            self.background.add(self._prepare_search)
        return self._site

    def read(self, here: Address, suffix: str) -> str:
        with self.background.paused():
            return self._read(here, suffix)

    def _prepare_search(self, wait: Wait) -> None:
        search.prepare(site := self._site, self._prepared, wait)
        self._prepared = site.snapshot

    def _read(self, here: Address, suffix: str) -> str:
        try:
            page = page_at(self.site(), here)
        except NotFound:  # It may have been made a moment ago.
            page = page_at(self.site(certain=True), here)
        if outage := self._watcher.outage:
            page = replace(page, warnings=[f"This may be out of date. {outage}", *page.warnings])
        return render(page, Links(here, suffix))

    def refusal(self, here: Address, title: str, reason: str) -> Page:
        """A mistake in a form's values leaves the form there, to be corrected."""
        with suppress(NotFound, BadInput, ArchiveUnavailable):
            if here.query and (bare := page_at(self.site(), Address(here.path))).form:
                return Page(title, [], reason, bare.trail, bare.tabs, form=bare.form)
        return Page(title, [], reason)
