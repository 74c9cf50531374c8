"""Whose doing a failed build or pull was, as far as its message tells."""

import re

from orchestrator.spec.outcome import Fault, Outcome

_FULL_DISK = "no space left on device"
_PASSING = re.compile(
    r"(?i)timed out|i/o timeout|handshake timeout|client\.timeout|deadline exceeded|unexpected eof"
    r"|temporary failure|connection reset|connection refused|too ?many ?requests"
    r"|internal server error|bad gateway|service unavailable|gateway time-?out"
)


def image_fault(message: str) -> Fault:
    if _FULL_DISK in message.lower():
        return Fault(Outcome.INFRA_ERROR, message)
    return Fault(Outcome.SETUP_ERROR, message, transient=bool(_PASSING.search(message)))
