"""What the worker and init say to each other: frames, each on a numbered channel."""

from struct import Struct

HEADER = Struct(">cII")
"""Kind, channel, and the length of the payload."""

OPEN = b"O"
"""From the worker, a marshalled request on an odd channel. From init, a connection's address."""
DATA = b"D"
EOF = b"E"
CLOSE = b"C"
"""Ends a channel. From init, the payload is the request's result."""
FAIL = b"F"
PAUSE = b"P"
RESUME = b"R"
"""From the worker, when it wants no more of a channel's data, and when it does again."""
TAKEN = b"T"
"""From init: how many more bytes it has passed on. Small amounts are saved up."""
WINDOW = 1 << 20
"""The worker writes no further ahead of that, since what waits counts as the sandbox's memory."""

RECORD = Struct(">IdIQ")
"""Of a collected file: mode, mtime, length of the path, length of the content. Both follow."""
DELETED = 0
"""The mode of a record for a path that is gone."""
TOO_LARGE = 1
"""The mode of a record for a file whose content is left out."""

# Below the ports that Linux gives to outgoing connections, one of which could otherwise take ours.
PROXY_PORT = 14713
EGRESS_PORT = 14714
"""Where the firewall leads connections and name look-ups under an allowlist."""
MAX_CONNECTIONS = 256
MODEL = "model"
LOOKUP = "lookup"


def pack(kind: bytes, channel: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, channel, len(payload)) + payload


def unpack(buffer: bytearray, header: Struct = HEADER) -> list[tuple[bytes, int, bytes]]:
    """Takes the whole frames off the front of a buffer."""
    frames = []
    start = 0
    while len(buffer) - start >= header.size:
        kind, channel, length = header.unpack_from(buffer, start)
        end = start + header.size + length
        if end > len(buffer):
            break
        frames.append((kind, channel, bytes(buffer[end - length : end])))
        start = end
    del buffer[:start]
    return frames
