"""Independent requests in flight at once, and how many of them the server takes.

A refusal that overlapping requests bring about says nothing of the model. Such a request is sent again here, below the
ledger and the cassette, so that it uses up no retry, opens no breaker and adds no seconds.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from weakref import WeakValueDictionary

from pytest_s1a.http.failures import is_rate_limit
from pytest_s1a.http.post import Response
from pytest_s1a.recording.clock import Clock

_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 70.0  # with no answer; providers count requests by the minute
_MOST_DOUBLINGS = 4  # of a pause whose length the server doesn't name
_LEAST_PAUSE_SHARE = 0.1  # of the time that it has been refusing for, whatever it names
_ROUNDS_BEFORE_GROWING = 10  # after a 429: each further one holds up all requests
_UNQUEUED = 2  # the first requests meet no queue, and one of them may meet a cold server


class Overlap:
    def __init__(self, clock: Clock) -> None:
        self.queues: dict[str, ServerQueue] = defaultdict(lambda: ServerQueue(clock))
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def held_back(self) -> int:
        return sum(queue.held_back for queue in self.queues.values())

    @property
    def room(self) -> float:
        return min((queue.room for queue in self.queues.values()), default=math.inf)

    def lock_of(self, body: str) -> asyncio.Lock:
        """Return the lock of requests that are alike: a cassette tells them apart by order, so tries mustn't mix."""
        return self._locks.setdefault(body, asyncio.Lock())


class ServerQueue:
    """The one rule for a server's rate limit. Requests that were refused wait out one pause, and then as many go at
    once as the server was working on. That number grows again while it refuses none."""

    def __init__(self, clock: Clock) -> None:
        self.room = math.inf
        self.held_back = 0  # refused requests that have yet to go again
        self._clock = clock
        self._in_flight = self._begun = self._doublings = self._calm = 0
        self._has_overlapped = False
        self._unqueued = self._not_before = 0.0
        self._refused_since = math.inf

    async def send(self, post: Callable[[], Awaitable[Response]], *, may_retry: bool) -> Response:
        """Send a request. A refusal is returned only if it met that alone, with no retrying or no patience left."""
        refusals = 0
        with ExitStack() as stack:
            while True:
                response, was_alone = await self._try(post)
                if (pause := self._pause_after(response, was_alone=was_alone, may_retry=may_retry)) is None:
                    return replace(response, unqueued=0.0 if was_alone else self._unqueued, refusals=refusals)
                if not refusals:
                    stack.enter_context(self._clock.paused())  # the runner adds the calls' own time at the end
                refusals += 1
                await self._wait(pause)

    async def _try(self, post: Callable[[], Awaitable[Response]]) -> tuple[Response, bool]:
        others = self._in_flight
        place = self._begun = self._begun + 1
        self._in_flight += 1
        self._has_overlapped |= bool(others)
        try:
            response = await post()
        finally:
            self._in_flight -= 1
        if (place <= _UNQUEUED or not self._unqueued) and response.ok and not is_rate_limit(response):
            self._unqueued = min(self._unqueued or math.inf, response.seconds)
        return response, not others and self._begun == place

    def _pause_after(self, response: Response, *, was_alone: bool, may_retry: bool) -> float | None:
        if not is_rate_limit(response):
            self._refused_since = math.inf
            self._doublings = 0
            self._calm += 1
            if self._calm >= _ROUNDS_BEFORE_GROWING * self.room:
                self.room += 1
                self._calm = 0
            return None
        self.room = max(min(self._in_flight, self.room), 1)
        self._calm = 0
        self._refused_since = min(self._refused_since, time.monotonic())
        refusing = time.monotonic() - self._refused_since
        if was_alone:
            # Earlier requests may have used up what a minute allows.
            if not (may_retry and self._has_overlapped) or refusing > _PATIENCE_SECONDS:
                return None
            self._doublings = min(self._doublings + 1, _MOST_DOUBLINGS)
        pause = response.retry_pause(self._doublings)
        return None if pause is None else max(pause, _LEAST_PAUSE_SHARE * refusing, _POLL_SECONDS)

    async def _wait(self, pause: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + pause)
        self.held_back += 1
        try:
            while time.monotonic() < self._not_before or self._in_flight >= self.room:
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self.held_back -= 1
