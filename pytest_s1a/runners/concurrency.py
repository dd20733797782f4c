"""Independent requests, several in flight, with a ledger and a clock that read as if they had gone one by one."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.recording import skipping
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.recording.congestion import Congestion
from pytest_s1a.recording.overlap import Overlap
from pytest_s1a.runners import progress
from pytest_s1a.runners.episode_builder import EpisodeBuilder

T = TypeVar("T")

_SPREAD = 0.6  # of an even spacing; the rest is room to catch up, and for timers that round up
_MAX_GAP_SECONDS = 0.005  # well over the CPU time of a call
_ONE_AT_A_TIME = (
    "calls go one at a time; --s1a-concurrency=32, or --concurrency 32 of an s1a command, keeps several in flight"
)


class _Window:
    """How many jobs may be in flight: one until an answer has come, so that a wrong key or a price shows first."""

    def __init__(self, log: CallLog, most: int) -> None:
        self.size = 1
        self._most = most
        self._log = log
        self._read = len(log.calls)
        self._quickest = math.inf  # of the live answers

    @property
    def gap(self) -> float:
        """The least time between two starts. Calls that set out together come back together, and the wait for each
        other's turn on the event loop would count as their latency."""
        return min(_SPREAD * self._quickest / self._most, _MAX_GAP_SECONDS) if self._quickest < math.inf else 0.0

    def update(self, ended: int) -> None:
        """Take note of the jobs that have `ended` since the last update."""
        new = list(islice(reversed(self._log.calls), len(self._log.calls) - self._read))
        self._read += len(new)
        answers = [call for call in new if not call.error]
        self._quickest = min([self._quickest, *(call.seconds for call in answers if call.source == "live")])
        self.size = self._most if answers else min(self.size + ended, self._most)


async def run_each(client: RecordedClient, jobs: Iterable[T], work: Callable[[T], Awaitable[None]], most: int) -> None:
    """After an error no job starts, and those in flight end first: they are paid for."""
    client.transport.congestion = client.transport.congestion or Congestion()  # a cassette may hold some too
    if most == 1:
        for job in jobs:
            await work(job)
        return
    overlap = client.transport.overlap = Overlap(client.clock)
    window = _Window(client.log, most)
    flying: set[asyncio.Future[None]] = set()
    errors: list[BaseException] = []
    one_ended = asyncio.Event()  # asyncio.wait would subscribe to every task anew, for each one that ends

    def take_ended() -> None:
        one_ended.clear()
        ended = [task for task in flying if task.done()]
        window.update(len(ended))
        flying.difference_update(ended)
        errors.extend(error for task in ended if (error := task.exception()))

    try:
        for job in jobs:
            flying.add(started := asyncio.ensure_future(work(job)))
            started.add_done_callback(lambda _: one_ended.set())
            if gap := window.gap:
                await asyncio.sleep(gap)
                take_ended()
            while (len(flying) >= min(window.size, overlap.room) or overlap.held_back) and not errors:
                await one_ended.wait()
                take_ended()
            if errors:
                break
        while flying:
            await one_ended.wait()
            take_ended()
    finally:
        for task in flying:
            task.cancel()
        await asyncio.gather(*flying, return_exceptions=True)
        client.transport.overlap = None
    if errors:
        raise errors[0]
    one_by_one = math.fsum(max(call.seconds, call.waited) for call in client.log.calls)
    await skipping.sleep(max(one_by_one - client.clock.now(), 0.0))


def in_flight(client: RecordedClient, wanted: int, role: Role = "decision") -> int:
    """A model in this process answers one request at a time, and its queue would count as its latency."""
    return 1 if role == "decision" and (client.is_rule or client.backend is not None) else wanted


def advice_on(client: RecordedClient, wanted: int, role: Role = "decision") -> str | None:
    """For a run that could have several calls in flight, and wasn't asked to."""
    return _ONE_AT_A_TIME if wanted == 1 and in_flight(client, 2, role) > 1 else None


def advice_after(client: RecordedClient, wanted: int, role: Role = "decision") -> list[str]:
    live_seconds = math.fsum(call.seconds for call in client.log.calls if call.source == "live")
    return [advice] if (advice := advice_on(client, wanted, role)) and live_seconds >= progress.LONG_SECONDS else []


def note_congestion(builder: EpisodeBuilder) -> list[str]:
    """Mark an episode whose calls got in each other's way, and say how."""
    notes = congestion.notes() if (congestion := builder.client.transport.congestion) else []
    builder.queued = bool(notes)
    return notes


def number_steps(log: CallLog, steps: Iterable[Sequence[Call]]) -> None:
    """Put the ledger in the order of `steps`, the calls of each step, and give each call its step's number."""
    log.renumber(enumerate(steps))
    calls = sorted(log.calls, key=lambda call: call.step)
    log.calls.clear()
    log.calls.extend(calls)
