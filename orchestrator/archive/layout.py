"""Where everything is in an archive."""

RECORD = "attempt.json"
CALLS = "calls.zst"
HARNESS_LOG = "harness.log"
GRADER_LOG = "grader.log"
ARTIFACTS = "artifacts.tar.zst"
CONNECTIONS = "connections.jsonl"

SWEEPS = "sweeps/"


def sweep(name: str) -> str:
    return f"{SWEEPS}{name}/"


def plan(name: str) -> str:
    return f"{sweep(name)}plan.json"


def trial(name: str, trial_id: str) -> str:
    return f"{sweep(name)}trials/{trial_id}/"


def result(name: str, trial_id: str) -> str:
    return f"{trial(name, trial_id)}result.json"


def attempt(name: str, trial_id: str, attempt_id: str) -> str:
    return f"{trial(name, trial_id)}attempts/{attempt_id}/"


def pack(digest: str) -> str:
    """A task or a harness's folder."""
    return f"packs/{digest}.tar.zst"


def bundle(key: str) -> str:
    return f"bundles/{key}.tar.zst"


def image(key: str) -> str:
    return f"images/{key}.tar.zst"
