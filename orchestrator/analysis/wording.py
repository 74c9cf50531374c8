"""Figures as the terminal and the dashboard both show them."""

from collections.abc import Mapping


def score(value: float | None, *, signed: bool = False) -> str:
    return "-" if value is None else f"{value:{'+z' if signed else 'z'}.3f}"


def interval(ends: tuple[float, float] | None, *, signed: bool = False) -> str:
    return " to ".join(score(end, signed=signed) for end in ends) if ends else "-"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def points(difference: float) -> str:
    """A point is a hundredth of a full reward."""
    number = f"{difference * 100:.1f}".removesuffix(".0")
    return f"{number} point{'' if number == '1' else 's'}"


def compact(count: float | None) -> str:
    if count is None:
        return "-"
    if count < 1000:
        return f"{count:.0f}"
    return f"{count / 1e3:.1f}k" if count < 1e6 else f"{count / 1e6:.1f}M"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def tally(**counts: int) -> str:
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def causes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items()) or "0"
