"""Whole trials with side services."""

import asyncio
from contextlib import suppress

import pytest
from docker.errors import APIError

from sweepyard.orchestrator.bundled import TASKS
from sweepyard.orchestrator.spec.outcome import Outcome
from tests.waiting import wait_until
from tests.worker.trials import open_bench, scoring

COMPOSE = "environment/docker-compose.yaml"
WEB = """
x-web: &web
  image: sweepyard-base
  command: python3 -m http.server 8000 -d /srv
  healthcheck: {test: "curl -sf localhost:8000", interval: 1s, retries: 100}
"""


def probing(*urls):
    return "\n".join(f"curl -sfm 20 -o /dev/null {url} && echo yes || echo no" for url in urls)


async def test_the_example_is_graded_on_its_side_services_own_record(bench):
    ran = await bench.run(TASKS / "examples/harbor/restock-shelves")
    assert ran.score == (Outcome.COMPLETED, 1)
    assert b"shackle" in ran.artifacts()["named/data/orders.json"]


async def test_services_start_in_order_and_share_files(bench):
    services = """
volumes: {made: {}}
services:
  main:
    environment: [GREETING=$GIVEN, SECRET]
    depends_on: {web: {condition: service_healthy}}
    volumes: [./seed:/seed:ro]
  maker:
    image: sweepyard-base
    restart: on-failure
    command: sh -c 'test -e /once || { touch /once; exit 1; }; cat /seed/a /b > /made/both'
    volumes: [./seed:/seed, ./b:/b, made:/made]
  web:
    <<: *web
    user: nobody
    container_name: site
    depends_on: {maker: {condition: service_completed_successfully}}
    volumes: [made:/srv]
"""
    files = {COMPOSE: WEB + services, "environment/seed/a": "a ", "environment/b": "b "}
    solution = "curl -s site:8000/both; touch /seed/x 2>&-; echo $? $GREETING ${SECRET:-none}"
    toml = """
        artifacts = [{source = "/tmp/hook", service = "web"}]
        verifier.collect = [{command = "id -un > /tmp/hook", service = "web"}]
    """
    ran = await bench.run(
        bench.task(solution=solution, toml=toml, files=files),
        variables={"GIVEN": "hello", "SECRET": "hunter2"},
        passed_variables=["GIVEN"],
    )
    assert ran.text().split() == ["a", "b", "1", "hello", "none"]
    assert ran.artifacts()["named/tmp/hook"] == b"nobody\n"


async def test_only_services_on_one_network_reach_each_other_even_offline(bench):
    services = """
networks: {back: {}}
services:
  front:
    <<: *web
    networks: [default, back]
    command: sh -c 'getent hosts db | cut -d" " -f1 > /srv/db; python3 -m http.server 8000 -d /srv'
    healthcheck: {test: "curl -sf --fail-early localhost:8000 db:8000", interval: 1s, retries: 100}
  db: {<<: *web, networks: [back]}
"""
    solution = probing("front:8000", "$(curl -s front:8000/db):8000")
    ran = await bench.run(
        bench.task(solution=solution, files={COMPOSE: WEB + services}), network="none"
    )
    assert ran.text().split() == ["yes", "no"]


async def test_a_service_that_dies_is_no_fault_of_the_agents_and_leaves_nothing(tmp_path):
    services = "services: {db: {image: sweepyard-base, command: sh -c 'echo no disk; exit 3',"
    services += " healthcheck: {test: 'false'}}}"
    async with open_bench(tmp_path) as bench:
        ran = await bench.run(bench.task(files={COMPOSE: services}))
    assert ran.score == (Outcome.SETUP_ERROR, None)
    assert "db exited with status 3: no disk" in ran.attempt.error
    assert not bench.containers()


async def test_a_secret_is_scrubbed_from_a_services_log_before_that_is_cut(bench):
    secret = "tok-0123456789-abcdefghij"
    command = "sh -c 'printf $$TOKEN; printf %01990d 0; exit 3'"
    services = "services:\n db:\n  image: sweepyard-base\n  environment: [TOKEN]\n"
    services += f"  command: {command}"
    task = bench.task(files={COMPOSE: services})
    ran = await bench.run(task, variables={"TOKEN": secret}, passed_variables=["TOKEN"])
    assert f"status 3: {'*' * 10}000" in ran.attempt.error


