from tests.task_files import write_files
from tests.worker.trials import scoring


def task(solution, check):
    return {
        "instruction.md": "Do it.",
        "task.toml": '[environment]\ndocker_image = "sweepyard-base"\n',
        "environment/given": "",
        "solution/solve.sh": solution,
        "tests/test.sh": scoring(check),
    }


def test_work_is_graded_again_only_where_the_archive_holds_it(sweepyard, tmp_path):
    def write(checks):
        solutions = {
            "inside": "rm given; ln -s made link; mkdir made",
            "outside": "touch /opt/made",
        }
        for name, check in checks.items():
            write_files(tmp_path / name, task(solutions[name.partition("-")[0]], check))

    outside = "[ -e /opt/made ]"
    write({"inside": "false", "outside-passed": outside, "outside-failed": "false"})
    sweepyard("run", "--name", "old", "-a", "oracle", "-p", tmp_path)
    write({"inside": "[ -d link -a ! -e given ]", "outside-failed": outside})
    sweepyard("regrade", "old", "--name", "new", "-p", tmp_path, exits=1)
    assert {
        each["task"]: (each["outcome"], each["reward"]) for each in sweepyard.json("results", "new")
    } == {
        "inside": ("completed", 1),
        "outside-passed": ("grader_error", None),
        "outside-failed": ("grader_error", None),
    }
