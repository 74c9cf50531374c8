import os
import pty
import subprocess
import termios

import docker

from tests.harness_folders import write_harness
from tests.task_files import write_task
from tests.waiting import wait_until

TEST = 'echo checking; [ "$(cat answer)" = 42 ] && r=1; echo ${r:-0} > /logs/verifier/reward.txt'
FILES = {"tests/test.sh": TEST, "solution/solve.sh": "echo 42 > answer"}


def containers_named(text):
    return docker.from_env().api.containers(all=True, filters={"name": text})


def test_a_task_has_its_limits_its_harness_and_its_tests_and_nothing_is_left(
    sweepyard, home, tmp_path
):
    task = write_task(tmp_path / "shelled-task", "environment.memory_mb = 200", FILES)
    inside = (
        "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2> /dev/null; "
        "cat; run-tests; echo $?; run-agent > /dev/null; run-tests && ! ls /tests 2>&- && exit 7"
    )
    flags = ("-a", "baseline", "-m", "mock/solver", "--", "sh", "-c", inside)
    done = sweepyard("shell", task, *flags, input="typed\n", exits=7)
    graded = ["checking", "Reward:", "0", "1", "checking", "Reward:", "1"]
    said = [word for word in done.stdout.split() if word in {*graded, "typed"}]
    assert (done.stdout.split()[0], said) == (str(250 << 20), ["typed", *graded])
    assert (sweepyard.json("list"), containers_named("shelled-task")) == ([], [])


def test_a_finished_trial_opens_in_a_terminal_as_the_agent_left_it(sweepyard, tmp_path):
    sweepyard("run", "--name", "s", "-a", "oracle", "-p", write_task(tmp_path / "t", files=FILES))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    with sweepyard.start("shell", "s", "t", stdin=theirs, stdout=theirs) as shell:

        def type_and_expect(typed, expected):
            os.write(ours, typed)
            seen = b""
            while expected not in seen:
                seen += os.read(ours, 1024)

        type_and_expect(b"", b"# ")
        # The program that is to be interrupted speaks, so that it is known to have started.
        type_and_expect(b"echo is $(cat answer) $(stty size) > it; tail -f it\n", b"is 42 31 97")
        type_and_expect(b"\x03", b"# ")
        os.write(ours, b"exit 3\n")
    assert shell.returncode == 3
    assert termios.tcgetattr(theirs)[3] & termios.ECHO


def test_a_shell_in_a_running_trial_changes_its_work_and_flags_it(sweepyard, tmp_path):
    harness = write_harness(tmp_path / "h", run="until [ -e /tmp/go ]; do sleep 0.1; done")
    task = write_task(tmp_path / "t", files=FILES)
    flags = ("run", "--name", "s", "-a", harness, "-m", "mock/idle", "-p", task)
    with sweepyard.start(*flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: any(t["phase"] == "agent" for t in sweepyard.json("status")["running"]))
        done = sweepyard("shell", "s", "t", "--", "sh", "-c", "echo 42 > answer; run-tests")
        assert done.stdout.endswith("Reward: 1\n")
        ended = sweepyard(
            "shell", "s", "t", "--", "sh", "-c", "touch /tmp/go; sleep 600", exits=125
        )
    assert "The trial has ended" in ended.stderr
    (result,) = sweepyard.json("results", "s")
    assert (result["reward"], result["flags"]) == (1, ["shell_opened"])


def test_a_set_of_several_tasks_or_a_broken_image_says_why(sweepyard, tmp_path):
    assert "Choose one with -i" in sweepyard("shell", "starter", exits=2).stderr
    task = write_task(tmp_path, files={"environment/Dockerfile": "FROM sweepyard-base\nRUN false"})
    assert "false" in sweepyard("shell", task, "--", "true", exits=125).stderr
