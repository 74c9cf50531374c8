"""When glibc keeps freed memory, and when it gives it back. Other C libraries are left alone."""

import asyncio
import ctypes

LARGE_BYTES = 4 * 2**20

_IDLE_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")

_release: asyncio.TimerHandle | None = None


def share_one_heap() -> None:
    """Call it before any thread starts. Each would get a heap of its own, which only grows."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Lets one large call use what the last one freed, until none has come for a while.

    glibc maps each large block afresh, and the page faults take as long as the call's real work.
    """
    global _release
    if not _IS_GLIBC:
        return
    if _release:
        _release.cancel()
    _tune(most_maps=0, spare_bytes=2**30)
    _release = asyncio.get_running_loop().call_later(_IDLE_SECONDS, _give_back)


async def trim_heap() -> None:
    """By itself, glibc gives back no freed page that lies below one in use."""
    if _IS_GLIBC and not _release:
        await asyncio.to_thread(_LIBC.malloc_trim, 0)


def _give_back() -> None:
    global _release
    _release = None
    _tune(most_maps=65_536, spare_bytes=LARGE_BYTES)
    _LIBC.malloc_trim(0)


def _tune(*, most_maps: int, spare_bytes: int) -> None:
    _LIBC.mallopt(_M_MMAP_MAX, most_maps)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, spare_bytes)
