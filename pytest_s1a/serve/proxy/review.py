"""What follows a turn, off its request's path: the other model's answer, and the line in the log."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from opentelemetry import metrics

from pytest_s1a import wires
from pytest_s1a.core.episode import Call, total
from pytest_s1a.decide.agreement import same_answer
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.router import Router
from pytest_s1a.http.failures import RequestFailed, is_transient
from pytest_s1a.models.hosted.app_request import app_request
from pytest_s1a.serve.app_turns import AppTurn
from pytest_s1a.serve.proxy.turn_log import TurnLog

MAX_WAITING = 256
_MAX_WAITING_BYTES = 32 * 2**20  # of requests
_AT_ONCE = 16
_WARNING_SECONDS = 60.0

log = logging.getLogger("pytest_s1a")


@dataclass
class ServedTurn:
    turn: AppTurn
    size: int
    is_sampled: bool
    conversation: str | None
    record: TurnRecord | None = None
    reply: dict[str, Any] | None = None  # what the client got, on its own wire

    def keep(self, record: TurnRecord) -> None:
        self.record = record


@dataclass
class _Line:
    """A line's "response" is only ever the chat model's answer to a request that no decision had narrowed."""

    served: ServedTurn
    about: dict[str, Any]  # under "s1a"
    chat: dict[str, Any]


class Review:
    """In `shadow`, each turn is then put to the decision model. Otherwise a sampled turn in which that model had a
    part is put to the chat model."""

    def __init__(self, router: Router, turn_log: TurnLog | None, *, shadow: bool, share: float) -> None:
        self._router, self._log, self._shadow = router, turn_log, shadow
        self._share = 1.0 if shadow or not router.client.decides else share
        self.counts: Counter[str] = Counter()
        self._waiting: dict[asyncio.Task[None], int] = {}  # with each one's bytes
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._warned: dict[str, float] = {}
        meter = metrics.get_meter("pytest_s1a")
        self._outcomes = meter.create_counter("s1a.reviews", "{turn}", "Shadow decisions and checks, by outcome")
        self._cost = meter.create_counter("s1a.check.cost", "{USD}", "Dollars for checks, where they are known")
        self._unpriced = meter.create_counter("s1a.check.cost.unknown", "{turn}", "Checks that this cost leaves out")

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def draw(self) -> bool:
        """Whether a turn is in the audit's sample. That is settled before anyone answers, also when the queue is
        full: to drop only checks would leave the sample short of the turns that can disagree."""
        if random.random() >= self._share:
            return False
        return self._shadow or self._has_room()

    def add(self, served: ServedTurn) -> None:
        record = served.record
        if record is None or not (self._log or self._shadow or served.is_sampled):
            return None
        line = _Line(served, {}, {"error": record.error} if record.error else {})
        if record.error is not None:
            return self._write(line)
        if record.answered_by == "chat":
            assert record.chat is not None
            line.chat = {"response": served.reply, "dollars": record.chat.cost_usd, "seconds": record.chat.seconds}
        else:
            line.about["answer"] = _message(served.reply)
        if self._shadow:
            if self._has_room():
                return self._start(self._decide, line)
            line.about["review"] = "dropped"
        elif served.is_sampled and record.answered_by != "chat":
            return self._start(self._check, line)
        return self._write(line)

    async def close(self) -> None:
        for task in self._waiting:
            task.cancel()
        await asyncio.gather(*self._waiting, return_exceptions=True)

    def _has_room(self) -> bool:
        if len(self._waiting) < MAX_WAITING and sum(self._waiting.values()) < _MAX_WAITING_BYTES:
            return True
        self._count("dropped", "the queue of shadow decisions or checks is full")
        return False

    def _start(self, ask: Callable[[_Line], Awaitable[str]], line: _Line) -> None:
        async def run() -> None:
            outcome, problem = "failed", "the proxy stopped"
            try:
                async with self._slots:
                    outcome, problem = await ask(line), ""
            except Exception as error:  # its text may quote the request
                problem = f"a shadow decision or a check ended in {type(error).__name__}"
            finally:
                line.about["review"] = outcome
                self._count(outcome, problem)
                self._write(line)

        task = asyncio.create_task(run())
        self._waiting[task] = line.served.size
        task.add_done_callback(self._waiting.pop)

    async def _decide(self, line: _Line) -> str:
        router = self._router.observed_by(lambda record: self._router.observe(replace(record, shadow=True)))
        completion, record = router.shadow(await router.plan(line.served.turn.to_decide))
        line.about["shadow_decision"] = record.to_json()
        if completion is None:
            return "failed" if record.cause else "not_compared"
        line.about["answer"] = _message(completion)
        return _compare(line.about["answer"], _message(line.served.reply))

    async def _check(self, line: _Line) -> str:
        turn = line.served.turn
        app = replace(turn.app, relay=None, has_relayed=lambda: False, reply=None, is_served=False)
        app_request.set(app)
        calls: Sequence[Call] = ()
        try:
            completion, calls = await self._router.client.chat(turn.request, purpose="check")
        except RequestFailed as failure:
            # A refusal, or a reply that is filtered, cut off or empty, is the chat model's answer, and another one.
            said, calls = failure.response, failure.calls
            if not said.ok or is_transient(said) or _message(completion := said.json()) is None:
                raise
        finally:  # a check that failed or was cancelled may be charged for too
            dollars = total(call.cost_usd for call in calls) if calls else None
            if dollars is None:
                self._unpriced.add(1)
            else:
                self._cost.add(dollars)
        line.chat = {"response": app.reply or completion, "dollars": dollars, "seconds": calls[-1].seconds}
        assert line.served.record is not None
        if line.served.record.answered_by == "both":  # written text differs each time; the audit compares the choice
            return "not_compared"
        return _compare(line.about["answer"], _message(completion))

    def _write(self, line: _Line) -> None:
        served = line.served
        if self._log is None or served.record is None:
            return
        about = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "sampled": served.is_sampled}
        entry = {
            "s1a": about | served.record.to_json() | line.about,
            "conversation_id": served.conversation,
            "request": _whole_request(served.turn),
            **line.chat,
        }
        try:
            self._log.write({key: value for key, value in entry.items() if value is not None})
        except OSError as error:
            self._count("unlogged", f"the log can't be written: {error.strerror}")

    def _count(self, outcome: str, problem: str = "") -> None:
        self.counts[outcome] += 1
        self._outcomes.add(1, {"s1a.outcome": outcome, "s1a.shadow": self._shadow})
        if problem and time.monotonic() >= self._warned.get(outcome, 0.0):
            self._warned[outcome] = time.monotonic() + _WARNING_SECONDS
            log.warning("%s; %d %s so far", problem, self.counts[outcome], outcome)


def _whole_request(turn: AppTurn) -> dict[str, Any]:
    """The turns that it refers to may be outside the sample, or in another file."""
    if turn.history is None:
        return turn.body
    return {key: value for key, value in turn.body.items() if key != "previous_response_id"} | {"input": turn.history}


def _message(reply: Any) -> dict[str, Any] | None:
    try:
        return dict((reply if "choices" in reply else wires.to_completion(reply))["choices"][0]["message"])
    except (ValueError, LookupError, TypeError):
        return None


def _compare(decided: dict[str, Any] | None, chat: dict[str, Any] | None) -> str:
    if decided is None or chat is None:
        return "not_compared"
    return "agreed" if same_answer(decided, chat) else "differed"
