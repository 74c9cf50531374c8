"""Reads the flags as a sweep, by the rules of the sweep file."""

from typing import Any

import click

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.user_files import Invalid, validate
from sweepyard.orchestrator.spec.sweep import Sweep

_LIMITS = {
    "timeout": "timeout",
    "calls": "max_calls",
    "tokens": "max_tokens",
    "cost_usd": "max_cost",
}
"""The name of the flag for each key under `limits`."""


def sweep_of_flags(flags: dict[str, Any]) -> Sweep:
    values = {key: value for key, value in flags.items() if value not in (None, (), {})}
    registry = values.pop("registry", None)
    if datasets := values.pop("datasets", ()):
        if not registry:
            raise BadInput(
                "-d needs --registry, with a registry.json or its repository. For a set that only "
                "Harbor's hosted registry has, run `harbor download NAME` and give -p the folder."
            )
        named = ({"use": name, "registry": registry} for name in datasets)
        values["tasks"] = [*values.get("tasks", ()), *named]
    elif registry:
        raise BadInput("--registry needs -d NAME, the task set to take from it.")
    values["limits"] = {key: values.pop(name) for key, name in _LIMITS.items() if name in values}
    try:
        return validate(Sweep, values, "")
    except Invalid as error:
        lines = (f"{_flag(place)}{why}" for place, why in error.problems)
        raise BadInput("\n".join(lines)) from None


def _flag(place: tuple[str | int, ...]) -> str:
    options = click.get_current_context().command.params
    names = [_LIMITS.get(str(key)) for key in place[1:2]] if "limits" in place[:1] else place[:2]
    return next((f"{each.opts[0]}: " for each in options if each.name in names), "")
