"""The one thread on which models in this process run: a pass mustn't hold the event loop, nor overlap another."""

from __future__ import annotations

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache
from typing import Any

from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.questions import Backend
from pytest_s1a.core.text import printable


async def decide(backend: Backend, state: Any, questions: Any) -> Any:
    try:
        if inspect.iscoroutinefunction(backend.decide):
            return await backend.decide(state, questions)
        return await _run(lambda: backend.decide(state, questions))
    except S1AError:
        raise
    except Exception as error:
        raise ModelError(printable(f"{type(error).__name__}: {error}", 300)) from error


def busy_seconds(backend: Backend) -> float:
    """Return how long the pass has been running that `backend`'s next one would have to wait for."""
    began = _thread().pass_began
    return 0.0 if began is None or inspect.iscoroutinefunction(backend.decide) else time.monotonic() - began


async def becomes_free(seconds: float) -> bool:
    """Wait for a pass that was given up, which can't be cancelled, so that the next episode's clock doesn't."""
    try:
        await asyncio.wait_for(_run(lambda: None), seconds)
    except TimeoutError:
        return False
    return True


async def _run(work: Callable[[], Any]) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_thread(), work)


class _DaemonThread(Executor):
    """Unlike a thread of the standard executor, one that hangs lets the process exit."""

    def __init__(self) -> None:
        self.pass_began: float | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="s1a-model", daemon=True).start()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        result: Future[Any] = Future()
        self._jobs.put((work, result))
        return result

    def _serve(self) -> None:
        while True:
            work, result = self._jobs.get()
            self.pass_began = time.monotonic()
            fulfil(result, work, BaseException)
            self.pass_began = None


_thread = cache(_DaemonThread)


def fulfil(result: Future[Any], work: Callable[[], Any], passing_on: type[BaseException] = Exception) -> None:
    """Give `result` what `work` returns, or what it raises of `passing_on`, unless it was cancelled."""
    try:
        if result.set_running_or_notify_cancel():
            result.set_result(work())
    except StopIteration:  # a future can't carry it
        result.set_exception(RuntimeError("StopIteration was raised"))
    except passing_on as error:
        result.set_exception(error)
