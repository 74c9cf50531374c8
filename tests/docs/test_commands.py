"""Each page's `sweepyard` commands, run in order among the things that the page supposes."""

import json
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from sweepyard.orchestrator.bundled import IMAGES, TASKS
from sweepyard.orchestrator.formats.harnesses.catalog import catalog_folders
from tests.docs.manual import PAGES, page_commands
from tests.docs.stand_in import stand_in
from tests.orchestrator.cli.test_mining import write_repository
from tests.orchestrator.formats.importers import test_polyglot, test_swebench, test_tau2
from tests.orchestrator.formats.importers.acebench.test_importer import checkout
from tests.task_files import commit_all, write_files
from tests.token_server import token_server

TUTORIAL = "docs/tutorial.md"
EARLIER_SWEEPS = {
    "docs/dashboard.md": ["demo"],
    "docs/reports.md": ["demo", "monday", "tuesday", "last-release", "nightly"],
    "docs/results.md": ["demo"],
    "docs/stopping.md": ["last-release", "nightly"],
    "docs/forks.md": ["nightly"],
    "docs/scan.md": ["nightly"],
    "docs/shell.md": ["demo"],
}
# A later flag wins. These keep a sweep small, and leave the machine's ports and Docker alone.
ADDED_FLAGS = {
    "run": "-l 1 -k 1 -n 2",
    "fork": "--at 2 -k 1",
    "serve": "--port 0",
    "gc": "--dry-run",
}
SKILLS_AND_SERVERS = {
    "skills/review/SKILL.md": "---\nname: review\ndescription: Reviews.\n---\nRead it.\n",
    ".mcp.json": json.dumps({"mcpServers": {"docs": {"command": "true"}}}),
}
UNDECIDED = 3


def shown_on(page):
    """The tutorial's shell blocks run as a script, in test_examples. This takes the rest."""
    return page_commands(page, ["console"]) if page == TUTORIAL else page_commands(page)


def case(page):
    words = {word for command in shown_on(page) for word in command}
    builds = words & ({*catalog_folders(), "harness"} - {"baseline"})
    slow = builds or "mine" in words or len(EARLIER_SWEEPS.get(page, ())) > 1
    return pytest.param(page, marks=[pytest.mark.heavy, pytest.mark.timeout(1800)] if slow else [])


@pytest.fixture
def folder(tmp_path, home, monkeypatch):
    """The user's files. Providers and repositories on the web lead to this machine."""
    for name in ("tasks", "my-tasks"):
        shutil.copytree(TASKS / "starter/fix-typo", tmp_path / name / "fix-typo")
    shutil.copytree(TASKS / "examples/harness-bench", tmp_path / "harness-bench/tasks")
    checkout(tmp_path)
    write_files(tmp_path, SKILLS_AND_SERVERS)
    repository = tmp_path / "web/github.com/example/agent"
    repository.mkdir(parents=True)
    shutil.copy(IMAGES / "harnesses/baseline/agent.py", repository)
    commit_all(repository)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.file://{tmp_path}/web/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://")
    monkeypatch.chdir(tmp_path)
    with stand_in() as variables, token_server() as lab:
        (home / "config.toml").write_text(f'[providers.lab]\nbase_url = "{lab.url}"\n')
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


@pytest.fixture
def benchmarks(tmp_path):
    """Made-up ones, under the names that the manual gives the real ones."""
    test_polyglot.checkout(tmp_path)
    test_tau2.checkout(tmp_path)
    write_repository(tmp_path / "my-project")
    (tmp_path / "Dockerfile.test").write_text("FROM sweepyard-base\nENV PYTHONPATH=/workspace\n")
    with test_swebench.built_image(tmp_path) as (image, commit):
        row = test_swebench.ROW | {"image": image, "base_commit": commit}
        test_swebench.write_rows(tmp_path / "SWE-bench_Verified/test.jsonl", row)
        yield


@contextmanager
def until_interrupted(sweepyard, words):
    with sweepyard.start(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            printed = process.stdout.readline()
            yield
        finally:
            process.send_signal(signal.SIGINT)
            printed += process.communicate()[0]
    assert process.returncode in (0, 130), printed


@pytest.mark.parametrize("page", [case(page) for page in PAGES if shown_on(page)])
@pytest.mark.usefixtures("folder")
def test_a_pages_commands_succeed(page, sweepyard, request, monkeypatch):
    for name in EARLIER_SWEEPS.get(page, ()):
        sweepyard("run", "-a", "baseline", "-m", "mock/solver", "-p", "my-tasks", "--name", name)
    if any(words[0] == "worker" for words in shown_on(page)):
        monkeypatch.setenv("SWEEPYARD_REDIS_URL", request.getfixturevalue("redis_url"))
    if any({"mine", "swebench"} & set(words) for words in shown_on(page)):
        request.getfixturevalue("benchmarks")
    with ExitStack() as running:
        for words in shown_on(page):
            words += ADDED_FLAGS.get(words[0], "").split()
            if words[0] in ("serve", "worker") or "--watch" in words:
                running.enter_context(until_interrupted(sweepyard, words))
                continue
            compares = words[0] == "compare" or "--against" in words
            done = sweepyard(*words, exits=UNDECIDED if compares else 0)
            if "--detach" in words:
                sweepyard("wait", done.stdout.strip())
