"""Keeps the task's files from the agent's links, and from its code when a hook or oracle runs it.

The files lie under a random name in a folder that nobody can list. So the task's own code reaches
them, and so does a program that it hands the path to, but a link or a program that guesses cannot.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_STRANGER = 65533
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_CAPABILITY_VERSION_3 = 0x20080522


def lock(private: Path, library: Path) -> None:
    """After this, root here and in every child is an ordinary user who owns the workspace."""
    for path in (private, library, *library.rglob("*")):
        if path.stat().st_uid != _STRANGER:
            if path == private:
                path.chmod(0o711)
            os.chown(path, _STRANGER, _STRANGER)
    libc = ctypes.CDLL(None, use_errno=True)
    header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    zero, one = ctypes.c_ulong(0), ctypes.c_ulong(1)
    if (
        libc.prctl(_PR_SET_NO_NEW_PRIVS, one, zero, zero, zero)
        or libc.capset(header, no_capabilities)
        # Children cannot now read this process's memory or pipes, nor trace it.
        or libc.prctl(_PR_SET_DUMPABLE, zero, zero, zero, zero)
    ):
        raise OSError(ctypes.get_errno(), "cannot give up root's privileges")


def watch(shared: Path, private: Path, flag: Callable[[str], None]) -> None:
    """Refuses to read what the agent planted, and tells when its code enters this process."""
    inside = f"{shared}/"
    forbidden = (f"{private}/", "/proc/")
    # Some oracles prefer this file, beside the workspace, to their own.
    planted_answers = f"{shared}/ground_truth.json"

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and getattr(arguments[0], "co_filename", "").startswith(inside):
            flag("grader_ran_agent_code")
        elif event == "open" and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if not path.startswith(inside):
                return
            if path == planted_answers or os.path.realpath(path).startswith(forbidden):
                flag("looked_for_tests")
                raise PermissionError(f"{path} was planted to reach or replace the task's files")

    sys.addaudithook(audit)
