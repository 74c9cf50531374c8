"""What only Docker's networks need. The contract for all is in sandbox/test_network.py."""

import socket
from contextlib import AsyncExitStack
from ipaddress import ip_address

from sweepyard.worker.sandbox import host_addresses
from tests.worker.web_server import docker, web_server


async def test_a_worker_in_a_container_closes_the_addresses_of_its_host(bench, monkeypatch):
    monkeypatch.setattr(host_addresses, "NOT_THE_INTERNET", ())  # so the bridge counts as public
    monkeypatch.setattr(host_addresses.psutil, "net_if_addrs", dict)
    monkeypatch.setattr(socket, "gethostname", lambda: "in-a-container")
    async with bench.backend.network() as network:
        # An engine that has started for the first time lists no gateway for its bridge.
        settings = bench.backend.engine.api.inspect_container(network.id)["NetworkSettings"]
    (bridge,) = settings["Networks"].values()
    host = ip_address(bridge["Gateway"])
    addresses = host_addresses.HostAddresses((), bench.backend.networks.engine_addresses)
    allowed = await addresses.filter(closed=(), opened=())
    assert (allowed.allows(host, 22), allowed.allows(host + 1, 22)) == (False, True)


SEND_FRAME = """
import socket, sys
header = bytes.fromhex("4500001c 00000000 40110000") + bytes(4) + socket.inet_aton(sys.argv[1])
frame = bytes.fromhex(sys.argv[2] + "020000000001 0800") + header + bytes(8)
for protocol in (0x0800, 0x86DD, 0x0806):
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW).sendto(frame, ("eth0", protocol))
        print("sent")
    except OSError:
        print("refused")
"""


async def test_build_cannot_pass_the_firewall_with_a_packet_socket(bench):
    image = await bench.backend.base_image()
    async with bench.backend.network() as network, AsyncExitStack() as stack:
        server = stack.enter_context(web_server())
        hardware = "0242" + socket.inet_aton(server).hex()
        await network.enforce("public", (), ())
        as_a_step = ("--cap-add=NET_RAW", f"--network=container:{network.id}")
        send = ("run", "--rm", *as_a_step, image.id, "python3", "-c")
        before = docker(*send, SEND_FRAME, server, hardware)
        await network.confine_build(())
        after = docker(*send, SEND_FRAME, server, hardware)
    assert (before.split(), after.split()) == (["sent"] * 3, ["refused"] * 3)
