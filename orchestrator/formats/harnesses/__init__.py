"""Harnesses, from what a user types to a pinned recipe."""

from orchestrator.formats.harnesses.fit import check_fit
from orchestrator.formats.harnesses.resolve import resolve_harness

__all__ = ["check_fit", "resolve_harness"]
