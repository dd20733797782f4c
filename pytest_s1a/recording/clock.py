"""An episode's own clock, on which a replayed call takes as long as it took when it was recorded."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from pytest_s1a.recording import skipping


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self) -> None:
        self.limit = math.inf
        self._banked = self._allowance = 0.0
        self._pauses = 0
        self._since: float | None = None
        self._alarm: asyncio.Timeout | None = None

    def now(self) -> float:
        return self._banked + (0.0 if self._since is None else skipping.now() - self._since)

    @asynccontextmanager
    async def running(self, limit: float | None) -> AsyncIterator[None]:
        """Run the clock, and cancel the block with OutOfTime when it shows `limit`."""
        self.limit = math.inf if limit is None else limit
        alarm = asyncio.timeout(None)
        skipping.begin_episode()
        try:
            async with alarm:
                self._alarm, self._loop = alarm, asyncio.get_running_loop()
                self._update()
                yield
        except Exception:
            if not alarm.expired():
                raise
        finally:
            self._alarm = None
            self._update()
        # Also when the block swallowed its cancellation, or held the loop until it was through.
        if alarm.expired() or self._banked > self.limit + self._allowance:
            raise OutOfTime

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._update()
        try:
            yield
        finally:
            self._pauses -= 1
            self._update()

    def left(self) -> float:
        return self.limit + self._allowance - self.now() if self._alarm else math.inf

    def allow(self, seconds: float) -> None:
        """Put the limit off, for time that a failing server took from the model."""
        self._allowance += seconds
        self._update()

    def _update(self) -> None:
        running = self._alarm is not None and not self._pauses
        self._banked, self._since = self.now(), skipping.now() if running else None
        if self._alarm is not None and math.isfinite(self.limit) and not self._alarm.expired():
            self._alarm.reschedule(self._loop.time() + self.left() if running else None)
