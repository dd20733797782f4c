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


def skip(seconds: float) -> None:
    global _skipped
    _skipped += seconds


class SkippingLoop(_Loop):
    def __init__(self) -> None:
        self.sleepers: list[Callable[[], bool]] = []  # each says whether its sleep may be cut short now
        self.outside_work = 0  # what the loop waits for that takes real time: a thread, a live call
        self.watches_files = True
        self._idle_files: set[object] = set()
        loop = self

        class Selector(_Selector):
            def select(self, timeout: float | None = None) -> Any:
                if not timeout or loop.outside_work or not any(may_skip() for may_skip in loop.sleepers):
                    return super().select(timeout)
                if loop.watches_files and loop._files() - loop._idle_files:
                    return super().select(timeout)
                if not (events := super().select(0)):
                    skip(timeout)
                return events

        super().__init__(selector := Selector())
        self._registered: Callable[[], Any] = getattr(selector, "get_map", dict)  # Windows keeps no such list

    def pass_over_open_files(self) -> None:
        """A socket or a pipe that is newly waited on, as by an async tool, is outside work. One that has outlasted a
        replayed call, or was open before the episode, is taken for an idle connection."""
        self._idle_files = self._files()

    def _files(self) -> set[object]:
        return set((self._registered() or {}).values())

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
        skip(seconds)
        return
    loop.sleepers.append(may_skip)
    try:
        await asyncio.sleep(seconds)
    finally:
        loop.sleepers.remove(may_skip)
        loop.pass_over_open_files()


def begin_episode() -> None:
    if isinstance(loop := asyncio.get_running_loop(), SkippingLoop):
        loop.pass_over_open_files()


@contextmanager
def serving_app() -> Iterator[None]:
    """The loop's sockets are then an app's requests, which wait for the replay and not the other way round."""
    loop: Any = asyncio.get_running_loop()
    loop.watches_files = False
    try:
        yield
    finally:
        loop.watches_files = True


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
