"""Every release must open what each earlier one wrote. Never edit the files in releases/.

Each holds an archive less its bundles and images, and what `results release --json` printed, after:

    sweepyard run -a baseline -m mock/solver -p starter -i fix-typo --name release
    the same again, with -a oracle -m mock/idle added
"""

import json
import shutil
from pathlib import Path

import pytest

from sweepyard.orchestrator.archive import packs
from sweepyard.orchestrator.archive.sweeps import Archive

RELEASES = sorted((Path(__file__).parent / "releases").glob("*.tar.gz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def printed(request, home):
    shutil.unpack_archive(request.param, home, filter="data")
    return json.loads((home / "results.json").read_text())


def known_then(value, earlier):
    """Less the fields that have been added since."""
    if isinstance(earlier, dict):
        return {name: known_then(value[name], earlier[name]) for name in earlier}
    return value


def test_results_are_what_they_were_with_the_index_or_without(sweepyard, printed, home):
    for _ in ("with", "without"):
        results = sweepyard.json("results", "release")
        assert [known_then(*pair) for pair in zip(results, printed, strict=True)] == printed
        shutil.rmtree(home / "archive/sweeps/release/index", ignore_errors=True)
    assert [result["reward"] for result in printed] == [1, 0, 1]


def test_calls_and_artifacts_can_be_read(sweepyard, printed, tmp_path):
    sweepyard("pull", "release", "-o", tmp_path)
    for result in printed:
        folder = tmp_path / result["trial"]
        assert len((folder / "calls.jsonl").read_text().splitlines()) == result["usage"]["calls"]
        # Since 0.3 the task names its whole workspace as an artifact, changed or not.
        only_changes = result["provenance"]["sweepyard_version"] in ("0.1.0", "0.2.0")
        assert any((folder / "artifacts").iterdir()) == (result["reward"] == 1 or not only_changes)
    assert "-> bash" in sweepyard("show", "release", printed[0]["trial"]).stdout


def test_it_can_be_reported_on_and_its_task_unpacked(sweepyard, printed, home, tmp_path):
    leaderboard = sweepyard.json("report", "release")["leaderboard"]
    assert sorted(row["mean"] for row in leaderboard) == [0, 1, 1]
    archive = Archive.at(str(home / "archive"))
    task, folder = packs.fetch_task(
        archive.store, archive.plan("release").tasks[0].digest, tmp_path
    )
    assert task.name == "fix-typo"
    assert (folder / task.steps[0].solution.folder / "solve.sh").is_file()


def test_it_can_be_regraded_replayed_and_resumed(sweepyard, printed, home):
    def rewards(sweep):
        return [result["reward"] for result in sweepyard.json("results", sweep)]

    for command in ("regrade", "replay"):
        sweepyard(command, "release", "--name", command)
        assert rewards(command) == [1, 0, 1]

    folder = home / "archive/sweeps/release"
    for lost in (folder / "index", folder / "trials" / printed[0]["trial"]):
        shutil.rmtree(lost)
    assert rewards("release") == [None, 0, 1]
    sweepyard("resume", "release")
    assert rewards("release") == [1, 0, 1]
