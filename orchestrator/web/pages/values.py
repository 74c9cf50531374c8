"""Each kind of figure, as every page shows it."""

from datetime import datetime

from sweepyard.orchestrator import wording
from sweepyard.orchestrator.spec.outcome import Outcome
from sweepyard.orchestrator.spec.plan import FULL_MARKS
from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.page import Value

RUNNING = "running"
"""Shown in place of an outcome, since the archive holds such a trial as it was before."""
_TONES = {"done": "good", "running": "busy", "unfinished": "warn", "paused": "warn"}


def link(text: str, address: Address) -> Value:
    return Value(text, text, address)


def sentence(text: str | None) -> Value | None:
    return Value(text, text, look="long") if text else None


def badge(text: str, tone: str = "") -> Value:
    return Value(text, text, look=f"badge {tone}")


def score(value: float | None, *, signed: bool = False) -> Value:
    return Value(value, wording.score(value, signed=signed), look="number")


def mean(value: float | None, stopped: str | None) -> Value:
    """That of an entry which is not whole always says so."""
    shown = score(value)
    return shown._replace(text=f"{shown.text} ({stopped})") if stopped else shown


def reach(ends: tuple[float, float] | None, *, moves: bool) -> Value:
    """What trials with no reward could make a figure. It stands out if that could move a rank."""
    return Value(ends, wording.interval(ends), look="badge warn" if ends and moves else "quiet")


def heat(value: float | None, address: Address | None = None, otherwise: str = "-") -> Value:
    if value is None:
        return Value(None, otherwise, address, look="heat none")
    level = round(10 * value) if 0 <= value <= 1 else 0  # Beyond, there is no telling what is good.
    return Value(value, f"{value:.2f}", address, f"heat h{level}")


def interval(mean: float | None, ends: tuple[float, float] | None) -> Value | None:
    if mean is None or ends is None:
        return None
    low, high = ends
    bar = (low, mean, high) if low >= 0 and high <= 1 else None
    return Value(ends, wording.interval(ends), bar=bar)


def progress(done: int, total: int) -> Value:
    share = min(done / total, 1) if total else 0
    data = {"done": done, "total": total}
    return Value(data, f"{done:,} of {total:,}", look="filled", bar=(0, share, share))


def share(value: float | None) -> Value:
    return Value(value, wording.share(value), look="number")


def dollars(amount: float | None) -> Value:
    return Value(amount, wording.dollars(amount), look="number")


def tokens(count: float | None) -> Value:
    return Value(count, wording.compact(count), look="number")


def duration(seconds: float | None) -> Value:
    return Value(seconds, "-" if seconds is None else wording.duration(seconds), look="number")


def size(count: int) -> Value:
    short = wording.compact(count)
    text = f"{count} B" if count < 1000 else f"{short[:-1]} {short[-1]}B"
    return Value(count, text, look="number")


def moment(time: datetime | None) -> Value | None:
    return Value(time.isoformat(), f"{time:%Y-%m-%d %H:%M %Z}", look="quiet") if time else None


def words(items: list[str] | tuple[str, ...]) -> Value:
    return Value(items, ", ".join(items) or "-", look="long")


def causes(counts: dict[str, int], tone: str = "warn") -> Value:
    return Value(counts, wording.causes(counts), look=f"badge {tone}" if counts else "quiet")


def outcome(name: str) -> Value:
    """How a trial ended, which says nothing of whether it passed."""
    if name == RUNNING:
        return badge(name, "busy")
    if name in (Outcome.COMPLETED, Outcome.PENDING, Outcome.CANCELLED, Outcome.SKIPPED):
        return badge(name)
    return badge(name, "bad" if Outcome(name).scored else "warn")


def result(reward: float | None) -> Value | None:
    if reward is None:
        return None
    if reward >= FULL_MARKS:
        return badge("passed", "good")
    return Value("failed", "partial", look="badge warn") if reward > 0 else badge("failed", "bad")


def status(name: str) -> Value:
    return badge(name, _TONES.get(name, ""))


def model(label: str | None, mock: bool) -> Value | None:
    if label is None:
        return None
    return Value(label, f"{label} (mock)" if mock and not label.startswith("mock/") else label)


def harness(label: str) -> Value:
    return link(label, addresses.HARNESSES.below(label))


def sweep(name: str) -> Value:
    return link(name, addresses.sweep(name))


def task(taskset: str, name: str) -> Value:
    return link(name, addresses.TASKS.below(taskset, name))


def annotation(value: float | str | None) -> Value:
    return Value(value, value if isinstance(value, str) else f"{value:g}", look="badge")
