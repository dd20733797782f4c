"""An event loop whose time can skip ahead, so that a replayed call takes its recorded latency without the wait.

A replayed call sleeps as a live one would wait. When nothing else is left to do, the loop's time moves to its next
timer. Calls that overlap, timeouts and the agent's own sleeps thus fall in the order that they had when live.
"""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

if sys.platform == "win32":  # only this kind can start the browser's process there
    from asyncio import IocpProactor as _Selector
    from asyncio import ProactorEventLoop as _Loop
else:
    from asyncio import SelectorEventLoop as _Loop
    from selectors import DefaultSelector as _Selector

_skipped = 0.0


def now() -> float:
    return time.perf_counter() + _skipped


def _skip(seconds: float) -> None:
    global _skipped
    _skipped += seconds


class SkippingLoop(_Loop):
    def __init__(self) -> None:
        self.sleepers: list[Callable[[], bool]] = []  # each says whether its sleep may be cut short now
        self.outside_work = 0  # what the loop waits for that takes real time: a thread, a live call
        loop = self

        class Selector(_Selector):
            def select(self, timeout: float | None = None) -> Any:
                if not timeout or loop.outside_work or not any(may_skip() for may_skip in loop.sleepers):
                    return super().select(timeout)
                if not (events := super().select(0)):
                    _skip(timeout)
                return events

        super().__init__(Selector())

    def time(self) -> float:
        return super().time() + _skipped

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        def done(_: object) -> None:
            self.outside_work -= 1

        future: asyncio.Future[Any] = super().run_in_executor(executor, func, *args)
        self.outside_work += 1
        future.add_done_callback(done)
        return future


async def sleep(seconds: float, may_skip: Callable[[], bool] = lambda: True) -> None:
    loop = asyncio.get_running_loop()
    if not isinstance(loop, SkippingLoop):  # an agent's own loop, on which nothing is known to overlap
        _skip(seconds)
        return
    loop.sleepers.append(may_skip)
    try:
        await asyncio.sleep(seconds)
    finally:
        loop.sleepers.remove(may_skip)


@contextmanager
def real_time() -> Iterator[None]:
    """For a wait on something outside the loop, which no skip would bring nearer."""
    loop = asyncio.get_running_loop()
    if isinstance(loop, SkippingLoop):
        loop.outside_work += 1
    try:
        yield
    finally:
        if isinstance(loop, SkippingLoop):
            loop.outside_work -= 1
