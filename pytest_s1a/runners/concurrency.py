"""Independent requests, several in flight, with a ledger and a clock that read as if they had gone one by one."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from pytest_s1a.core import skipping
from pytest_s1a.core.episode import Call
from pytest_s1a.models.client import ModelClient
from pytest_s1a.transport.call_log import CallLog

T = TypeVar("T")

_ROUNDS_BEFORE_GROWING = 10  # after a 429: each further one uses up a request's retries


class _Window:
    """How many jobs may be in flight. It starts at one, so that a wrong key or a price shows before many calls go."""

    def __init__(self, log: CallLog, most: int) -> None:
        self.size, self._most, self._log = 1, most, log
        self._read, self._calm, self._was_limited = len(log.calls), 0, False

    def update(self, in_flight: int) -> None:
        """Call it when a job has ended, with the number that were in flight until then."""
        new = list(islice(reversed(self._log.calls), len(self._log.calls) - self._read))
        self._read += len(new)
        if any(call.source == "live" and (call.error or "").startswith("HTTP 429") for call in new):
            if in_flight <= self.size:  # else these are from before it was last halved
                self.size = max(1, self.size // 2)
            self._calm, self._was_limited = 0, True
            return
        self._calm += 1
        if not self._was_limited or self._calm >= _ROUNDS_BEFORE_GROWING * self.size:
            self.size, self._calm = min(self.size + 1, self._most), 0


async def run_each(client: ModelClient, jobs: Iterable[T], work: Callable[[T], Awaitable[None]], most: int) -> None:
    """After an error no job starts, and those in flight end first: they are paid for."""
    if most == 1:
        for job in jobs:
            await work(job)
        return
    window, flying = _Window(client.log, most), set[asyncio.Future[None]]()
    errors: list[BaseException] = []

    async def one_ends() -> None:
        ended, _ = await asyncio.wait(flying, return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            window.update(len(flying))
            flying.remove(task)
            errors.extend([error] if (error := task.exception()) else [])

    try:
        for job in jobs:
            flying.add(asyncio.ensure_future(work(job)))
            while len(flying) >= window.size:
                await one_ends()
            if errors:
                break
        while flying:
            await one_ends()
    finally:
        for task in flying:
            task.cancel()
        await asyncio.gather(*flying, return_exceptions=True)
    if errors:
        raise errors[0]
    one_by_one = math.fsum(max(call.seconds, call.waited) for call in client.log.calls)
    await skipping.sleep(max(one_by_one - client.clock.now(), 0.0))


def in_flight(client: ModelClient, wanted: int) -> int:
    """A model in this process answers one request at a time, and its queue would count as its latency."""
    return 1 if client.is_rule or client.backend is not None else wanted


def number_steps(log: CallLog, steps: Iterable[Sequence[Call]]) -> None:
    """Put the ledger in the order of `steps`, the calls of each step, and give each call its step's number."""
    numbers = {id(call): number for number, calls in enumerate(steps) for call in calls}
    calls = [replace(call, step=numbers.get(id(call), call.step)) for call in log.calls]
    log.calls.clear()
    log.calls.extend(sorted(calls, key=lambda call: call.step))
