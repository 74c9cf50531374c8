"""A real harness in an arm64 image. tests/engines/qemu.py runs this."""

import pytest

from tests.task_files import write_files
from tests.worker.trials import scoring

ANSWER_IS_ARM = '[ "$(cat answer)" = aarch64 ] && [ "$(cat /built-on)" = aarch64 ]'


@pytest.mark.timeout(3600)
def test_a_real_harness_scores_1_in_an_arm64_image(sweepyard, tmp_path):
    dockerfile = "FROM --platform=linux/arm64 sweepyard-base\nRUN uname -m > /built-on"
    task = {
        "task.toml": "[agent]\ntimeout_sec = 1200",
        "instruction.md": "Write the name of this machine's processor to the file `answer`.",
        "environment/Dockerfile": dockerfile,
        "solution/solve.sh": "#!/bin/bash\nuname -m > answer\n",
        "tests/test.sh": f"#!/bin/bash\n{scoring(ANSWER_IS_ARM)}\n",
    }
    write_files(tmp_path / "task", task)
    cell = ("-a", "mini-swe-agent", "-m", "mock/solver")
    sweepyard("run", "--name", "arm", *cell, "-p", tmp_path / "task")

    (result,) = sweepyard.json("results", "arm")
    assert (result["outcome"], result["reward"]) == ("completed", 1), result["error"]
    assert result["usage"]["calls"] > 0
    recorded = result["provenance"]
    assert (recorded["platform"], recorded["emulated"]) == ("linux/arm64", True)
