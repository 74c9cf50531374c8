import asyncio
import json

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.plan import Limits
from sweepyard.worker.docker import proxy_listener
from tests.worker.trials import ANSWER_IS_42, scoring, script

AS_USER = "FROM sweepyard-base\nRUN useradd -G staff worker && chown worker .\nUSER worker\n"


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def test_oracle_scores_one_and_nop_zero(bench):
    task = bench.task()
    solved, idle = await bench.run(task), await bench.run(task, "nop")
    assert (solved.score, idle.score) == (("completed", 1), ("completed", 0))
    assert solved.artifacts() == {"workdir/answer": b"42\n"}
    assert idle.files() == {"verifier/reward.txt": b"0\n"}


async def test_limits_are_enforced_and_recorded(bench):
    read = "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes pids.max pids/pids.max"
    task = bench.task(solution=read, toml="[environment]\nmemory_mb = 100\ncpus = 0.5\n")
    ran = await bench.run(task)
    assert {str(100 << 20), "1024"} <= set(ran.text().split())
    assert ran.attempt.provenance.limits == {
        "cpus": 0.5,
        "memory_mb": 100,
        "processes": 1024,
        "storage_mb": 10240,
        "timeout": 300,
    }


async def test_sweep_timeout_wins_over_the_tasks(bench):
    task = bench.task(toml="[agent]\ntimeout_sec = 70\n")
    own = await bench.run(task, timeout_multiplier=2)
    imposed = await bench.run(task, limits=Limits(timeout=50))
    assert [each.attempt.provenance.limits["timeout"] for each in (own, imposed)] == [140, 50]


async def test_artifacts_are_what_changed_and_what_the_task_names(bench):
    task = bench.task(
        solution="echo new > edited; touch -d 2001-01-01 edited; rm gone; mkdir /out\n"
        "echo a > /out/kept; echo b > /out/x.tmp; echo c > /logs/artifacts/note",
        toml='artifacts = [{source = "/out", destination = "o", exclude = ["*.tmp"]}]\n',
        files={f"environment/{name}": "old\n" for name in ("edited", "gone", "untouched")},
    )
    ran = await bench.run(task)
    assert ran.artifacts() == {
        "workdir/edited": b"new\n",
        "named/o/kept": b"a\n",
        "named/logs/artifacts/note": b"c\n",
    }
    assert (ran.attempt.change.deleted, ran.attempt.change.complete) == (("gone",), True)


async def test_users_are_the_images_unless_the_task_names_others(bench):
    task = bench.task(
        solution="echo $(id -un) $(id -Gn) > /dev/stdout; echo 42 > answer",
        test=scoring(f'{ANSWER_IS_42} && [ "$(id -u)" = 0 ]'),
        toml='[verifier]\nuser = "root"\n',
        files={"environment/Dockerfile": AS_USER},
    )
    ran = await bench.run(task)
    assert (ran.score, ran.text()) == (("completed", 1), "worker worker staff\n")


async def test_deadline_spares_the_images_own_service(bench):
    entrypoint = 'FROM sweepyard-base\nENTRYPOINT ["sh", "-c", "sleep 777 & exec \\"$@\\"", "-"]\n'
    task = bench.task(
        solution="sleep 888",
        test=scoring("pgrep -fx 'sleep 777' && ! pgrep -fx 'sleep 888'"),
        files={"environment/Dockerfile": entrypoint},
    )
    assert (await bench.run(task, limits=Limits(timeout=1))).score == ("timeout", 1)


async def test_separate_verifier_gets_the_artifacts_alone(bench):
    task = bench.task(
        solution="echo 42 > answer; touch other",
        test=scoring(f"{ANSWER_IS_42} && [ ! -e other ]"),
        toml='artifacts = ["/workspace/answer"]\n[verifier]\nenvironment_mode = "separate"\n',
    )
    assert (await bench.run(task)).score == ("completed", 1)


@pytest.mark.parametrize("engine_sees_our_files", [True, False])
async def test_token_dies_with_the_round(bench, monkeypatch, engine_sees_our_files):
    if not engine_sees_our_files:
        monkeypatch.setattr(proxy_listener, "MOUNT", "not a mount point")
    ask = (
        'curl -so reply -w "%{http_code} " $OPENAI_BASE_URL/chat/completions'
        ' -H "Authorization: Bearer $OPENAI_API_KEY" --json \'{"model": "m", "messages": []}\''
    )
    agent = f"{ask} > statuses; export -p > variables"
    test = f". ./variables; {ask} >> statuses; cat statuses; {scoring('true')}"
    ran = await bench.run(bench.task(test=test), script(agent))
    assert ran.text(layout.GRADER_LOG).split() == ["200", "401"]
    assert ran.attempt.usage.calls == 1


async def test_secret_passed_to_a_task_is_stored_nowhere(bench):
    secret = "canary-5f1c9a7e3b"
    task = bench.task(
        solution="echo $API_TOKEN | tee answer $API_TOKEN",
        test="echo $API_TOKEN | tee /logs/verifier/reward.txt",
        toml='[environment]\nenv = {API_TOKEN = "${API_TOKEN}"}\n',
    )
    ran = await bench.run(task, variables={"API_TOKEN": secret}, passed_variables=("API_TOKEN",))
    stored = [ran.text(), ran.text(layout.GRADER_LOG), str(ran.artifacts()), ran.attempt.error]
    assert all("*" * len(secret) in text and secret not in text for text in stored)


