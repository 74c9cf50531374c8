"""The manual's own code blocks, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from orchestrator.settings import load_settings

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert found
    return "".join(found)


@pytest.mark.timeout(900)
def test_the_tutorial_does_what_it_says(sweepyard, tmp_path):
    env = os.environ | {"PATH": f"{sweepyard.path.parent}{os.pathsep}{os.environ['PATH']}"}
    script = ["bash", "-euc", blocks("tutorial.md", "sh")]
    done = subprocess.run(script, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "< Edgser" in done.stdout
    rewards = {
        name: [each["reward"] for each in sweepyard.json("results", name)]
        for name in ("first", "mine", "wrong", "fixed")
    }
    assert rewards == {"first": [1, 0, 1, 0], "mine": [1, 1], "wrong": [0, 0], "fixed": [1, 1]}


def test_the_python_example_launches_a_sweep_and_reads_it(tmp_path):
    script = [sys.executable, "-c", blocks("python.md", "python")]
    printed = subprocess.check_output(script, cwd=tmp_path, text=True)
    assert re.search(r"mock/solver\W+fix-typo\W+1.0", printed)
    assert re.search(r"mock/solver \[.*'assistant', 'tool'", printed)


def test_the_sweep_file_fits_the_schema_and_plans(sweepyard, tmp_path):
    text, schema = blocks("sweeps.md", "yaml"), sweepyard.json("schema", "sweep")
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"repeat": 3}, schema)
    (tmp_path / "sweep.yaml").write_text(text)
    sweepyard("tasks", "new", tmp_path / "my-tasks/one")
    assert sweepyard.json("run", tmp_path / "sweep.yaml", "--dry-run")["trials"] == 5 * 3 * 3


def test_the_config_file_loads(home):
    (home / "config.toml").write_text(blocks("settings.md", "toml"))
    assert load_settings().prices["lab/big"].output == 1.5
