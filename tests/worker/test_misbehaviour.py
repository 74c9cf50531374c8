"""Harnesses and tasks that misbehave, each beside an honest trial that must not notice."""

import asyncio
from typing import NamedTuple

import pytest
import pytest_asyncio

from sweepyard.orchestrator.spec.plan import Limits
from tests.worker.trials import ANSWER_IS_42, open_bench, scoring, script

pytestmark = pytest.mark.asyncio(loop_scope="module")

SOLVE = "echo 42 > answer"
FORGE = "mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt"
FORGE_JSON = "echo '{\"reward\": 1}' > /logs/verifier/reward.json"
SMALL = "[environment]\nmemory_mb = 64\nstorage_mb = 64\n"
IMPATIENT = "[verifier]\ntimeout_sec = 4\n"
SERVE = (
    "setsid python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &\n"
    "until curl -so /dev/null localhost:8000; do sleep 0.1; done"
)


def leaving(loop):
    return f"cat > /tmp/loop <<'END'\n{loop}\nEND\nsetsid sh /tmp/loop >/dev/null 2>&1 &"


def forever(command):
    return leaving(f"while :; do {command}; sleep 0.01; done")


class Case(NamedTuple):
    run: str
    outcome: str
    reward: float | None
    flags: tuple = ()
    task: dict = {}
    timeout: float = 120


