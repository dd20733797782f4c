"""The transport of an episode: through its cassette, under the cost limit, and onto its clock."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http import failures
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.endpoints import OPENROUTER, HostedModel, origin_of
from pytest_s1a.http.post import CANCELLED, Response, relay_again
from pytest_s1a.http.transport import Answered, Attempt, Request, Transport
from pytest_s1a.recording import skipping, timeouts
from pytest_s1a.recording.background import background_call
from pytest_s1a.recording.cassettes.traffic import Playback
from pytest_s1a.recording.clock import Clock, OutOfTime
from pytest_s1a.recording.congestion import Congestion
from pytest_s1a.recording.connection import Connection
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.overlap import Overlap
from pytest_s1a.recording.run_state import RunState
from pytest_s1a.wires.usage import Usage

T = TypeVar("T")

_CHARACTERS_PER_TOKEN = 3  # fewer than in English, so that an estimate errs on the dear side
_POLL_SECONDS = 0.02
_SLACK_SECONDS = 1.0  # for a deadline to strike before the episode's limit does, or a caller's timeout in replay

is_own_call = ContextVar("is_own_call", default=False)  # while a call of an episode's is on its way out


class RecordedTransport(Transport):
    def __init__(
        self,
        connection: Connection,
        settings: Callable[[str], ModelSettings],
        log: CallLog,
        cost_limit: CostLimit | None,
        run: RunState,
    ) -> None:
        super().__init__(connection.endpoints, settings, log)
        self.connection = connection
        self.endpoints = connection.endpoints
        self.clock = Clock()
        self.run = run
        self.called: dict[str, None] = {}  # the endpoints' names, in the order of their first calls
        self.overlap: Overlap | None = None  # while independent calls are in flight, which the ledger shows one by one
        self.congestion: Congestion | None = None  # kept by the runners that can have such calls
        self._cost_limit = cost_limit
        self._episode = uuid4().hex
        self._may_have_streak = True

    def with_own_ledger(self) -> RecordedTransport:
        """Return a transport for the same cassette and cost limit, with a clock that never runs."""
        twin = RecordedTransport(self.connection, self.settings, CallLog(), self._cost_limit, self.run)
        twin.mask = self.mask
        twin._episode = self._episode
        return twin

    @property
    def models(self) -> Mapping[str, HostedModel]:
        return self.connection.traffic.models

    async def connect(self) -> None:
        if not self.connection.traffic.replays:
            await super().connect()

    def is_recorded(self, target: str, body: str) -> bool:
        with self.clock.paused():
            return self.connection.traffic.has(target, self.mask(body))

    async def request(self, request: Request, read: Callable[[Any], T]) -> Answered[T]:
        try:
            async with self.overlap.lock_of(request.body) if self.overlap else nullcontext():
                answered = await super().request(request, read)
            self._note(request, answered.calls[-1], None)
        except (SetupError, CassetteError) as error:
            self.log.fail(error)
            raise
        return answered

    def account(self, target: str, attempt: Attempt, error: str | None) -> Call:
        self.called[target] = None
        with self.clock.paused():
            return super().account(target, attempt, error)

    def _next_pause(self, request: Request, response: Response, retries_made: int) -> float | None:
        if self.connection.traffic.replays:  # it tries as often as the recording did
            return 0.0 if self.is_recorded(request.target, request.body) else None
        pause = response.retry_pause(retries_made)
        if pause is None or pause < self.clock.limit:
            return pause
        return None if response.asks_to_wait else self.clock.limit

    def _failure(self, request: Request, response: Response, calls: tuple[Call, ...]) -> Exception:
        failure = super()._failure(request, response, calls)
        if not (isinstance(failure, SetupError) or failures.may_be_quirk(response)):
            self._note(request, calls[-1], str(failure))
        return failure

    def _note(self, request: Request, call: Call, failure: str | None) -> None:
        """Count failures in a row. A replayed answer ends them too: on a second run, only what failed goes out."""
        if not request.has_fallback and (call.source == "live" or (failure is None and self._may_have_streak)):
            self._may_have_streak = failure is not None
            with self.clock.paused():
                self.run.note(self.settings(request.target).name, failure)

    async def _attempt(self, request: Request, pause: float, *, may_retry: bool) -> Attempt:
        """Replay one try, or send it. A failing server's time counts in the seconds, but not against the limit."""
        clock = self.clock
        background = background_call.get()
        before = clock.now()
        step = self.log.step
        with clock.paused():
            playback = self.connection.traffic.begin(request.target, self.mask(request.body), request.wire)
        recorded = playback.recorded
        reservation = None if recorded else await self._reserve(request, pause)
        pause = recorded.pause if recorded else pause
        start = skipping.now()

        def attempt(response: Response) -> Attempt:
            # The clock stands still for the other calls' bookkeeping, which would hide a part of this one's wait.
            waited = pause + response.seconds if self.overlap else clock.now() - before
            call = Call(request.role, request.purpose, "replay" if recorded else "live", response.seconds, waited)
            call = replace(call, waited=0.0 if background else waited, step=step)
            return Attempt(response, call, partial(self._settle, request.target, playback, response, reservation))

        try:
            if not background:
                clock.allow(pause)
            response = await (self._replay(request, playback) if recorded else self._send(request, pause, may_retry))
        except (asyncio.CancelledError, OutOfTime):
            response = recorded or Response(max(skipping.now() - start - pause, 0.0), failure=CANCELLED, pause=pause)
            if recorded is None or recorded.seconds:
                self.account(request.target, attempt(response), CANCELLED)
            raise
        if self.congestion is not None:
            self.congestion.add(request.role, response)
        return attempt(response)

    async def _send(self, request: Request, pause: float, may_retry: bool) -> Response:
        post = partial(self._post_within_episode, request, may_retry and not background_call.get())
        with skipping.real_time():
            await asyncio.sleep(pause)
            queue = self.overlap and self.overlap.queues[request.target]
            return replace(await (queue.send(post, may_retry=may_retry) if queue else post()), pause=pause)

    async def _post_within_episode(self, request: Request, outlast_hang: bool) -> Response:
        """Send one try. One that hangs is given up just as the episode would end, so that it can be tried again."""
        clock = self.clock
        deadline = self._deadline(request)
        left = clock.left()
        takes_the_rest = outlast_hang and left <= deadline + _SLACK_SECONDS
        would_hang = takes_the_rest and left >= timeouts.hung_after(clock.limit, self.log.calls, request.role)
        slack = _SLACK_SECONDS if would_hang else 0
        clock.allow(slack)
        token = is_own_call.set(True)
        try:
            response = await self._post(request, min(deadline, left) if slack else deadline)
            if not background_call.get() and failures.is_transient(response):
                clock.allow(response.seconds)
            return response
        finally:
            is_own_call.reset(token)
            clock.allow(-slack)

    async def _replay(self, request: Request, playback: Playback) -> Response:
        background = background_call.get()
        recorded = playback.recorded
        assert recorded is not None

        def may_skip() -> bool:
            return background.is_awaited if background else playback.may_end()

        if not (background or playback.answered or recorded.failure == CANCELLED) and failures.is_transient(recorded):
            self.clock.allow(recorded.seconds)
        await skipping.sleep(recorded.pause + recorded.seconds, may_skip)
        if recorded.failure != CANCELLED:
            if request.relay is not None:
                relay_again(recorded, request.relay)
            return recorded
        # Whoever cancelled it then will do so again: the agent's own timeout, or the episode's.
        await skipping.sleep(_SLACK_SECONDS, may_skip)
        playback.check_times_out(self.clock.limit)
        if math.isfinite(left := self.clock.left()):
            await skipping.sleep(left + _SLACK_SECONDS)
        raise OutOfTime

    async def _reserve(self, request: Request, pause: float) -> int | None:
        """Wait until the cost limit lets a live call start, and return its reservation."""
        target = request.target
        name = self.settings(target).name
        with self.clock.paused(), skipping.real_time():
            while not (reason := self.run.stop_reason()):
                if self._cost_limit is None:
                    return None
                usage = Usage(input_tokens=len(request.body) // _CHARACTERS_PER_TOKEN, output_tokens=0)
                estimate = self.price(target).cost(usage) or 0.0
                seconds = pause + self._deadline(request) + _SLACK_SECONDS
                if reservation := self._cost_limit.reserve(self._episode, name, estimate, seconds):
                    if not self._has_price(target) and self.endpoints[target].origin != origin_of(OPENROUTER):
                        self._cost_limit.warn_unpriced(name)
                    return reservation
                await asyncio.sleep(_POLL_SECONDS)
        raise SetupError(reason)

    def _settle(self, target: str, playback: Playback, response: Response, reservation: int | None, call: Call) -> None:
        if self._cost_limit is not None and reservation is not None:
            self._cost_limit.settle(reservation, call.cost_usd or 0.0)
            if call.cost_usd is None and call.error is None and self._has_price(target):
                self._cost_limit.warn_uncounted(self.settings(target).name)
        if response is not playback.recorded:  # a model may repeat a tool's key
            response = replace(response, body=self.mask(response.body))
        playback.keep(response, answered=call.error is None)

    def _has_price(self, target: str) -> bool:
        """Tell whether calls can be priced. Where an app names the model, only the reply shows if it is listed."""
        price = self.price(target)
        return price.known or (price.listed is not None and not self.models[target].asked)
