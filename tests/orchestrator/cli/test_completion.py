import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("regr", "regrade"), ("run -a basel", "baseline"), ("run -m mock/s", "mock/solver")],
)
def test_bash_completes_commands_and_names(sweepyard, typed, offered):
    script = f"""
        eval "$(sweepyard completion bash)"
        COMP_WORDS=(sweepyard {typed}) COMP_CWORD={len(typed.split())}
        _sweepyard_completion sweepyard
        echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{sweepyard.path.parent}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == f"{offered}\n"
