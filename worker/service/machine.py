"""The machine under a worker: the name that it gives the worker, and `sweepyard doctor`'s check."""

import json
import secrets
import socket

from sweepyard.orchestrator.settings import load_settings
from sweepyard.worker.backends import describe_backend


def worker_name(prefix: str | None) -> str:
    """New for every process, as it is also the label by which its containers are known."""
    return f"{prefix or socket.gethostname().partition('.')[0]}-{secrets.token_hex(3)}"


def check_backend() -> None:
    description, seconds_ahead = describe_backend(load_settings())
    print(json.dumps({"description": description, "seconds_ahead": seconds_ahead}))
