"""Calls that run beside an episode. Its clock counts only the time for which their results are then waited for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

background_call: ContextVar[BackgroundCall[Any] | None] = ContextVar("background_call", default=None)


class BackgroundCall(Awaitable[T]):
    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.is_awaited = False  # until then the episode has other work, and a replay mustn't skip the wait

        async def run() -> T:
            background_call.set(self)
            return await work

        self._task = asyncio.create_task(run())

    def __await__(self) -> Generator[Any, None, T]:
        self.is_awaited = True
        return self._task.__await__()


class Background:
    def __init__(self) -> None:
        self._calls: list[BackgroundCall[Any]] = []

    def start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        self._calls.append(call := BackgroundCall(work))
        return call

    async def finish(self) -> None:
        calls, self._calls = self._calls, []
        await asyncio.gather(*calls, return_exceptions=True)
