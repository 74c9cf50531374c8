"""Launch a sweep and read its results from Python. Settings are the command's own.

>>> sweep = sweepyard.launch(harnesses="baseline", models="mock/solver", tasks="starter")
>>> sweep.wait().results()[0].reward
1.0
"""

from orchestrator.archive.store import ArchiveUnavailable
from orchestrator.errors import BadInput
from orchestrator.spec.outcome import Outcome
from orchestrator.spec.result import Result
from sweepyard.sweep import Sweep, launch, sweeps

__all__ = ["ArchiveUnavailable", "BadInput", "Outcome", "Result", "Sweep", "launch", "sweeps"]
