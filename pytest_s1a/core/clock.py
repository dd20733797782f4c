"""An episode's own clock, on which a replayed call takes as long as it took when it was recorded."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NoReturn


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self) -> None:
        self.limit = math.inf
        self._banked = 0.0
        self._since: float | None = None
        self._alarm: asyncio.Timeout | None = None

    def now(self) -> float:
        return self._banked + (0.0 if self._since is None else time.perf_counter() - self._since)

    @asynccontextmanager
    async def running(self, limit: float | None) -> AsyncIterator[None]:
        """Run the clock, and cancel the block with OutOfTime when it shows `limit`."""
        self.limit = math.inf if limit is None else limit
        alarm = asyncio.timeout(None)
        try:
            async with alarm:
                self._alarm = alarm
                self._set(self._banked, running=True)
                yield
        except Exception:
            if not alarm.expired():
                raise
        finally:
            self._alarm = None
            self._set(self.now(), running=False)
        # Also when the block swallowed its cancellation, or held the loop until it was through.
        if alarm.expired() or self._banked > self.limit:
            raise OutOfTime

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_running = self._since is not None
        self._set(self.now(), running=False)
        try:
            yield
        finally:
            self._set(self._banked, running=was_running)

    async def skip(self, seconds: float) -> None:
        """Move on by `seconds` without waiting. Past the limit, the caller is cancelled as a live wait would be."""
        if self._alarm is not None and self.now() + seconds >= self.limit:
            await self.run_out()
        self._set(self.now() + seconds, running=self._since is not None)

    async def run_out(self) -> NoReturn:
        if self._alarm is not None and math.isfinite(self.limit) and not self._alarm.expired():
            self._set(max(self.now(), self.limit), running=True)
            await asyncio.Event().wait()
        raise OutOfTime

    def _set(self, reading: float, *, running: bool) -> None:
        self._banked = reading
        self._since = time.perf_counter() if running else None
        if self._alarm is not None and math.isfinite(self.limit) and not self._alarm.expired():
            self._alarm.reschedule(asyncio.get_running_loop().time() + self.limit - reading if running else None)
