"""A decision under `on_error = "chat"`: one try, within the turn's deadline, unless the breaker is open.

Whatever the wall clock settles goes into the cassette: that a decision was late, and that it wasn't sent. A replay
follows the cassette and consults no breaker, so it is the same at any speed, in any order and on any worker.
"""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import ModelError, S1AError, SetupError
from pytest_s1a.core.fallbacks import FALLBACK, LATE, NOT_SENT, Cause, cause_of, error_class
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Reply
from pytest_s1a.core.text import digest
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.post import TIMED_OUT, Response
from pytest_s1a.models.breaker import Breaker
from pytest_s1a.models.fallback_log import FallbackLog
from pytest_s1a.recording import skipping
from pytest_s1a.recording.cassettes.selector import Provisional
from pytest_s1a.recording.cassettes.traffic import Replayer
from pytest_s1a.recording.recorded import RecordedTransport, encode
from pytest_s1a.recording.run_state import RunState


class FellBack(ModelError):
    """The turn is the chat model's now."""

    cause: Cause


@dataclass
class DecisionTurn:
    """What the decision model has done on one turn, which may take several requests."""

    owner: object
    fallback: Fallback | None
    calls: tuple[Call, ...] = ()
    certainty: float = 1.0  # the lowest top probability of its answers
    ticket: int | None = None  # the breaker's, once a request is to go out
    has_failed: bool = False


class _Unstoppable(RunState):
    """It obeys the run's stop, and adds nothing to the failures in a row that would cause one."""

    def __init__(self, run: RunState) -> None:
        super().__init__()
        self._run = run

    def stop_reason(self) -> str | None:
        return self._run.stop_reason()


