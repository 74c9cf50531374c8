"""Lets one large call use the memory that the last one freed.

glibc maps each large block afresh, and the page faults then take as long as the call's real work.
"""

import asyncio
import ctypes

LARGE_BYTES = 4 * 2**20

_IDLE_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_LIBC = ctypes.CDLL(None)

_release: asyncio.TimerHandle | None = None


def keep_freed_memory() -> None:
    """Until no large call has come for a while. Other C libraries are left as they are."""
    global _release
    if not hasattr(_LIBC, "gnu_get_libc_version"):
        return
    if _release:
        _release.cancel()
    _tune(most_maps=0, spare_bytes=2**30)
    _release = asyncio.get_running_loop().call_later(_IDLE_SECONDS, _give_back)


def _give_back() -> None:
    _tune(most_maps=65_536, spare_bytes=LARGE_BYTES)
    _LIBC.malloc_trim(0)


def _tune(*, most_maps: int, spare_bytes: int) -> None:
    _LIBC.mallopt(_M_MMAP_MAX, most_maps)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, spare_bytes)
