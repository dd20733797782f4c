"""The one thread on which models in this process run: a pass mustn't hold the event loop, nor overlap another."""

from __future__ import annotations

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.questions import Backend
from pytest_s1a.core.text import printable
from pytest_s1a.recording import skipping
from pytest_s1a.recording.runtime import fulfil

_Job = tuple[Callable[[], Any], Future[Any]]

_pass_began: float | None = None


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
    """How long the pass has been running that `backend`'s next one would have to wait for."""
    began = _pass_began
    return 0.0 if began is None or inspect.iscoroutinefunction(backend.decide) else time.monotonic() - began


async def becomes_free(seconds: float) -> bool:
    """A pass can't be cancelled. Wait for one that was given up, or the next episode's clock would."""
    try:
        await asyncio.wait_for(_run(lambda: None), seconds)
    except TimeoutError:
        return False
    return True


async def _run(work: Callable[[], Any]) -> Any:
    result: Future[Any] = Future()
    _jobs().put((work, result))
    with skipping.real_time():
        return await asyncio.wrap_future(result)


@cache
def _jobs() -> queue.SimpleQueue[_Job]:
    jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()

    def serve() -> None:
        global _pass_began
        while True:
            work, result = jobs.get()
            _pass_began = time.monotonic()
            fulfil(result, work, BaseException)
            _pass_began = None

    # Unlike an executor's, a daemon thread that hangs lets the process exit.
    threading.Thread(target=serve, name="s1a-model", daemon=True).start()
    return jobs
