"""What is particular to sandboxes that are pods."""

import json

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.backend import SandboxSpec
from sweepyard.worker.kubernetes.sidecar.main import PORT
from sweepyard.worker.sandbox.sandbox import Command, shell
from tests.cluster.deployment import pods_of
from tests.cluster.node import kubectl
from tests.worker.trials import open_bench, scoring, script, until

COMPOSE = "environment/docker-compose.yaml"


async def output_of(sandbox, commands):
    await sandbox.run(Command(shell(commands)), (said := bytearray()).extend)
    return said.decode()


async def test_a_sandbox_is_confined_and_nothing_of_it_reaches_the_pods_log(bench):
    look = """cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>&-
        grep ^Seccomp: /proc/self/status; ls /var/run/secrets 2>&- || echo no token"""
    toml = "[environment]\nmemory_mb = 100\n"
    ran, assignment, running = bench.start(
        bench.task(solution=f"{look}; sleep 600", toml=toml + 'env = {A = "canary"}')
    )
    await until(lambda: (ran.folder / layout.HARNESS_LOG).exists() and "token" in ran.text())
    (pod,) = pods_of(bench)
    log = kubectl("logs", pod["metadata"]["name"], "--all-containers")
    assignment.interrupted.set_result(Fault(Outcome.CANCELLED, "Cancelled."))
    await running
    assert ran.text().split() == [str(100 << 20), "Seccomp:", "2", "no", "token"]
    assert (log, "canary" in json.dumps(pod), pods_of(bench)) == ("", False, [])


async def test_the_sidecar_gives_a_sandbox_nothing(bench):
    ask = f"""import socket
for greeting in (b"guess requests -", b"guess pack x", b""):
    with socket.create_connection(("127.0.0.1", {PORT})) as sidecar:
        sidecar.sendall(greeting + b'\\n[0, "nft", {{"script": "flush ruleset"}}]\\n')
        try: print(sidecar.recv(99))
        except ConnectionResetError: print(b"")
"""
    solution = f"python3 <<'END'\n{ask}END\necho 42 > answer"
    ran = await bench.run(bench.task(solution=solution))
    assert (ran.text().split(), ran.score) == (["b''"] * 3, ("completed", 1))


async def test_a_snapshot_has_each_kind_of_change(bench):
    changes = """set -e; cd /usr/share; mv doc renamed; rm -r zoneinfo/Europe /usr/bin/jq || true
        rm -r misc; ln -s /etc misc; echo more >> /etc/os-release; chmod 700 /usr/lib/apt
        cd /workspace; echo a > a; ln a b; chown 7:8 a; chmod 4755 a; touch -d 2001-02-03 a
        truncate -s 5G sparse; echo end >> sparse; mkfifo pipe; touch "$(printf 'x\\377')"
        echo 127.0.0.9 added >> /etc/hosts"""
    look = """find /etc /usr/bin /usr/lib/apt /usr/share /workspace ! -type d -printf '%p %y %m %U:%G %s %T@ %l\\n' -o -printf '%p %m %U\\n' |
        grep -av '^/etc/host\\|^/etc/resolv' | sort | md5sum; cd /workspace
        stat -c %h a; du -m sparse; tail -c4 sparse; getent hosts added; ls later"""  # noqa: E501
    sandboxes = bench.sandboxes
    spec = SandboxSpec(await bench.backend.base_image(), sandboxes.limits())
    async with sandboxes.network(Network()) as network, sandboxes.open(network, spec) as sandbox:
        await output_of(sandbox, changes)
        before = await output_of(sandbox, look)
        async with sandboxes.snapshot(sandbox) as snapshot:
            await output_of(sandbox, "touch later")
            async with sandboxes.open(network, snapshot) as copy:
                assert await output_of(copy, look) == before
    assert before.split()[2:8] == ["2", "1", "sparse", "end", "127.0.0.9", "added"]


async def test_a_fork_bomb_is_held_to_the_limit_on_processes(tmp_path):
    """It waits and counts with the shell's own commands, since a new process would be killed."""
    flood = """exec 2>&-; mkfifo /tmp/never; for n in $(seq 300); do sleep 600 & done
        for n in {1..100}; do set -- /proc/[0-9]*; (($# > 50)) && read -t 0.2 <>/tmp/never; done
        echo $#; kill -KILL -1"""
    async with open_bench(tmp_path, processes=50) as bench:
        ran = await bench.run(bench.task(solution=flood, test=scoring("true")))
    assert 40 < int(ran.text()) <= 50


async def test_a_services_mounts_and_limits_reach_its_pod(bench):
    services = """
volumes: {seeded: {}}
services:
  main:
    tmpfs: ["/scratch:size=3m"]
    shm_size: 5m
    ulimits: {nofile: {soft: 700, hard: 800}}
    volumes: ["seeded:/etc/apt"]
  beside: {image: sweepyard-base, network_mode: "service:main", command: python3 -m http.server 80}
"""
    solution = """df -m --output=size /scratch /dev/shm | tail -2; ulimit -Sn; ulimit -Hn
        ls -d /etc/apt/apt.conf.d; until curl -so /dev/null localhost; do sleep 0.1; done"""
    ran = await bench.run(bench.task(solution=solution, files={COMPOSE: services}))
    assert ran.text().split() == ["3", "5", "700", "800", "/etc/apt/apt.conf.d"]


async def test_a_bundle_is_built_once_and_may_be_mounted_from_the_node(tmp_path):
    harness = script("ls -i /opt/harness/digest; touch /opt/harness/x || echo 42 > answer")
    async with open_bench(tmp_path, {"node_cache": "/var/lib/bundles"}) as bench:
        first, second = [await bench.run(bench.task(), harness) for _ in range(2)]
    assert (first.score, first.text()) == (("completed", 1), second.text())


async def test_a_side_service_that_is_deleted_costs_the_agent_nothing(bench):
    services = "services: {db: {image: sweepyard-base, command: python3 -m http.server 80}}"
    solution = "echo began; while curl -sfm 5 -o /dev/null db; do sleep 0.2; done; sleep 3"
    ran, _, running = bench.start(bench.task(solution=solution, files={COMPOSE: services}))
    await until((ran.folder / layout.HARNESS_LOG).exists)
    (name,) = (n for pod in pods_of(bench) if "-db-" in (n := pod["metadata"]["name"]))
    kubectl("delete", "pod", name, "--wait=false")
    await running
    assert (ran.score, pods_of(bench)) == (("infra_error", None), [])
