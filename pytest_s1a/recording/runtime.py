"""The process's one event loop, and the way back from it to the test's thread.

The loop has a thread of its own, because the test's thread may already run one (pytest-asyncio, Playwright's sync
API), and because plain environment methods must be free to start theirs.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import inspect
import queue
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any, TypeVar

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.models.local.forward import fulfil
from pytest_s1a.recording import skipping

T = TypeVar("T")

_WATCH_SECONDS = 0.5
_CLEAN_UP_SECONDS = 10.0
_INTERRUPT = getattr(signal, "SIGUSR2", None)  # SIGALRM is pytest-timeout's; Windows has neither

_loop: asyncio.AbstractEventLoop | None = None
_at_shutdown: list[Callable[[], Coroutine[Any, Any, object]]] = []
_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)


class _Abandoned(BaseException):
    """Raised in a plain method that nobody waits for any more."""


class _Caller:
    """The thread that called `run`. While it waits, it runs the plain functions that the loop hands to it."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self.busy_with: Future[Any] | None = None
        self.abandoned: Future[Any] | None = None
        self.interruptible = _INTERRUPT is not None and threading.current_thread() is threading.main_thread()

    def serve(self, function: Callable[[], Any], result: Future[Any]) -> None:
        with contextlib.suppress(_Abandoned):
            self.busy_with = result
            try:
                fulfil(result, function)
            finally:
                self.busy_with = None

    async def call(self, function: Callable[[], Any]) -> Any:
        result: Future[Any] = Future()
        self.inbox.put((function, result))
        try:
            return await asyncio.wrap_future(result)
        except asyncio.CancelledError:
            self.abandoned = result
            if _INTERRUPT is not None and self.interruptible and self.busy_with is result:
                signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
            raise

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if _INTERRUPT is None or not self.interruptible:
            yield
            return
        previous = signal.signal(_INTERRUPT, self._interrupted)
        try:
            yield
        finally:
            self.interruptible = False
            signal.signal(_INTERRUPT, previous)

    def _interrupted(self, *_: object) -> None:
        if self.busy_with is not None and self.busy_with is self.abandoned:
            raise _Abandoned


def run(coroutine: Coroutine[Any, Any, T], *, overdue: Callable[[], bool] = lambda: False) -> T:
    """Run `coroutine` on the loop and wait for it. Once `overdue()` says so, the loop counts as stuck."""
    global _loop
    if _loop is None:
        _loop = skipping.SkippingLoop()
        threading.Thread(target=_loop.run_forever, name="s1a", daemon=True).start()
    caller = _Caller()
    outcome: Future[T] = Future()

    async def main() -> None:
        _caller.set(caller)
        try:
            outcome.set_result(await coroutine)
        except BaseException as error:  # such as pytest's Skipped, or SystemExit, which would end the loop
            outcome.set_exception(error)
        caller.inbox.put(None)

    with caller.listening():
        task = asyncio.run_coroutine_threadsafe(main(), _loop)
        try:
            while not outcome.done():
                try:
                    job = caller.inbox.get(timeout=_WATCH_SECONDS)
                except queue.Empty:
                    if overdue():
                        break
                else:
                    if job is not None:
                        caller.serve(*job)
        except BaseException:
            task.cancel()
            wait([outcome], _CLEAN_UP_SECONDS)
            raise
    if not outcome.done():
        task.cancel()
        _loop = None
        _at_shutdown.clear()
        raise HarnessError(
            "an async method held the event loop past the timeout, or ignored its cancellation. "
            "Make a method that blocks a plain one, or await asyncio.to_thread() in it."
        )
    return outcome.result()


async def call(function: Callable[..., Any], *args: Any, waits_for_models: bool = False) -> Any:
    """Call a user's function: a plain one on the thread that called `run`, an async one here.

    No replayed wait is skipped while a plain one works, unless it is the one that `waits_for_models`.
    """
    caller = _caller.get()
    if caller is None or inspect.iscoroutinefunction(function):
        result = function(*args)
    else:
        with contextlib.nullcontext() if waits_for_models else skipping.real_time():
            result = await caller.call(lambda: function(*args))
    return await result if inspect.isawaitable(result) else result


def at_shutdown(close: Callable[[], Coroutine[Any, Any, object]]) -> None:
    _at_shutdown.append(close)


@atexit.register
def shut_down() -> None:
    """Close what was registered, the latest first. The loop stays, for another session in this process."""
    while _at_shutdown:
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        with contextlib.suppress(Exception):
            run(_at_shutdown.pop()(), overdue=lambda: time.monotonic() > deadline)  # noqa: B023
