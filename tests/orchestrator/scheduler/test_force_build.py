import pytest

from sweepyard.orchestrator.formats.sources import load_taskset
from sweepyard.orchestrator.scheduler.planning.force_build import built_from_source
from tests.task_files import write_files

NAMED = '[environment]\ndocker_image = "acme/task:1"\n'
DOCKERFILE = {"environment/Dockerfile": "FROM sweepyard-base\nRUN touch /built"}


def task_files(toml, files):
    test = "#!/bin/bash\nls /built && echo 1 > /logs/verifier/reward.txt"
    return {"task.toml": toml, "instruction.md": "Wait.", "tests/test.sh": test, **files}


def forced(folder, toml, files):
    write_files(folder, task_files(toml, files))
    ((task, _),) = load_taskset(str(folder), base=folder, cache=folder.parent).tasks
    return task, built_from_source(task, folder)


def test_a_task_with_an_image_and_a_dockerfile_is_built_for_its_verifier_too(tmp_path):
    toml = f'{NAMED}build_timeout_sec = 7\n[verifier]\nenvironment_mode = "separate"'
    written, built = forced(tmp_path / "task", toml, DOCKERFILE)
    assert written.environment.image.reference == "acme/task:1"
    assert "buildable" not in written.model_dump_json()
    for image in (built.environment.image, built.steps[0].verifier.environment.image):
        assert (image.reference, image.context, image.build_timeout) == (None, "environment", 7)


def test_a_compose_files_own_build_is_the_one_that_is_forced(tmp_path):
    compose = "services:\n  main:\n    build: {context: ., args: {A: b}}"
    files = {**DOCKERFILE, "environment/docker-compose.yaml": compose}
    _, built = forced(tmp_path / "task", NAMED, files)
    assert (built.environment.image.reference, built.environment.image.args) == (None, {"A": "b"})


@pytest.mark.parametrize(("toml", "files"), [(NAMED, {}), ("", DOCKERFILE)])
def test_a_task_with_only_one_of_the_two_is_unchanged(tmp_path, toml, files):
    written, built = forced(tmp_path / "task", toml, files)
    assert built == written


def test_the_flag_runs_the_trial_in_the_built_image(sweepyard, tmp_path):
    named = '[environment]\ndocker_image = "sweepyard-base"\n'
    write_files(tmp_path / "task", task_files(named, DOCKERFILE))
    sweepyard("run", "--name", "forced", "--force-build", "-a", "nop", "-p", tmp_path / "task")
    (result,) = sweepyard.json("results", "forced")
    assert result["reward"] == 1
