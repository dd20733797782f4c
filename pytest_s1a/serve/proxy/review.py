"""What follows a turn, off its request's path: the other model's answer, and the line in the log."""

from __future__ import annotations

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from opentelemetry import metrics

from pytest_s1a.core.episode import Call, total
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.serving import ServingRouter, in_shadow
from pytest_s1a.decide.turn import Move
from pytest_s1a.http.failures import RequestFailed, is_transient
from pytest_s1a.serve.proxy.turn_log import LOG_FORMAT, TurnLog
from pytest_s1a.serve.proxy.warnings import Warnings
from pytest_s1a.serve.turns import ServedTurn, reply_message
from pytest_s1a.wires.message import read_message

MAX_WAITING = 256
_MAX_WAITING_BYTES = 32 * 2**20  # of requests
_AT_ONCE = 16


@dataclass
class _Line:
    """A line of the log. Its "response" is only ever the chat model's."""

    turn: ServedTurn
    record: TurnRecord
    about: dict[str, Any]  # under "s1a"
    chat: dict[str, Any]


class Review:
    """It puts each turn to the decision model in `shadow`, and otherwise a sample of decided ones to the chat model."""

    def __init__(self, router: ServingRouter, turn_log: TurnLog | None, *, shadow: bool, share: float) -> None:
        self._router = router
        self._log = turn_log
        self._shadow = shadow
        self._share = 1.0 if shadow or not router.client.decides else share
        self.counts: Counter[str] = Counter()
        self._waiting: dict[asyncio.Task[None], int] = {}  # with each one's bytes
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._warnings = Warnings()
        meter = metrics.get_meter("pytest_s1a")
        self._outcomes = meter.create_counter("s1a.reviews", "{turn}", "Shadow decisions and checks, by outcome")
        self._cost = meter.create_counter("s1a.check.cost", "{USD}", "Dollars for checks, where they are known")
        self._unpriced = meter.create_counter("s1a.check.cost.unknown", "{turn}", "Checks that this cost leaves out")

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def draw(self) -> bool:
        """Draw whether a turn is in the audit's sample. That is settled before anyone answers, also when the queue is
        full: to drop only checks would leave the sample short of the turns that can disagree."""
        if random.random() >= self._share:
            return False
        return self._shadow or self._has_room()

    def add(self, turn: ServedTurn, *, is_sampled: bool) -> None:
        record = turn.record
        if record is None or not (self._log or self._shadow or is_sampled):
            return None
        line = _Line(turn, record, {"sampled": is_sampled}, {"error": record.error} if record.error else {})
        if record.error is not None or turn.reply is None:
            return self._write(line)
        if record.chat is not None:
            line.chat = {"response": turn.reply, "dollars": record.chat.cost_usd, "seconds": record.chat.seconds}
        else:
            line.about["answer"] = reply_message(turn.request.wire, turn.reply)
        if self._shadow:
            if self._has_room():
                return self._start(self._decide, line)
            line.about["review"] = "dropped"
        elif is_sampled and record.chat is None:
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
        self._waiting[task] = len(line.turn.data)
        task.add_done_callback(self._waiting.pop)

    async def _decide(self, line: _Line) -> str:
        in_shadow.set(True)
        turn = line.turn
        plan = await self._router.plan(turn.request)
        record = self._router.observe(self._router.record(plan))
        line.about["shadow_decision"] = record.to_json()
        if not isinstance(plan, Move):
            return "dropped" if record.cause == "busy" else "failed" if record.cause else "not_compared"
        line.about["answer"] = self._router.completion(plan)["choices"][0]["message"]
        return self._compare(line, reply_message(turn.request.wire, turn.reply))

    async def _check(self, line: _Line) -> str:
        request = line.turn.request
        priced = replace(request, body=request.wire.with_usage(request.body))
        calls: Sequence[Call] = ()
        try:
            answered = await self._router.client.chat(priced, purpose="check")
            said = answered.response
            calls = answered.calls
        except RequestFailed as failure:
            # A refusal, or a reply that is filtered, cut off or empty, is the chat model's answer, and another one.
            said = failure.response
            calls = failure.calls
            if not said.ok or is_transient(said) or reply_message(said.wire, said.json) is None:
                raise
        finally:  # a check that failed or was cancelled may be charged for too
            dollars = total(call.cost_usd for call in calls) if calls else None
            if dollars is None:
                self._unpriced.add(1)
            else:
                self._cost.add(dollars)
        line.chat = {"response": said.json, "dollars": dollars, "seconds": calls[-1].seconds}
        return self._compare(line, reply_message(said.wire, said.json))

    def _compare(self, line: _Line, chat: dict[str, Any] | None) -> str:
        menu = self._router.policy.menu(read_turn(line.turn.request))
        if menu is None or chat is None:
            return "not_compared"
        decided = menu.compared(read_message(line.about["answer"]))
        return "agreed" if decided == menu.compared(read_message(chat)) else "differed"

    def _write(self, line: _Line) -> None:
        if self._log is None:
            return
        about = {"format": LOG_FORMAT, "time": datetime.now(UTC).isoformat(timespec="milliseconds")}
        entry = {
            "s1a": about | line.record.to_json() | line.about,
            "conversation_id": line.turn.http.headers.get("x-s1a-conversation"),
            "site": line.turn.request.site,
            "request": line.turn.whole,  # the turns that it refers to may be outside the sample, or in another file
            **line.chat,
        }
        try:
            self._log.write({key: value for key, value in entry.items() if value is not None})
        except OSError as error:
            self._count("unlogged", f"the log can't be written: {error.strerror}")

    def _count(self, outcome: str, problem: str = "") -> None:
        self.counts[outcome] += 1
        self._outcomes.add(1, {"s1a.outcome": outcome, "s1a.shadow": self._shadow})
        if problem:
            self._warnings.warn(outcome, f"{problem}; {self.counts[outcome]} {outcome} so far")
