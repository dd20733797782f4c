"""The thread on which models in this process run, so that a pass doesn't hold the event loop.

Where passes are timed, they mustn't overlap. In production, `at_once` of them may, each on a thread of its own.
"""

from __future__ import annotations

import asyncio
import inspect
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache
from typing import Any, NamedTuple

from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.questions import Backend
from pytest_s1a.core.text import printable

_NEW_WEIGHT = 0.2  # of the last pass in the usual time of one


async def decide(backend: Backend, state: Any, questions: Any, at_once: int = 1) -> Any:
    try:
        if inspect.iscoroutinefunction(backend.decide):
            return await backend.decide(state, questions)
        return await _run(lambda: backend.decide(state, questions), at_once)
    except S1AError:
        raise
    except Exception as error:
        raise ModelError(printable(f"{type(error).__name__}: {error}", 300)) from error


class Load(NamedTuple):
    """What a new pass would meet on the thread that is least in its way."""

    running: float = 0.0  # seconds since the present pass began
    usual: float = 0.0  # seconds for a recent pass
    ahead: int = 0  # passes, the present one included


def load(backend: Backend, at_once: int = 1) -> Load:
    return Load() if inspect.iscoroutinefunction(backend.decide) else _threads(at_once).load()


async def becomes_free(seconds: float) -> bool:
    """Wait for a pass that was given up, which can't be cancelled, so that the next episode's clock doesn't."""
    try:
        await asyncio.wait_for(_run(lambda: None, 1), seconds)
    except TimeoutError:
        return False
    return True


async def _run(work: Callable[[], Any], at_once: int) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_threads(at_once), work)


class _DaemonThreads(Executor):
    """Unlike a thread of the standard executor, one that hangs lets the process exit."""

    def __init__(self, count: int) -> None:
        self._pass_began = [math.inf] * count  # by thread, unless it is idle
        self._usual_seconds = 0.0
        self._unfinished: set[Future[Any]] = set()
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        for number in range(count):
            threading.Thread(target=self._serve, args=[number], name="s1a-model", daemon=True).start()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        result: Future[Any] = Future()
        self._unfinished.add(result)
        result.add_done_callback(self._unfinished.discard)
        self._jobs.put((work, result))
        return result

    def load(self) -> Load:
        running = max(time.monotonic() - max(self._pass_began), 0.0)
        return Load(running, self._usual_seconds, len(self._unfinished) // len(self._pass_began))

    def _serve(self, number: int) -> None:
        while True:
            work, result = self._jobs.get()
            began = self._pass_began[number] = time.monotonic()
            fulfil(result, work, BaseException)
            if not result.cancelled():
                self._usual_seconds += _NEW_WEIGHT * (time.monotonic() - began - self._usual_seconds)
            self._pass_began[number] = math.inf


_threads = cache(_DaemonThreads)


def fulfil(result: Future[Any], work: Callable[[], Any], passing_on: type[BaseException] = Exception) -> None:
    """Give `result` what `work` returns, or what it raises of `passing_on`, unless it was cancelled."""
    try:
        if result.set_running_or_notify_cancel():
            result.set_result(work())
    except StopIteration:  # a future can't carry it
        result.set_exception(RuntimeError("StopIteration was raised"))
    except passing_on as error:
        result.set_exception(error)
