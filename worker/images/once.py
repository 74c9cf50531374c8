"""Work that many trials ask for at the same moment."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from orchestrator.spec.outcome import Fault

T = TypeVar("T")

_KEPT_SECONDS = 5


class Once(Generic[T]):
    """Those who wait share one result or one Fault.

    Neither is kept for long, so that a removed image is fetched again and `retry` builds again.
    """

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._answers: dict[Hashable, T | Fault] = {}

    async def get(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._answers:
                try:
                    self._answers[key] = await work()
                except Fault as fault:
                    self._answers[key] = fault
                asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._answers.pop, key)
            answer = self._answers[key]
        if isinstance(answer, Fault):
            raise Fault(answer.outcome, str(answer), transient=answer.transient)
        return answer
