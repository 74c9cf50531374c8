"""Adds a note to the default rubric, which is always two folders above the task's own."""

import runpy
from pathlib import Path

_default = runpy.run_path(str(Path(__file__).parents[2] / "grading" / "default_rubric.py"))

USER_TEMPLATE = (
    "Measuring the pictures with a script is as good as looking at them.\n\n"
    + _default["USER_TEMPLATE"]
)