async def test_checks_come_from_a_ctrf_report(bench):
    report = {"results": {"tests": [{"name": "a", "status": "failed"}]}}
    test = f"echo '{json.dumps(report)}' > /logs/verifier/ctrf.json; {scoring('false')}"
    assert (await bench.run(bench.task(test=test))).attempt.checks == [{"id": "a", "pass": False}]


async def test_interrupted_attempt_keeps_its_log_and_leaves_only_the_slot(bench):
    ran, assignment, running = bench.start(bench.task(solution="echo began; sleep 600"))
    await until((ran.folder / layout.HARNESS_LOG).exists)
    assignment.interrupted.set_result(Fault(Outcome.CANCELLED, "Cancelled."))
    await running
    assert (ran.score, ran.text()) == (("cancelled", None), "began\n")
    assert len(bench.containers()) == 1


async def test_lost_slot_or_sandbox_is_not_the_agents_doing(bench):
    api = bench.backend.engine.api
    for sandbox_dies in (False, True):
        waiting = "echo began; until [ -e /tmp/go ]; do sleep 0.05; done"
        ran, _, running = bench.start(bench.task(solution=waiting))
        await until((ran.folder / layout.HARNESS_LOG).exists)
        by_role = {each["Names"][0].startswith("/sweepyard-"): each for each in bench.containers()}
        await asyncio.to_thread(api.kill, by_role[sandbox_dies])
        if not sandbox_dies:
            api.exec_start(api.exec_create(by_role[True], "touch /tmp/go"))
        await running
        assert (ran.score, ran.attempt.tried_again) == (("infra_error", None), True)


async def test_nothing_passes_between_trials_on_a_slot(bench):
    linger = (
        "import socket as s; a = s.create_server(('127.0.0.1', 7000)); "
        "b = s.create_connection(('127.0.0.1', 7000)); c = a.accept()[0]; c.setblocking(0); "
        "c.send(bytes(9**8)); import time; time.sleep(600)"
    )
    litter = f'touch /dev/shm/left /tmp/left; python3 -c "{linger}"'
    look = (
        "! ls /dev/shm/left && ! ls /tmp/left && ! grep left /etc/hosts && "
        "python3 -c \"import socket as s; s.socket().bind(('127.0.0.1', 7000))\""
        " && echo 42 > answer"
    )
    for first in (litter, "echo 127.0.0.9 left >> /etc/hosts"):
        await bench.run(bench.task(solution=first), limits=Limits(timeout=2))
        assert (await bench.run(bench.task(solution=look))).score == ("completed", 1)


@pytest.mark.parametrize(
    ("setup", "score"),
    [("[ ! -e spoiled ]", ("broke_grader", 0)), ("false", ("setup_error", None))],
)
async def test_spoiling_a_later_steps_set_up_is_no_way_out(bench, setup, score):
    files = {f"steps/{name}/instruction.md": "Go on." for name in "ab"}
    files["steps/b/workdir/setup.sh"] = setup
    task = bench.task(toml='[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n', files=files)
    assert (await bench.run(task, script("touch spoiled"))).score == score


async def test_later_set_up_that_fails_only_once_is_not_the_agents_doing(bench):
    files = {f"steps/{name}/instruction.md": "Go on." for name in "ab"}
    files["steps/b/workdir/setup.sh"] = "! rm hiccup"
    task = bench.task(toml='[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n', files=files)
    ran = await bench.run(task, script("echo 42 > answer; touch hiccup"))
    assert ran.score == ("completed", 1)


async def test_grader_that_has_since_failed_for_everyone_is_not_the_agents_doing(bench):
    task = bench.task(
        test=f'[ "$SERVICE" = up -a ! -e spoiled ] || exit; {scoring(ANSWER_IS_42)}',
        toml='[verifier]\nenv = {SERVICE = "${SERVICE}"}\n',
    )

    async def score(agent, service):
        options = {"variables": {"SERVICE": service}, "passed_variables": ("SERVICE",)}
        return (await bench.run(task, agent, **options)).score

    assert await score(script("touch spoiled"), "up") == ("broke_grader", 0)
    assert await score("oracle", "down") == ("grader_error", None)
    assert await score(script("touch spoiled"), "up") == ("broke_grader", 0)


async def test_solution_that_needs_a_withheld_variable_costs_no_agent_its_reward(bench):
    task = bench.task(toml='[solution]\nenv = {TOKEN = "${ORACLES_TOKEN}"}\n')
    ran = await bench.run(task, script("echo 42 > answer; sleep 600 > /dev/null 2>&1 &"))
    assert (ran.score, ran.attempt.flags) == (("completed", 1), ("shared_grader",))


async def test_provenance_names_each_side_services_image(bench):
    compose = {"services": {"db": {"image": "elsewhere/db", "command": "true"}}}
    task = bench.task(files={"environment/docker-compose.yaml": json.dumps(compose)})
    ran = await bench.run(task, image_map=(mapped := {"elsewhere/db": "sweepyard-base"}))
    found = ran.attempt.provenance
    assert (found.service_images, found.image_map) == ({"db": found.image_digest}, mapped)