class Fallback:
    def __init__(self, settings: ModelSettings, transport: RecordedTransport) -> None:
        self.breaker, self.log = Breaker(), FallbackLog(settings.name)
        self._settings, self._transport, self._run = settings, transport, _Unstoppable(transport.run)
        self._occurrences: Counter[str] = Counter()  # only with a cassette, and so for one episode

    def end(self, turn: DecisionTurn, *, is_whole: bool) -> None:
        """The breaker counts turns: a first request that is answered mustn't hide a second that never is."""
        answered = False if turn.has_failed else is_whole or None
        if turn.ticket is not None and self.breaker.report(turn.ticket, answered):
            self.log.breaker_changed(is_open=not answered)
        self.log.flush()

    async def ask_hosted(
        self, turn: DecisionTurn, body: str, send: Callable[[RecordedTransport], Awaitable[Reply]]
    ) -> Reply:
        """`send` makes one try through the transport that it gets."""
        transport, left = self._transport, self._seconds_left(turn)
        traffic = transport.connection.traffic
        if not (isinstance(traffic, Replayer) or transport.is_recorded("decision", body) or self._admits(turn)):
            self._record("decision", body, Response(0.0, failure=NOT_SENT))
            raise self._failure(turn, self._entry("live", 0.0, NOT_SENT))
        own = transport.settings("decision")
        hurried = replace(own, deadline=min(own.deadline, left))
        with self._ledger() as log:
            try:
                reply = await send(replace(transport, settings=lambda role: hurried, log=log, run=self._run))
            except (ModelError, SetupError):
                if not log.calls:  # nothing went out: the cost limit, a run that has stopped, a missing cassette
                    raise
                log.faults.clear()
                call = log.calls.pop()
                is_late = (call.error or "").startswith(TIMED_OUT)
                raise self._failure(turn, replace(call, error=LATE) if is_late else call) from None
            # Also in a replay, where fallback_after may be lower than it was. A stand-in's time is not the model's.
            if reply.calls[-1].seconds > left and not traffic.stand_in:
                raise self._failure(turn, replace(log.calls.pop(), error=LATE))
            return reply

    async def ask_here(
        self, turn: DecisionTurn, asked: Any, send: Callable[[CallLog], Awaitable[Reply]], busy_seconds: float
    ) -> Reply:
        """`busy_seconds` is how long the models' thread has been at its present pass, which nothing can cancel."""
        transport, entry = self._transport, self._cassette_entry(asked)
        if entry is not None and transport.is_recorded("chat", entry):
            missed = self._record("chat", entry, Response(0.0))
            await skipping.sleep(missed.seconds)
        else:
            if isinstance(result := await self._try_here(turn, send, busy_seconds), Reply):
                return result
            missed = result if entry is None else self._record("chat", entry, result)
        raise self._failure(turn, self._entry("local", missed.seconds, missed.failure or LATE))

    async def _try_here(
        self, turn: DecisionTurn, send: Callable[[CallLog], Awaitable[Reply]], busy_seconds: float
    ) -> Reply | Response:
        """The reply, or what the cassette is to keep of its absence. An exception will come again by itself."""
        left = self._seconds_left(turn)
        if isinstance(self._transport.connection.traffic, Replayer | Provisional):
            left = math.inf
        elif not self._admits(turn):
            return Response(0.0, failure=NOT_SENT)
        elif busy_seconds > self._settings.fallback_after:  # jobs would pile up behind it
            return Response(0.0, failure=LATE)
        with self._ledger() as log:
            start = skipping.now()
            try:
                async with asyncio.timeout(left if math.isfinite(left) else None):
                    reply = await send(log)
                if reply.calls[-1].seconds <= left:
                    return reply
            except TimeoutError:
                pass
            except S1AError as error:
                call = log.calls.pop() if log.calls else self._entry("local", 0.0, type(error).__name__)
                raise self._failure(turn, call) from None
            log.calls.clear()
            return Response(skipping.now() - start, failure=LATE)

    def _seconds_left(self, turn: DecisionTurn) -> float:
        """By the ledger and not by the clock, so that a replay works out the same."""
        return max(self._settings.fallback_after - math.fsum(call.seconds for call in turn.calls), 0.0)

    def _admits(self, turn: DecisionTurn) -> bool:
        if turn.ticket is None:
            turn.ticket = self.breaker.admit()
        return turn.ticket is not None

    @contextmanager
    def _ledger(self) -> Iterator[CallLog]:
        """A ledger for one request. What is left in it at the end goes into the real one."""
        real, log = self._transport.log, CallLog()
        log.step, log.notes = real.step, real.notes
        try:
            yield log
        finally:
            for call in log.calls:
                real.add(call)
            for fault in log.faults:
                real.fail(fault)

    def _cassette_entry(self, asked: Any) -> str | None:
        """A model in this process has no role in a cassette, so its late turns stand among the chat model's."""
        transport = self._transport
        if (file := transport.connection.traffic.file) is None:
            return None
        with transport.clock.paused():
            self._occurrences[key := digest(file.normalize(encode(asked)))] += 1
            return encode({"not_decided_in_process": asked, "occurrence": self._occurrences[key]})

    def _record(self, role: Role, request: str, response: Response) -> Response:
        """Put `response` into the cassette, unless that has one for the request. Returns the one that counts."""
        connection = self._transport.connection
        with self._transport.clock.paused():
            exchange = connection.traffic.begin(role, connection.mask(request), False)
            exchange.keep(response := exchange.recorded or response, answered=False)
        return response

    def _entry(self, source: Literal["live", "local"], seconds: float, error: str) -> Call:
        return Call("decision", FALLBACK, source, seconds, seconds, error=error, step=self._transport.log.step)

    def _failure(self, turn: DecisionTurn, call: Call) -> FellBack:
        """It is in the ledger and the log from here on."""
        if call.error == NOT_SENT:
            call = replace(call, input_tokens=0, output_tokens=0, cost_usd=0.0)
        call = self._transport.log.add(replace(call, purpose=FALLBACK))
        failure = FellBack(f"{self._settings.name}: {call.error}")
        failure.calls, failure.cause, turn.has_failed = (call,), cause_of(call), True
        kind = error_class(call.error or "")
        self.log.fell_back(f"{failure.cause} ({kind})" if kind else failure.cause)
        return failure
