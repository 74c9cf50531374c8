"""Conditions on a trial's annotations, such as `earned=no` or `fair!=no`."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from sweepyard.orchestrator.errors import BadInput, did_you_mean

TRUTHS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_CONDITION = re.compile(r"\s*([^\s!=]+)\s*(!?=)=?\s*(\S.*)", re.DOTALL)


class Where:
    """A trial must have one of the values that `=` gives for a key, and none that `!=` gives."""

    def __init__(self, conditions: Iterable[str]) -> None:
        self._values: dict[str, dict[str, set[float | str]]] = {}
        for condition in conditions:
            if not (found := _CONDITION.fullmatch(condition)):
                raise BadInput(
                    f"{condition[:80]!r} is no condition. Write KEY=VALUE or KEY!=VALUE."
                )
            key, sign, value = found.groups()
            self._values.setdefault(key.lower(), {"=": set(), "!=": set()})[sign].add(_plain(value))

    @property
    def annotations(self) -> list[str]:
        return list(self._values)

    def require_among(self, known: Collection[str]) -> None:
        for key in self._values.keys() - known:
            others = f"There are: {', '.join(sorted(known))}."
            hint = others if known else "`sweepyard scan` makes some."
            raise BadInput(f"No trial has an annotation {key!r}.{did_you_mean(key, known)} {hint}")

    def allows(self, key: str, value: float | str | None) -> bool:
        """None is for a trial that lacks the annotation."""
        plain, wanted = None if value is None else _plain(value), self._values[key]
        return (not wanted["="] or plain in wanted["="]) and plain not in wanted["!="]


def _plain(value: float | str) -> float | str:
    """`Yes`, `true` and 1 are one value."""
    text = str(value).strip().lower()
    with suppress(ValueError):
        return TRUTHS[text] if text in TRUTHS else float(text)
    return text
