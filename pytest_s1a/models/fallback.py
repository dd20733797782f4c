"""A decision under `on_error = "chat"`: one try, within the turn's deadline, unless the breaker is open."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.fallbacks import BUSY, FALLBACK, LATE, NOT_SENT, Cause, cause_of, error_class
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question, Reply
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.failures import RequestFailed
from pytest_s1a.http.post import TIMED_OUT, Response
from pytest_s1a.http.transport import Answered, Request, Transport
from pytest_s1a.models.breaker import Breaker
from pytest_s1a.models.fallback_log import FallbackLog
from pytest_s1a.models.local.forward import Load

T = TypeVar("T")
Send = Callable[[CallLog], Awaitable[Reply]]  # asks a model in this process, and enters the call in that ledger

# Of fallback_after. Any queue keeps the model at work, and a short one leaves time for a turn's second request.
_WAITING_SHARE = 0.25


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
    cause: Cause | None = None  # of its fallback


class Fallback:
    def __init__(self, settings: ModelSettings, transport: Transport) -> None:
        self.breaker = Breaker()
        self.log = FallbackLog(settings.name)
        self._settings = settings
        self._transport = transport

    def end(self, turn: DecisionTurn, *, is_whole: bool) -> None:
        """Report a turn to the breaker. A first request that is answered mustn't hide a second that never is.

        A turn that found the model busy says nothing of its health.
        """
        answered = None if turn.cause == "busy" else False if turn.cause else is_whole or None
        if turn.ticket is not None and self.breaker.report(turn.ticket, answered):
            self.log.breaker_changed(is_open=not answered)
        self.log.flush()

    async def ask_hosted(self, turn: DecisionTurn, request: Request, read: Callable[[Any], T]) -> Answered[T]:
        """Make one try, and raise FellBack unless it is answered in time."""
        if not self._may_send(turn, request):
            raise self._failure(turn, self._missed("live", Response(0.0, failure=NOT_SENT)))
        left = self._seconds_left(turn)
        request = replace(request, retries=False, deadline=left, has_fallback=True)
        try:
            answered = await self._transport.request(request, read)
        except RequestFailed as failure:
            call = failure.calls[-1]
            raise self._failure(turn, call, LATE if (call.error or "").startswith(TIMED_OUT) else None) from None
        if self._is_late(answered.calls[-1], left):
            raise self._failure(turn, answered.calls[-1], LATE)
        return answered

    async def ask_here(
        self, turn: DecisionTurn, state: Any, questions: Mapping[str, Question], send: Send, load: Callable[[], Load]
    ) -> Reply:
        """Do the same in this process. `load` gives that of the thread on which the model runs."""
        if isinstance(result := await self._try_here(turn, send, load), Reply):
            return result
        raise self._failure(turn, self._missed("local", result))

    async def _try_here(self, turn: DecisionTurn, send: Send, load: Callable[[], Load]) -> Reply | Response:
        if not self._admits(turn):
            return Response(0.0, failure=NOT_SENT)
        limit = self._settings.fallback_after
        found = load()
        if found.running > limit:  # nothing can cancel that pass, and jobs would pile up
            return Response(0.0, failure=LATE)
        if not turn.calls and found.ahead * found.usual > limit * _WAITING_SHARE:
            return Response(0.0, failure=BUSY)
        result = await self._within(turn, send, self._seconds_left(turn))
        if isinstance(result, Reply):
            return result
        # If passes are quick, its time went on waiting for those of other turns.
        now = load()
        has_queued = found.ahead > 0 and max(now.running, now.usual) < limit / 2
        return replace(result, failure=BUSY) if has_queued else result

    async def _within(self, turn: DecisionTurn, send: Send, seconds: float) -> Reply | Response:
        """Return the reply, or how long was waited for it in vain."""
        ledger = self._transport.log
        own = CallLog()  # a pass that is given up stands in the ledger as late, and not as cancelled
        own.step = ledger.step
        own.notes = ledger.notes
        loop = asyncio.get_running_loop()
        start = loop.time()
        try:
            async with asyncio.timeout(seconds if math.isfinite(seconds) else None):
                reply = await send(own)
            if reply.calls[-1].seconds <= seconds:
                return reply
            own.calls.clear()
        except TimeoutError:
            own.calls.clear()
        except S1AError as error:
            unasked = Response(0.0, failure=type(error).__name__)
            call = ledger.add(own.calls.pop()) if own.calls else self._missed("local", unasked)
            raise self._failure(turn, call) from None
        finally:
            ledger.calls.extend(own.calls)
        return Response(loop.time() - start, failure=LATE)

    def _may_send(self, turn: DecisionTurn, request: Request) -> bool:
        return self._admits(turn)

    def _is_late(self, call: Call, seconds_left: float) -> bool:
        return call.seconds > seconds_left

    def _seconds_left(self, turn: DecisionTurn) -> float:
        """Work out what is left of the deadline, by the ledger and not by the clock, so that a replay agrees."""
        return max(self._settings.fallback_after - math.fsum(call.seconds for call in turn.calls), 0.0)

    def _admits(self, turn: DecisionTurn) -> bool:
        if turn.ticket is None:
            turn.ticket = self.breaker.admit()
        return turn.ticket is not None

    def _missed(self, source: Literal["live", "local"], missed: Response) -> Call:
        """Enter a decision that gave no call of its own."""
        ledger = self._transport.log
        call = Call(
            "decision", FALLBACK, source, missed.seconds, missed.seconds, error=missed.failure, step=ledger.step
        )
        return ledger.add(call)

    def _failure(self, turn: DecisionTurn, call: Call, error: str | None = None) -> FellBack:
        """Mark the ledger's entry as a fallback, and log it."""
        free = {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0.0} if call.error in (NOT_SENT, BUSY) else {}
        call = self._transport.log.amend(call, purpose=FALLBACK, error=error or call.error, **free)
        failure = FellBack(f"{self._settings.name}: {call.error}")
        failure.calls = (call,)
        failure.cause = turn.cause = cause_of(call)
        kind = error_class(call.error or "")
        self.log.fell_back(f"{failure.cause} ({kind})" if kind else failure.cause)
        return failure