async def test_a_services_mounts_and_limits_reach_its_sandbox(tmp_path):
    (host := tmp_path / "host").mkdir()
    (host / "file").write_text("outside\n")
    services = f"""
services:
  main:
    tmpfs: ["/scratch:size=3m"]
    shm_size: 5m
    ulimits: {{nofile: {{soft: 700, hard: 800}}}}
    volumes: ["{host}:/host:ro"]
    devices: ["/dev/zero:/dev/zeros"]
"""
    solution = """df -m --output=size /scratch /dev/shm | tail -2; ulimit -Sn; ulimit -Hn
        cat /host/file; touch /host/file 2>&- || echo read-only; head -c 4 /dev/zeros | wc -c"""
    async with open_bench(tmp_path, allow_compose=["volumes", "devices"]) as bench:
        ran = await bench.run(bench.task(solution=solution, files={COMPOSE: services}))
    assert ran.text().split() == ["3", "5", "700", "800", "outside", "read-only", "4"]


async def test_a_privilege_is_granted_only_where_the_operator_allows_it(bench, tmp_path):
    files = {COMPOSE: "services: {main: {cap_add: [SYS_PTRACE]}}"}
    test = scoring("(( 0x$(awk '/CapEff/ {print $2}' /proc/self/status) >> 19 & 1 ))")
    refused = await bench.run(bench.task(test, files=files))
    assert refused.score == (Outcome.SETUP_ERROR, None)
    assert "services.main.cap_add" in refused.attempt.error
    async with open_bench(tmp_path, allow_compose=["cap_add"]) as trusting:
        assert (await trusting.run(trusting.task(test, files=files))).attempt.reward == 1


async def test_the_agent_waits_for_the_images_own_entrypoint_and_healthcheck(bench):
    dockerfile = """FROM sweepyard-base
        HEALTHCHECK --interval=1s --retries=100 CMD test -e /ready
        ENTRYPOINT ["sh", "-c", "sleep 0.5; echo 42 > /ready; exec \\"$@\\"", "-"]
    """
    task = bench.task(solution="cp /ready answer", files={"environment/Dockerfile": dockerfile})
    assert (await bench.run(task)).score == (Outcome.COMPLETED, 1)


def container_of(bench, name):
    """The running one that was given a volume at /NAME."""
    return next(
        (
            each["Id"]
            for each in bench.containers()
            if each["State"] == "running" and f"/{name}" in str(each["Mounts"])
        ),
        None,
    )


@pytest.mark.parametrize("condition", ["service_started", "service_completed_successfully"])
async def test_a_service_that_the_engine_loses_costs_the_agent_nothing(bench, condition):
    services = f"""
volumes: {{lost: {{}}}}
services:
  main: {{depends_on: {{db: {{condition: {condition}}}}}, volumes: ["lost:/shared"]}}
  db: {{image: sweepyard-base, command: sh -c 'touch /lost/up; sleep 600', volumes: ["lost:/lost"]}}
"""
    solution = "until [ -e /shared/go ]; do sleep 0.1; done"
    ran, _, running = bench.start(bench.task(solution=solution, files={COMPOSE: services}))
    api = bench.backend.engine.api

    def lose_the_service():
        wait_until(lambda: container_of(bench, "lost"))
        service = container_of(bench, "lost")
        wait_until(lambda: "sleep 600" in str(api.top(service)))
        wait_until(lambda: condition != "service_started" or ran.phase == "agent")
        main = container_of(bench, "shared")
        api.kill(service)
        api.wait(service)
        with suppress(APIError):
            api.exec_start(api.exec_create(main, "touch /shared/go"))

    await asyncio.gather(running, asyncio.to_thread(lose_the_service))
    assert ran.score == (Outcome.INFRA_ERROR, None)


async def test_an_engine_that_keeps_containers_apart_is_named(bench, monkeypatch):
    apart = {"Options": {"com.docker.network.bridge.enable_icc": "false"}}
    monkeypatch.setattr(bench.backend.engine.api, "inspect_network", lambda _: apart)
    ran = await bench.run(bench.task(files={COMPOSE: WEB + "services: {web: *web}"}))
    assert ran.score == (Outcome.SETUP_ERROR, None)
    assert '"icc": false' in ran.attempt.error
