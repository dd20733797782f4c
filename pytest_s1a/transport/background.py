"""Calls that run beside an episode. Its clock counts only the time for which their results are then waited for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_s1a.core.clock import Clock

T = TypeVar("T")


@dataclass
class BackgroundCall:
    """In replay it takes no real time, so it adds up how long it would have taken."""

    replayed_seconds: float = 0.0


background_call: ContextVar[BackgroundCall | None] = ContextVar("errand", default=None)


class Background:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        mine, started = BackgroundCall(), self._clock.now()

        async def run() -> T:
            background_call.set(mine)
            return await work

        task = asyncio.create_task(run())
        self._tasks.append(task)
        return _Pending(task, self._clock, lambda: started + mine.replayed_seconds)

    async def finish(self) -> None:
        tasks, self._tasks = self._tasks, []
        await asyncio.gather(*tasks, return_exceptions=True)


class _Pending(Awaitable[T]):
    def __init__(self, task: asyncio.Task[T], clock: Clock, ready_at: Callable[[], float]) -> None:
        self._task, self._clock, self._ready_at = task, clock, ready_at

    def __await__(self) -> Any:
        return self._result().__await__()

    async def _result(self) -> T:
        try:
            return await self._task
        finally:
            if not self._task.cancelled():
                await self._clock.skip(max(self._ready_at() - self._clock.now(), 0.0))
