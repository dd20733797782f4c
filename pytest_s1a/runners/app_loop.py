"""The event loop of async apps. On ours, a blocking call to the endpoint would stop the server that it waits for."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from pytest_s1a.core.errors import HarnessError

_POLL_SECONDS = 0.01


class _Threads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__()
        self.busy: set[Future[Any]] = set()

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.busy.add(work := super().submit(*args, **kwargs))
        work.add_done_callback(self.busy.discard)
        return work


class AppLoop:
    """One serves the whole process, since an async client belongs to the loop that first used it."""

    def __init__(self) -> None:
        self._loop, self._threads, self._apps = asyncio.new_event_loop(), _Threads(), 0
        self._loop.set_default_executor(self._threads)
        threading.Thread(target=self._loop.run_forever, name="s1a-app", daemon=True).start()

    async def run(self, app: Awaitable[Any]) -> Any:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._run(app), self._loop))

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
