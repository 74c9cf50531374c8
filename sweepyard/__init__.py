"""Launch a sweep and read its results from Python. Settings are the command's own.

>>> sweep = sweepyard.launch(harnesses="baseline", models="mock/solver", tasks="starter")
>>> sweep.wait().results()[0].reward
1.0
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweepyard.api import (
        Annotation,
        ArchiveUnavailable,
        BadInput,
        Batch,
        Call,
        Check,
        Decision,
        Group,
        Outcome,
        Plan,
        Pulled,
        Regression,
        Report,
        Result,
        Rollout,
        RolloutPool,
        Sweep,
        SweepStatus,
        Thread,
        TokenSequence,
        compare,
        launch,
        rollout_pool,
        sweeps,
    )

__all__ = [
    "Annotation", "ArchiveUnavailable", "BadInput", "Batch", "Call", "Check", "Decision", "Group",
    "Outcome", "Plan", "Pulled", "Regression", "Report", "Result", "Rollout", "RolloutPool",
    "Sweep", "SweepStatus", "Thread", "TokenSequence", "compare", "launch", "rollout_pool",
    "sweeps",
]  # fmt: skip


def __getattr__(name: str) -> object:
    # The command line and the worker start through this package, and must not pay for the API.
    if name not in __all__:
        raise AttributeError(f"module 'sweepyard' has no attribute {name!r}")
    return getattr(import_module("sweepyard.api"), name)


def __dir__() -> list[str]:
    return __all__
