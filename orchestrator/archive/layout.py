"""Where everything is in an archive."""

import re

RECORD = "attempt.json"
CALLS = "calls.zst"
HARNESS_LOG = "harness.log"
GRADER_LOG = "grader.log"
ARTIFACTS = "artifacts.tar.zst"
CONNECTIONS = "connections.jsonl"
PATCH = "changes.patch"

SWEEPS = "sweeps/"
QUEUE = "queue/"
"""An empty file for each sweep that a fleet has yet to finish."""


def sweep(name: str) -> str:
    return f"{SWEEPS}{name}/"


def plan(name: str) -> str:
    return f"{sweep(name)}plan.json"


def earlier_plans(name: str) -> str:
    return f"{sweep(name)}earlier-plans/"


def state(name: str) -> str:
    return f"{sweep(name)}state.json"


def decision(name: str) -> str:
    return f"{sweep(name)}decision.json"


def spent(name: str) -> str:
    return f"{sweep(name)}spent"


def index(name: str) -> str:
    return f"{sweep(name)}index/"


def frames(name: str) -> str:
    return f"{sweep(name)}frames/"


def annotations(name: str) -> str:
    return f"{sweep(name)}annotations/"


def annotation_cache(name: str) -> str:
    return f"{sweep(name)}annotations.json"


def image_pin(name: str, key: str) -> str:
    return f"{sweep(name)}images/{key}"


def trials(name: str) -> str:
    return f"{sweep(name)}trials/"


def trial(name: str, trial_id: str) -> str:
    return f"{trials(name)}{trial_id}/"


def result(name: str, trial_id: str) -> str:
    return f"{trial(name, trial_id)}result.json"


def attempt(name: str, trial_id: str, attempt_id: str) -> str:
    return f"{trial(name, trial_id)}attempts/{attempt_id}/"


def record(name: str, trial_id: str, attempt_id: str) -> str:
    return attempt(name, trial_id, attempt_id) + RECORD


def is_record(key: str) -> bool:
    return bool(re.fullmatch(record("[^/]+", "[^/]+", "[^/]+"), key))


def pack(digest: str) -> str:
    """A task or a harness's folder."""
    return f"packs/{digest}.tar.zst"


def bundle(key: str) -> str:
    return f"bundles/{key}.tar.zst"


def image(key: str) -> str:
    return f"images/{key}.tar.zst"
