"""A network policy as nftables rules."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import ip_network

from sweepyard.orchestrator.spec.task import NetworkMode
from sweepyard.worker.addresses import AddressFilter, Range
from sweepyard.worker.sandbox.init.frames import EGRESS_PORT

TAKE_COUNT = "reset counter inet sandbox refused"
"""Prints how many packets were refused, and counts from nothing again."""


@lru_cache(maxsize=64)
def ruleset(
    mode: NetworkMode, allowed: AddressFilter, resolvers: tuple[str, ...], peers: tuple[str, ...]
) -> str:
    """With no rule for established output, a switch of policy also ends open connections."""
    peer_ranges = [ip_network(peer) for peer in peers]
    from_peers = [f"{_match('saddr', peer)} accept" for peer in peer_ranges]
    direct = ["oif lo accept", "ip daddr 127.0.0.0/8 accept"]
    direct += (f"{_match('daddr', peer)} accept" for peer in peer_ranges)
    outward = list(_internet(allowed, resolvers)) if mode == "public" else []
    to_relay = [
        f"meta nfproto ipv4 {traffic} redirect to :{EGRESS_PORT}"
        for traffic in ("udp dport 53", "meta l4proto tcp")
    ]
    chains = {
        "refuse": [
            "meta l4proto { tcp, udp } counter name refused",
            "meta l4proto tcp reject with tcp reset",
            "reject",
        ],
        "input": [
            "type filter hook input priority 0; policy drop",
            "iif lo accept",
            "ct state established,related accept",
            _NEIGHBOURS,
            *from_peers,
        ],
        "output": ["type filter hook output priority 0", *direct, *outward, "goto refuse"],
    }
    if mode == "allowlist":
        chains["relay"] = ["type nat hook output priority -100", *direct, *to_relay]
    return f"flush ruleset\ntable inet sandbox {{\ncounter refused {{ }}\n{_written(chains)}}}\n"


def frame_rules(allowed: AddressFilter, resolvers: Iterable[str]) -> str:
    """`public` once more, at the device, which frames from a packet socket also pass."""
    egress = [
        "type filter hook egress device eth0 priority 0; policy drop",
        "ether type arp accept",
        # The sender states the protocol, so it must be the one in the frame.
        "meta protocol ip @ll,96,16 0x0800 goto internet",
        "meta protocol ip6 @ll,96,16 0x86dd goto internet",
    ]
    chains = {"refuse": ["drop"], "internet": list(_internet(allowed, resolvers)), "egress": egress}
    return f"table netdev sandbox {{\n{_written(chains)}}}\n"


def count_in(printed: str) -> int:
    return int(counted[1]) if (counted := re.search(r"packets (\d+)", printed)) else 0


def _written(chains: dict[str, list[str]]) -> str:
    return "".join(f"chain {name} {{ {'; '.join(rules)}; }}\n" for name, rules in chains.items())


_NEIGHBOURS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"


def _internet(allowed: AddressFilter, resolvers: Iterable[str]) -> Iterator[str]:
    yield _NEIGHBOURS
    for resolver in resolvers:
        yield f"{_match('daddr', ip_network(resolver))} {_port(53)} accept"
    for opened in allowed.opened:
        if opened.range:
            yield f"{_match('daddr', opened.range)} {_port(opened.port)} accept"
    for closed in allowed.closed:
        yield f"{_match('daddr', closed)} goto refuse"
    yield "accept"


def _match(side: str, addresses: Range) -> str:
    return f"{'ip' if addresses.version == 4 else 'ip6'} {side} {addresses}"


def _port(port: int | None) -> str:
    return f"meta l4proto {{ tcp, udp }} th dport {port}" if port else ""
