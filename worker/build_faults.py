"""Whose doing a failed build or pull was, as far as its message tells."""

import re

from sweepyard.orchestrator.spec.outcome import Fault, Outcome

NO_EMULATOR = re.compile(r"(?i)exec format error")
_THE_MACHINES = re.compile(r"(?i)no space left on device|cannot join network")
_PASSING = re.compile(
    r"(?i)timed out|i/o timeout|handshake timeout|client\.timeout|deadline exceeded|unexpected eof"
    r"|temporary failure|server misbehaving|connection reset|connection refused|too ?many ?requests"
    r"|internal server error|bad gateway|service unavailable|gateway time-?out"
    r"|ECONNRESET|ETIMEDOUT|EAI_AGAIN"
)


def build_fault(message: str) -> Fault:
    if _THE_MACHINES.search(message):
        return Fault(Outcome.INFRA_ERROR, message)
    if NO_EMULATOR.search(message):
        message += (
            "\nA program for another processor needs an emulator. Docker Desktop has one, and on "
            "Linux it is the package qemu-user-static. Or build the task's own Dockerfile for "
            "this processor, with --force-build."
        )
    return Fault(Outcome.SETUP_ERROR, message, transient=bool(_PASSING.search(message)))
