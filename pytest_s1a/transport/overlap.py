"""Independent requests in flight at once, and how many of them the server takes."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_POLL_SECONDS = 0.02


class Overlap:
    """Requests that were refused together would be tried again together, and use up their retries. So they queue."""

    def __init__(self) -> None:
        self.room = math.inf  # how many the server was still working on at its latest refusal
        self.held_back = 0  # refused requests that have yet to go again
        self._sent = 0

    def note_refusal(self) -> None:
        self.room = max(self._sent, 1)

    @asynccontextmanager
    async def sending(self, pause: float, *, was_refused: bool) -> AsyncIterator[None]:
        self.held_back += was_refused
        try:
            await asyncio.sleep(pause)
            while was_refused and self._sent >= self.room:
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self.held_back -= was_refused
        self._sent += 1
        try:
            yield
        finally:
            self._sent -= 1
