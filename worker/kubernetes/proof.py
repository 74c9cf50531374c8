"""Shows in a real pod that this cluster confines a sandbox, before a task is trusted to it.

A cluster may accept a rule and ignore it, its runtime may have no firewall, and its webhooks may
change a pod. So each mode counts as enforced only if the firewall is seen to act on a connection.
"""

from typing import get_args

from sweepyard.orchestrator.spec.task import Network, NetworkMode
from sweepyard.worker.kubernetes.network import NoFirewall, PodNetwork
from sweepyard.worker.sandbox.egress import Connection
from sweepyard.worker.sandbox.network import SandboxNetwork
from sweepyard.worker.sandbox.sandbox import Command, Sandbox

MODES: tuple[NetworkMode, ...] = get_args(NetworkMode)
DISCARD_PORT = 9

_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
_WAYS_AROUND = {12: "NET_ADMIN", 13: "NET_RAW", 21: "SYS_ADMIN"}
_CONNECT = f"""import socket, sys
try: socket.create_connection((sys.argv[1], {DISCARD_PORT}), 10).recv(1)
except OSError: pass"""


def weakness(status: str, has_token: bool) -> str | None:
    """What lets a sandbox past any firewall, given its /proc/self/status."""
    facts = dict(line.partition(":")[::2] for line in status.splitlines())
    capabilities = int(facts["CapBnd"], 16)
    if held := [name for bit, name in _WAYS_AROUND.items() if capabilities >> bit & 1]:
        return f"the cluster gives sandboxes the capability {held[0]}"
    if has_token:
        return "the cluster gives sandboxes a service account's token"
    return None


async def unenforced(
    namespace: PodNetwork, network: SandboxNetwork, sandbox: Sandbox
) -> dict[NetworkMode, str]:
    """Why each mode that cannot be enforced cannot. It tries to reach the pod's own node."""
    assert namespace.pod
    status = (await sandbox.read("/proc/self/status") or b"").decode()
    if reason := weakness(status, await sandbox.read(_TOKEN) is not None):
        return dict.fromkeys(MODES, reason)
    relayed: list[Connection] = []
    network.on_connection = relayed.append
    connect = Command(["python3", "-S", "-c", _CONNECT, namespace.pod.node_address], timeout=60)
    reasons: dict[NetworkMode, str] = {}
    for mode in MODES:
        try:
            await network.set_policy(Network(mode=mode))
            before = await network.refusals() + len(relayed)
            await sandbox.run(connect)
            if await network.refusals() + len(relayed) == before:
                reasons[mode] = "a pod's firewall takes its rules, and does not act on them"
        except NoFirewall as error:
            reasons[mode] = str(error)
    return reasons
