"""Gives freed memory back to the system."""

import asyncio
import ctypes


async def trim_heap() -> None:
    """glibc keeps freed pages in a heap for each thread, so a busy worker would slowly grow."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.to_thread(trim, 0)
