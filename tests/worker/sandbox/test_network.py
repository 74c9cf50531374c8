"""Part of every backend's contract: each policy, against a stand-in server."""

import json
import re

import pytest

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.spec.task import Network
from sweepyard.worker.addresses import AddressFilter
from sweepyard.worker.backend import SandboxSpec
from sweepyard.worker.sandbox import egress, host_addresses
from sweepyard.worker.sandbox.sandbox import Command
from tests.worker.trials import scoring
from tests.worker.web_server import web_server

ALLOWLIST = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = {}\n'


@pytest.fixture
def server():
    with web_server() as address:
        yield address


@pytest.fixture
def named(server, monkeypatch):
    """The worker resolves every name under .test to the server, and no other name."""
    real = egress.resolve

    async def resolve(host):
        return await real(server) if host.endswith(".test") or host == server else []

    monkeypatch.setattr(egress, "resolve", resolve)
    monkeypatch.setattr(host_addresses, "resolve", resolve)


def probing(*targets):
    return "\n".join(f"curl -sfm 20 -o /dev/null {each} && echo yes || echo no" for each in targets)


async def test_public_reaches_a_private_host_only_where_the_user_allows(bench, server):
    task = bench.task(solution=probing(f"{server}:8000", f"{server}:8001"))
    closed = await bench.run(task)
    opened = await bench.run(task, allow_hosts=(f"{server}:8000",))
    assert (closed.text().split(), opened.text().split()) == (["no", "no"], ["yes", "no"])
    assert "refused_connection" in closed.attempt.flags


async def test_public_reaches_whatever_is_not_closed(bench, server, monkeypatch):
    async def nothing_closed(*args, **kwargs):
        return AddressFilter(closed=())

    monkeypatch.setattr(host_addresses.HostAddresses, "filter", nothing_closed)
    ran = await bench.run(bench.task(solution=probing(f"{server}:8000") + "; echo 42 > answer"))
    assert (ran.text(), ran.attempt.flags) == ("yes\n", ())


async def test_each_phase_has_its_policy_and_the_sweep_overrides_all(bench, server):
    probe = probing(f"{server}:8000")
    toml = '[agent]\nnetwork_mode = "no-network"\n'
    task = bench.task(solution=probe, test=f"{probe}; {scoring('true')}", toml=toml)
    seen = []
    for network in (None, "none", "public"):
        ran = await bench.run(task, network=network, allow_hosts=(server,))
        seen.append((ran.text() + ran.text(layout.GRADER_LOG)).split())
    assert seen == [["no", "yes"], ["no", "no"], ["yes", "yes"]]


async def test_allowlist_goes_by_name_and_records_each_connection(bench, server, named):
    targets = ("a.mirror.test:8000", "other.test:8000", f"{server}:8001", "a.mirror.test:8001")
    task = bench.task(solution=probing(*targets), toml=ALLOWLIST.format('["*.mirror.test"]'))
    ran = await bench.run(task, allow_hosts=(f"{server}:8000",))
    assert ran.text().split() == ["yes", "no", "no", "no"]
    lines = map(json.loads, ran.text(layout.CONNECTIONS).splitlines())
    assert {
        ("a.mirror.test", 8000, True),
        ("other.test", None, False),
        (server, 8001, False),
        ("a.mirror.test", 8001, False),
    } <= {(line["host"], line["port"], line["allowed"]) for line in lines}


async def test_allowlist_carries_a_large_download_to_a_slow_reader(bench, server):
    fetch = f"curl -s {server}:8000/big | (sleep 1; wc -c)"
    task = bench.task(solution=fetch, toml=ALLOWLIST.format("[]") + "memory_mb = 32\n")
    assert (await bench.run(task, allow_hosts=(server,))).text() == f"{40 << 20}\n"


async def test_trial_cannot_reach_another_even_where_its_address_is_allowed(bench):
    sandboxes = bench.sandboxes
    spec = SandboxSpec(await bench.backend.base_image(), sandboxes.limits())
    async with sandboxes.network(Network()) as network, sandboxes.open(network, spec) as other:
        other.spawn(Command(["python3", "-m", "http.server", "8000"]))
        ready = "until curl -so /dev/null localhost:8000; do sleep 0.1; done"
        await other.run(Command(["sh", "-c", ready]))
        probe = f"curl -sm 1 -o /dev/null {network.address}:8000 || echo no"
        ran = await bench.run(bench.task(solution=probe), allow_hosts=(network.address,))
    assert ran.text() == "no\n"


async def test_no_connection_can_draw_a_port_that_we_listen_on(bench):
    """One that did would keep the next sandbox on the network from listening there."""
    solution = "cat /proc/sys/net/ipv4/ip_local_port_range /proc/net/tcp"
    drawn, _, *sockets = (await bench.run(bench.task(solution=solution))).text().splitlines()
    loopback_listener = re.compile(r": 0100007F:(\w+) 00000000:0000 0A ")
    ours = [int(found[1], 16) for found in map(loopback_listener.search, sockets) if found]
    assert max(ours) < int(drawn.split()[0])
