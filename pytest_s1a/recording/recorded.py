"""The way to an episode's HTTP models: through its cassette, with retries, into its ledger and onto its clock."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import CassetteError, ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.http import failures
from pytest_s1a.http import post as http
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.endpoints import OPENROUTER, origin_of, responses_url
from pytest_s1a.http.ledger_entry import enter
from pytest_s1a.http.post import CANCELLED, Response
from pytest_s1a.http.prices import Price, Usage
from pytest_s1a.recording import skipping
from pytest_s1a.recording.background import background_call
from pytest_s1a.recording.cassettes.traffic import Exchange, Replayer
from pytest_s1a.recording.clock import Clock, OutOfTime
from pytest_s1a.recording.congestion import Congestion
from pytest_s1a.recording.connection import Connection
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.overlap import Overlap
from pytest_s1a.recording.run_state import RunState

T = TypeVar("T")
Answered = tuple[T, tuple[Call, ...]]  # what was read from a reply, and the ledger's entry for each try

_CHARACTERS_PER_TOKEN = 3  # fewer than in English, so that an estimate errs on the dear side
_POLL_SECONDS = 0.02
_SLACK_SECONDS = 1.0  # for a deadline to strike before the episode's limit does, or a caller's timeout in replay


def encode(request: Any) -> str:
    return (
        json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        .encode(errors="replace")
        .decode()
    )


@dataclass
class Delivery:
    """How one request goes out, where that is not the usual way."""

    responses: bool = False  # to the Responses route beside the chat model's own
    relay: http.Relay | None = None
    has_relayed: Callable[[], bool] = lambda: False  # a stream that has begun can't be tried again


_USUAL = Delivery()


@dataclass
class RecordedTransport:
    connection: Connection
    settings: Callable[[Role], ModelSettings]
    clock: Clock
    log: CallLog
    cost_limit: CostLimit | None
    run: RunState
    overlap: Overlap | None = None  # while independent calls are in flight, which the ledger shows one by one
    least_chat_deadline: float = 0.0  # seconds, whatever the settings say
    congestion: Congestion | None = None  # kept by the runners that can have such calls
    _episode: str = field(default_factory=lambda: uuid4().hex)
    _may_have_streak: bool = True

    def price(self, role: Role) -> Price:
        model = self.connection.traffic.models[role]
        return Price.of(self.settings(role), decides=role == "decision", origin=model.origin, model=model.asked)

    def _deadline(self, role: Role) -> float:
        return max(self.settings(role).deadline, self.least_chat_deadline if role == "chat" else 0.0)

    def _has_price(self, role: Role) -> bool:
        """Where an app names the model, only the reply tells whether the provider's list has it."""
        price = self.price(role)
        return price.known or (price.listed is not None and not self.connection.traffic.models[role].asked)

    def is_recorded(self, role: Role, body: str) -> bool:
        with self.clock.paused():
            return self.connection.traffic.has(role, self.connection.mask(body))

    async def request(
        self,
        role: Role,
        body: str,
        read: Callable[[Any], T],
        *,
        purpose: str,
        retries: bool = True,
        via: Delivery = _USUAL,
    ) -> Answered[T]:
        """`read` raises ModelError for an invalid reply. What has failed for good raises RequestFailed."""
        most = self.settings(role).retries if retries else 0
        try:
            async with self.overlap.lock_of(body) if self.overlap else nullcontext():
                return await self._retrying(role, body, read, purpose, most, via)
        except (SetupError, CassetteError) as error:
            self.log.fail(error)
            raise

    async def _retrying(
        self, role: Role, body: str, read: Callable[[Any], T], purpose: str, retries: int, via: Delivery
    ) -> Answered[T]:
        blank = Call(role, purpose, "live", 0.0, 0.0, step=self.log.step)
        pause: float | None = 0.0
        calls: list[Call] = []
        while pause is not None:
            exchange, response, call, number = await self._exchange(body, blank, pause, via, may_retry=retries > 0)
            reply = response.json() if response.ok else None
            try:
                if reply is None or (isinstance(reply, dict) and reply.get("error")):
                    raise ModelError(response.complaint())
                result = read(reply)
            except ModelError as error:
                calls.append(self._account(exchange, response, replace(call, error=str(error)), reply, number))
                may_retry = len(calls) <= retries and not via.has_relayed()
                pause = self._next_pause(role, body, response, len(calls) - 1) if may_retry else None
            else:
                calls.append(self._account(exchange, response, call, reply, number))
                self._note(call, None)
                return result, tuple(calls)
        origin = printable(self.connection.traffic.models[role].origin)
        problem = f"{self.settings(role).name} at {origin}: {calls[-1].error}"
        lacks_route = via.responses and failures.lacks_route(response)
        if (
            call.source == "live"
            and not lacks_route
            and (advice := failures.fatal_advice(response, self.connection.endpoints[role]))
        ):
            raise SetupError(f"{problem.rstrip('.')}. {advice}")
        failure = failures.RequestFailed(problem + (f" (after {len(calls)} tries)" if calls[1:] else ""))
        failure.calls, failure.response = tuple(calls), response
        if not (lacks_route or failures.may_be_quirk(response)):
            self._note(call, problem)
        raise failure

    def _next_pause(self, role: Role, body: str, response: Response, retries_made: int) -> float | None:
        if not failures.is_transient(response):
            return None
        if isinstance(self.connection.traffic, Replayer):  # it tries as often as the recording did
            return 0.0 if self.is_recorded(role, body) else None
        pause = response.retry_pause(retries_made)
        if pause is None or pause < self.clock.limit:
            return pause
        return None if response.asks_to_wait else self.clock.limit

    def _note(self, call: Call, failure: str | None) -> None:
        """A replayed answer ends a run of failures too: on a second run, only the inputs that failed go out."""
        if call.source == "live" or (failure is None and self._may_have_streak):
            self._may_have_streak = failure is not None
            with self.clock.paused():
                self.run.note(self.settings(call.role).name, failure)

    async def _exchange(
        self, body: str, blank: Call, pause: float, via: Delivery, *, may_retry: bool
    ) -> tuple[Exchange, Response, Call, int | None]:
        """One try, and its reservation if it has one. The time that a failing server takes counts in the episode's
        seconds, but not against its limit."""
        role, background, clock = blank.role, background_call.get(), self.clock
        before, number = clock.now(), None
        with clock.paused():
            exchange = self.connection.traffic.begin(role, self.connection.mask(body), via.responses)
        recorded = exchange.recorded
        if recorded is None:
            number = await self._reserve(role, body, pause)
        else:
            pause, blank = recorded.pause, replace(blank, source="replay")
        start = skipping.now()

        def entry(seconds: float) -> Call:
            # The clock stands still for the other calls' bookkeeping, which would hide a part of this one's wait.
            waited = pause + seconds if self.overlap else clock.now() - before
            return replace(blank, seconds=seconds, waited=0.0 if background else waited)

        try:
            if not background:
                clock.allow(pause)
            if recorded is None:
                post = partial(self._post, role, body, via, may_retry and not background)
                with skipping.real_time():
                    await asyncio.sleep(pause)
                    response = await (
                        self.overlap.queues[role].send(post, may_retry=may_retry) if self.overlap else post()
                    )
                response = replace(response, pause=pause)
            else:
                response = await self._replay(exchange, recorded)
                if via.relay is not None:
                    http.relay_again(response, self.connection.endpoints[role], via.relay)
        except (asyncio.CancelledError, OutOfTime):
            response = recorded or Response(max(skipping.now() - start - pause, 0.0), failure=CANCELLED, pause=pause)
            if recorded is None or recorded.seconds:
                self._account(exchange, response, replace(entry(response.seconds), error=CANCELLED), None, number)
            raise
        if self.congestion is not None:
            self.congestion.add(role, response)
        return exchange, response, entry(response.seconds), number

    async def _post(self, role: Role, body: str, via: Delivery, outlast_hang: bool) -> Response:
        """A request that hangs is given up just as the episode would end, so that it can be tried again."""
        endpoint, deadline, clock = self.connection.endpoints[role], self._deadline(role), self.clock
        endpoint = replace(endpoint, url=responses_url(endpoint.url)) if via.responses else endpoint
        left = clock.left()
        takes_the_rest = outlast_hang and left <= deadline + _SLACK_SECONDS
        slack = (
            _SLACK_SECONDS if takes_the_rest and left >= failures.hung_after(clock.limit, self.log.calls, role) else 0
        )
        clock.allow(slack)
        try:
            response = await http.post(endpoint, body, min(deadline, left) if slack else deadline, via.relay)
            if not background_call.get() and failures.is_transient(response):
                clock.allow(response.seconds)
            return response
        finally:
            clock.allow(-slack)

    async def _replay(self, exchange: Exchange, recorded: Response) -> Response:
        background = background_call.get()

        def may_skip() -> bool:
            return background.is_awaited if background else exchange.may_end()

        if not (background or exchange.answered or recorded.failure == CANCELLED) and failures.is_transient(recorded):
            self.clock.allow(recorded.seconds)
        await skipping.sleep(recorded.pause + recorded.seconds, may_skip)
        if recorded.failure != CANCELLED:
            return recorded
        # Whoever cancelled it then will do so again: the agent's own timeout, or the episode's.
        await skipping.sleep(_SLACK_SECONDS, may_skip)
        exchange.check_times_out(self.clock.limit)
        if math.isfinite(left := self.clock.left()):
            await skipping.sleep(left + _SLACK_SECONDS)
        raise OutOfTime

    async def _reserve(self, role: Role, body: str, pause: float) -> int | None:
        settings = self.settings(role)
        with self.clock.paused(), skipping.real_time():
            while not (reason := self.run.stop_reason()):
                if self.cost_limit is None:
                    return None
                price = self.price(role)
                estimate = price.cost(Usage(input_tokens=len(body) // _CHARACTERS_PER_TOKEN, output_tokens=0))
                seconds = pause + self._deadline(role) + _SLACK_SECONDS
                if number := self.cost_limit.reserve(self._episode, settings.name, estimate or 0.0, seconds):
                    if not self._has_price(role) and self.connection.endpoints[role].origin != origin_of(OPENROUTER):
                        self.cost_limit.warn_unpriced(settings.name)
                    return number
                await asyncio.sleep(_POLL_SECONDS)
        raise SetupError(reason)

    def _account(self, exchange: Exchange, response: Response, call: Call, reply: Any, number: int | None) -> Call:
        with self.clock.paused():
            price = self.price(call.role)
            if call.error and failures.is_free(response):
                call, reply = replace(call, input_tokens=0, output_tokens=0, cost_usd=0.0), None
            call = enter(self.log, call, reply, price)
            if self.cost_limit is not None and number is not None:
                self.cost_limit.settle(number, call.cost_usd or 0.0)
                if call.cost_usd is None and call.error is None and self._has_price(call.role):
                    self.cost_limit.warn_uncounted(self.settings(call.role).name)
            exchange.keep(response, answered=call.error is None)
        return call
