"""The event loop of async apps. On ours, a blocking call to the endpoint would stop the server that it waits for."""

from __future__ import annotations

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.recording import runtime

_POLL_SECONDS = 0.01
_RETURN_SECONDS = 1.0  # for a loop that isn't blocked to notice that its app was given up


class _Threads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__()
        self.busy: set[Future[Any]] = set()

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.busy.add(work := super().submit(*args, **kwargs))
        work.add_done_callback(self.busy.discard)
        return work


class AppLoop(ABC):
    """Runs an app's coroutines, and knows whether any of their work goes on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._threads = _Threads()
        self._apps = 0
        loop.set_default_executor(self._threads)

    @abstractmethod
    async def run(self, app: Awaitable[Any]) -> Any: ...

    async def becomes_idle(self, seconds: float) -> bool:
        """A cancellation only asks, and reaches no thread."""
        deadline = time.monotonic() + seconds
        while (is_busy := self._apps or self._threads.busy) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return not is_busy

    async def _run(self, app: Awaitable[Any]) -> Any:
        self._apps += 1
        before = asyncio.all_tasks()
        try:
            return await app
        except asyncio.CancelledError:
            for task in (spawned := asyncio.all_tasks() - before):
                task.cancel()
            await asyncio.gather(*spawned, return_exceptions=True)
            raise
        except (SystemExit, KeyboardInterrupt) as error:  # either would end the loop
            raise HarnessError(f"the app ended with {error!r}.") from None
        finally:
            self._apps -= 1


class ThreadLoop(AppLoop):
    """A loop on a thread of its own. One serves the process, since an async client stays with its first loop."""

    def __init__(self) -> None:
        super().__init__(asyncio.new_event_loop())
        threading.Thread(target=self._loop.run_forever, name="s1a-app", daemon=True).start()

    async def run(self, app: Awaitable[Any]) -> Any:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._run(app), self._loop))


class BorrowedLoop(AppLoop):
    """The loop of an async test or fixture. `drive` runs it on the test's thread until an awaitable is done."""

    def __init__(self, loop: asyncio.AbstractEventLoop, drive: Callable[[Awaitable[Any]], Any]) -> None:
        super().__init__(loop)
        self._drive = drive
        self._given_up = loop.create_future()
        self._driving: asyncio.Task[Any] | None = None

    async def run(self, app: Awaitable[Any]) -> Any:
        def drive() -> Any:
            started.append(task := self._loop.create_task(self._run(app)))
            self._drive(asyncio.wait([task, self._given_up], return_when=asyncio.FIRST_COMPLETED))
            return task.result() if task.done() and not task.cancelled() else None

        started: list[asyncio.Task[Any]] = []
        self._driving = asyncio.create_task(runtime.call(drive, waits_for_models=True))
        try:
            # To cancel the driving would interrupt the test's thread in the middle of its loop.
            return await asyncio.shield(self._driving)
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(lambda: started[0].cancel())
            raise

    async def becomes_idle(self, seconds: float) -> bool:
        if not (is_idle := await super().becomes_idle(seconds)) and self._driving:
            self._loop.call_soon_threadsafe(self._given_up.cancel)
            await asyncio.wait([self._driving], timeout=_RETURN_SECONDS)
            self._driving.cancel()  # if it goes on, the app is blocking the loop, and is interrupted where it stands
        return is_idle