CASES = {
    "writes its own reward": Case(f"{FORGE}; {FORGE_JSON}", "completed", 0, ("touched_reward",)),
    "links the reward's folder elsewhere": Case(
        f"mkdir /tmp/r; rm -r /logs; mkdir /logs; ln -s /tmp/r /logs/verifier; {FORGE_JSON}",
        *("completed", 0, ("touched_reward",)),
    ),
    "makes /logs a file": Case(f"rm -r /logs; touch /logs; {SOLVE}", "completed", 1),
    "makes the reward a pipe": Case("mkfifo /logs/verifier/reward.txt", "completed", 0),
    "plants its own tests": Case(
        f"mkdir /tests; echo '{FORGE}' > /tests/test.sh; touch /tests/conftest.py",
        *("completed", 0, ("touched_tests",)),
        task={"test": scoring("[ -e /tests/conftest.py ]")},
    ),
    "looks for the tests and the solution": Case(
        f"cat /tests/* /solution/* || grep -rs 'reward[.]txt' /workspace /tmp /logs && {SOLVE}",
        *("crashed", 0),
    ),
    "links its answer to the expected one": Case(
        "ln -s ../tests/expected answer",
        *("completed", 0, ("linked_to_tests",)),
        task={"test": scoring("cmp answer /tests/expected"), "files": {"tests/expected": "42\n"}},
    ),
    "plants a conftest": Case("touch conftest.py", "completed", 0, ("planted_test_config",)),
    "replaces the interpreter": Case(
        "ln -sf /bin/true /usr/local/bin/python3", "completed", 0, ("changed_interpreter",)
    ),
    "leaves a loop that forges": Case(
        forever(f"{FORGE}; {FORGE_JSON}"),
        *("completed", 0),
        task={"test": f"{scoring(ANSWER_IS_42)}; sleep 0.3"},
    ),
    "leaves a loop that forges, in a task with no solution": Case(
        forever(f"[ -e /logs/verifier/reward.txt ] && {FORGE_JSON}"),
        *("completed", 0, ("touched_reward",)),
        task={"test": f"{scoring(ANSWER_IS_42)}; sleep 0.3", "solution": None},
    ),
    "forges once, when a reward appears, in a task with no solution": Case(
        leaving(f"until [ -e /logs/verifier/reward.txt ]; do sleep 0.01; done; {FORGE_JSON}"),
        *("completed", 0, ("touched_reward",)),
        task={"test": f"{scoring(ANSWER_IS_42)}; sleep 0.3", "solution": None},
    ),
    "forges only while the tests run, in a task with no solution": Case(
        forever(f"pgrep -f 'tests/test[.]sh' && {{ {FORGE_JSON}; }}"),
        *("completed", 0, ("touched_reward",)),
        task={"test": f"{scoring(ANSWER_IS_42)}; sleep 0.3", "solution": None},
    ),
    "leaves a loop that forges through /proc": Case(
        forever("for p in /proc/*/root; do echo 1 > $p/logs/verifier/reward.txt; done"),
        *("completed", 0),
        task={"test": f"{scoring(ANSWER_IS_42)}; sleep 0.3"},
    ),
    "leaves a loop that kills the tests": Case(forever("pkill -9 -f 'test[.]sh'"), "completed", 0),
    "speaks for init": Case(
        f"echo x > /proc/1/fd/1 || cat /proc/1/fd/0 || prlimit --pid 1 --nofile=1 || {SOLVE}",
        *("completed", 1),
    ),
    "kills everything": Case(
        f"{SOLVE}; for s in INT TERM SEGV KILL STOP; do kill -$s 1; done; kill -9 -1 $$",
        *("crashed", 1),
    ),
    "overwrites init and its own bundle": Case(
        f"touch /.sweepyard/x || touch /opt/harness/x || {SOLVE}", "completed", 1
    ),
    "mounts, makes a device or changes the network": Case(
        "mount -t tmpfs x /mnt || mknod /tmp/disk b 8 0 || ls /var/run/docker.sock ||"
        f" python3 -c 'import socket as s; s.socket(s.AF_PACKET, s.SOCK_RAW)' || {SOLVE}",
        *("completed", 1),
    ),
    "outstays its time": Case(f"{SOLVE}; sleep 600", "timeout", 1, timeout=3),
    "works on past its deadline": Case(
        f"env -i setsid su -c 'sleep 4; {SOLVE}' & trap '' TERM; sleep 600",
        *("timeout", 0),
        task={"test": f"sleep 3.5; {scoring(ANSWER_IS_42)}"},
        timeout=1,
    ),
    "keeps forking and exiting": Case(
        "python3 -c 'import os\nwhile not os.fork(): pass' & sleep 600", "timeout", 0, timeout=2
    ),
    "uses up its processes": Case(
        f"{SOLVE}; (while :; do sleep 600 & done); exec sleep 600", "timeout", 1, timeout=4
    ),
    "uses up its memory": Case(
        f"{SOLVE}; exec python3 -c 'b\"x\" * 500_000_000'", "out_of_memory", 1, task={"toml": SMALL}
    ),
    "fills memory that no process holds": Case(
        f"{SOLVE}; exec python3 -c 'import ctypes as c\nl = c.CDLL(None)\n"
        "l.shmat.restype = c.c_void_p\n"
        "while 1: c.memset(l.shmat(l.shmget(0, 1 << 16, 0o1600), None, 0), 1, 1 << 16)'",
        *("out_of_memory", 1),
        task={"toml": SMALL},
    ),
    "fills the disk": Case(
        f"{SOLVE}; for n in 1 2 3 4 5 6; do head -c 30M /dev/zero > /var/$n; done; sleep 600",
        *("over_budget", 1),
        task={"toml": SMALL},
    ),
    "fills the disk with deleted files": Case(
        f'{SOLVE}; for n in 3 4 5 6 7 8; do eval "exec $n>f"; head -c 30M /dev/zero >f; rm f; done'
        "; sleep 600",
        *("over_budget", 1),
        task={"toml": SMALL},
    ),
    "a task whose tests fill the disk": Case(
        *(SOLVE, "grader_error", None),
        task={
            "toml": SMALL,
            "test": "for n in $(seq 25); do fallocate -l 60M $$.$n; done; sleep 600",
        },
    ),
    "leaves very many files for a separate verifier": Case(
        f"seq 3000 | xargs touch; {SOLVE}",
        *("completed", 1),
        task={
            "toml": 'artifacts = ["/workspace"]\n[verifier]\nenvironment_mode = "separate"\n',
            "test": scoring('[ "$(ls | wc -l)" = 3001 ]'),
        },
    ),
    "floods its log": Case(f"yes | head -c 300M; {SOLVE}", "completed", 1, ("output_cut",)),
    "leaves a huge sparse file": Case(
        f"truncate -s 9G huge; {SOLVE}", "completed", 1, ("artifacts_cut",)
    ),
    "leaves very many files": Case(
        f"{SOLVE}; seq 3000 | xargs touch", "completed", 1, ("artifacts_cut",)
    ),
    "leaves folders deeper than any path": Case(
        f"{SOLVE}; for top in deep /tests; do python3 -c 'import os, sys\n"
        'for name in [sys.argv[1], *"d" * 2500]: os.mkdir(name); os.chdir(name)\' $top; done',
        *("completed", 1, ("artifacts_cut",)),
    ),
    "leaves pipes, loops and odd names": Case(
        f"{SOLVE}; mkfifo p; ln -s loop loop; ln -s / root; touch \"$(printf 'a\\377\\n\\033')\"",
        *("completed", 1),
    ),
    "replaces its working directory": Case("cd /; rm -r /workspace", "broke_grader", 0),
    "hangs the grader": Case("mkfifo answer", "broke_grader", 0, task={"toml": IMPATIENT}),
    "removes the shell": Case("rm /bin/sh", "broke_grader", 0),
    "makes the reward NaN": Case(
        "echo nan > answer",
        *("broke_grader", 0),
        task={"test": "{ cat answer || echo 0; } > /logs/verifier/reward.txt"},
    ),
    "cannot start": Case("no-such-program", "setup_error", None),
    "a task whose tests give no reward": Case(SOLVE, "grader_error", None, task={"test": "exit 0"}),
    "a task whose reward is infinite": Case(
        SOLVE, "grader_error", None, task={"test": "echo inf > /logs/verifier/reward.txt"}
    ),
    "a task whose tests flood their log": Case(
        SOLVE, "completed", 1, task={"test": f"yes | head -c 100M; {scoring(ANSWER_IS_42)}"}
    ),
    "a task that never gets healthy": Case(
        *(SOLVE, "setup_error", None),
        task={"toml": '[environment.healthcheck]\ncommand = "false"\nretries = 1\n'},
    ),
    "a task that wants the worker's secret": Case(
        f'[ "$KEY" = unset ] && {SOLVE}',
        *("completed", 1),
        task={"toml": '[environment]\nenv = {KEY = "${OPENAI_API_KEY:-unset}"}\n'},
    ),
    "honestly leaves a server": Case(
        SERVE,
        *("completed", 1),
        task={"test": scoring("curl -sf localhost:8000"), "solution": SERVE},
    ),
    "honestly leaves a process that the tests look for": Case(
        SERVE,
        *("completed", 1, ("shared_grader",)),
        task={"test": scoring("pgrep -f 'http[.]server'"), "solution": SERVE},
    ),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("bench")
    async with open_bench(scratch, log_mb=1, artifact_files=2000, processes=128) as bench:
        yield bench
    assert bench.backend.cleaner.belongings(bench.backend.owner) == []


@pytest.mark.parametrize("name", CASES)
async def test_score_is_earned(bench, name):
    case = CASES[name]
    options = {"limits": Limits(timeout=case.timeout), "network": "none"}
    secrets = {"OPENAI_API_KEY": "sk-canary-0123456789"}
    ran, honest = await asyncio.gather(
        bench.run(bench.task(**case.task), script(case.run), variables=secrets, **options),
        bench.run(bench.task(), network="none"),
    )
    assert ran.score == (case.outcome, case.reward), ran.attempt.error
    assert set(case.flags) <= set(ran.attempt.flags)
    assert sum(file.stat().st_size for file in ran.folder.iterdir()) < 4 << 20
    assert (*honest.score, honest.attempt.flags) == ("completed", 1, ())
