import random
import subprocess

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.worker.environment import RunningEnvironment
from tests.task_files import git, write_files

BEFORE = {
    ".gitignore": "*.log\nbuild/\n[\n",
    "src/edited": "one\ntwo\n",
    "src/same-size": "abc\n",
    "src/rewritten": "as it was\n",
    "src/gone/deep": "bye\n",
    "tracked.log": "kept by git\n",
}
COMMIT = "git -c user.name=A -c user.email=a@example.com commit -qam"
REPOSITORY = f"""FROM sweepyard-base
COPY files/ .
RUN git init -q && git add -f . && {COMMIT} First && git gc -q
"""
WORK = """
echo three >> src/edited; echo xyz > src/same-size; echo as it was > src/rewritten; rm -r src/gone
echo more >> tracked.log; echo noise > run.log; mkdir build; echo x > build/out; echo hi > 'a new'
"""
AFTER = {
    **{name: text for name, text in BEFORE.items() if name != "src/gone/deep"},
    "src/edited": "one\ntwo\nthree\n",
    "src/same-size": "xyz\n",
    "a new": "hi\n",
    "tracked.log": "kept by git\nmore\n",
}


@pytest.mark.parametrize("source", ["image", "set-up"])
async def test_the_patch_makes_the_agents_work_of_the_untouched_folder(bench, tmp_path, source):
    if source == "image":
        files = {f"environment/files/{name}": text for name, text in BEFORE.items()}
        files["environment/Dockerfile"] = REPOSITORY
        work, after = f"{WORK}touch .git/objects/pack/*; {COMMIT} Work", AFTER
    else:
        files = {f"environment/{name}": text for name, text in BEFORE.items()}
        work, after = WORK, AFTER | {"tracked.log": BEFORE["tracked.log"]}
    ran = await bench.run(bench.task(solution=work, files=files))

    folder = write_files(tmp_path / "untouched", BEFORE)
    git(folder, "apply", ran.folder / layout.PATCH)
    held = (path for path in folder.rglob("*") if path.is_file())
    assert {str(path.relative_to(folder)): path.read_text() for path in held} == after

    archived = ran.artifacts()
    assert {"workdir/src/same-size", "workdir/run.log"} <= archived.keys()
    assert not [name for name in archived if "/pack/" in name or "rewritten" in name]


async def test_a_file_too_large_for_the_patch_is_named_in_it(bench):
    files = {"environment/large": "x" * (5 << 20)}
    ran = await bench.run(bench.task(solution="echo >> large; echo 42 > answer", files=files))
    assert ran.text(layout.PATCH).startswith("Left out, as too large: large\ndiff --git a/answer")


async def test_doing_nothing_leaves_no_patch(bench):
    assert not ((await bench.run(bench.task(), "nop")).folder / layout.PATCH).exists()


FOLDERS = ["a", "a/b", "a/b/c", "d", "d/b", "d/volume"]
TREE = {f"{folder}/{name}": f"{folder}\n" for folder in (".", *FOLDERS) for name in ("x", "y")}
EDITS = [
    "echo more >> {0}",
    "sed -i y/abd/ABD/ {0}",
    "touch {0}",
    "chmod +x {0}",
    "rm -r {0}",
    "rm -r {0}; echo a file > {0}",
    "rm -r {0}; mkdir {0}; echo in a folder > {0}/x",
    "rm -r {0}; ln -s /nowhere {0}",
    "mkdir -p {0}/new/deep; echo new > {0}/new/deep/z",
    "mv -T {0} moved; mv -T {1} {0}; mv -T moved {1}",
    "cp -aT {0} copy",
]


def tree_of(folder):
    paths = (each for each in folder.rglob("*") if each.is_symlink() or each.is_file())
    return {
        str(each.relative_to(folder)): each.readlink()
        if each.is_symlink()
        else (each.read_text(), each.stat().st_mode & 0o100)
        for each in paths
    }


def tree_after(work, folder):
    subprocess.run(["bash", "-c", work], cwd=write_files(folder, TREE), capture_output=True)
    return tree_of(folder)


def run_in_tree(bench, solution):
    files = {f"environment/files/{name}": text for name, text in TREE.items()}
    files["environment/Dockerfile"] = "FROM sweepyard-base\nCOPY files/ .\n"
    return bench.run(bench.task(solution=solution, files=files))


async def test_random_edits_are_all_found_in_folders_that_were_never_walked(bench, tmp_path):
    for seed in range(12):
        chance = random.Random(seed)
        edits = (
            chance.choice(EDITS).format(*chance.sample([*FOLDERS, *TREE], 2))
            for _ in range(1 + seed)
        )
        work = "\n".join((*edits, "echo 42 > answer"))
        ran = await run_in_tree(bench, work)

        patched = write_files(tmp_path / f"patched-{seed}", TREE)
        git(patched, "apply", ran.folder / layout.PATCH)
        assert tree_of(patched) == tree_after(work, tmp_path / f"edited-{seed}"), work
        assert ran.attempt.change.complete


async def test_a_volume_below_an_old_folder_is_searched(bench):
    dockerfile = "FROM sweepyard-base\nRUN mkdir -p a/b/data\nVOLUME /workspace/a/b/data"
    task = bench.task(solution="echo 1 > a/b/data/x", files={"environment/Dockerfile": dockerfile})
    assert (await bench.run(task)).artifacts() == {"workdir/a/b/data/x": b"1\n"}


async def test_the_image_is_asked_about_a_file_once_for_all_trials(bench, monkeypatch):
    work = "echo 42 > answer; echo more >> a/b/x; rm -r d/b"
    first = await run_in_tree(bench, work)
    monkeypatch.delattr(RunningEnvironment, "pristine")
    assert (await run_in_tree(bench, work)).text(layout.PATCH) == first.text(layout.PATCH)
