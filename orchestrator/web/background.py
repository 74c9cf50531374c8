"""Work that makes later pages quick, done while no page is being made."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.errors import BadInput

_QUIET_SECONDS = 0.2

Wait = Callable[[], object]
"""A job calls this before each small step."""


class Background:
    def __init__(self) -> None:
        self._jobs = queue.SimpleQueue[Callable[[Wait], object]]()
        self._pages: set[object] = set()
        self._busy_until = 0.0

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, job: Callable[[Wait], object]) -> None:
        self._jobs.put(job)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pages.add(page := object())
        try:
            yield
        finally:
            self._busy_until = time.monotonic() + _QUIET_SECONDS
            self._pages.remove(page)

    def _run(self) -> None:
        with suppress(RuntimeError):  # A thread pool takes no work once the process is exiting.
            while True:
                with suppress(ArchiveUnavailable, BadInput):  # The page that needs it will say so.
                    self._jobs.get()(self._wait)

    def _wait(self) -> None:
        while self._pages or time.monotonic() < self._busy_until:
            time.sleep(_QUIET_SECONDS)
