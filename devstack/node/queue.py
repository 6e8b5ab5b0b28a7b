"""Runs a reconciling function for each key that changed: one run a key at a time, retried until it works."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from domain.errors import Outage, Refused

log = structlog.get_logger()

_CONCURRENCY = 32
_RETRY_SECONDS = 1


class WorkQueue:
    def __init__(self, reconcile: Callable[[str], Awaitable[float | None]]) -> None:
        """`reconcile` returns the seconds after which it wants to run again, if it does."""
        self._reconcile = reconcile
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._changed: set[str] = set()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def add(self, key: str) -> asyncio.Task[None]:
        """The task ends once a run that began after this call has ended."""
        self._changed.add(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._work(key))
        return self._running[key]

    async def _work(self, key: str) -> None:
        again: float | None = None
        try:
            while key in self._changed:
                async with self._slots:
                    self._changed.discard(key)
                    try:
                        again = await self._reconcile(key)
                    except (Outage, Refused) as error:
                        log.warning("will retry", key=key, error=str(error))
                        again = _RETRY_SECONDS
        finally:
            del self._running[key]
        if again is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(again, self.add, key)
