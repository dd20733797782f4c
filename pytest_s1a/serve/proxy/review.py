"""What follows a turn, off its request's path: the other model's answer, and the line in the log."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opentelemetry import metrics

from pytest_s1a.core.episode import Call, total
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.serving import in_shadow
from pytest_s1a.decide.turn import Move
from pytest_s1a.http.failures import RequestFailed, is_transient
from pytest_s1a.http.post import Response
from pytest_s1a.serve.proxy.tally import OUTCOMES, Check, avoided_dollars
from pytest_s1a.serve.proxy.turn_log import LOG_FORMAT, TurnLog
from pytest_s1a.serve.proxy.warnings import Warnings
from pytest_s1a.serve.proxy.watch import CONVERSATION, Draw, as_date
from pytest_s1a.serve.turns import reply_message
from pytest_s1a.wires import MESSAGES
from pytest_s1a.wires.message import read_message
from pytest_s1a.wires.usage import Usage

MAX_WAITING = 256
_MAX_WAITING_BYTES = 32 * 2**20  # of requests
_AT_ONCE = 16


@dataclass
class _Line:
    """A line of the log. Its "response" is only ever the chat model's."""

    draw: Draw
    record: TurnRecord
    chat: dict[str, Any]
    about: dict[str, Any] = field(default_factory=dict)  # under "s1a"
    check: Check | None = None


class Review:
    """It puts each turn to the decision model in `shadow`, and otherwise the drawn decided ones to the chat model."""

    def __init__(self, turn_log: TurnLog | None, *, shadow: bool) -> None:
        self._log = turn_log
        self._shadow = shadow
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

    def admit(self, draw: Draw) -> None:
        """Take a turn out of the sample if the queue is full, before anyone answers it. To drop only checks would
        leave the sample short of the turns that can disagree."""
        if draw.chance and draw.may_be_decided and not self._has_room():
            draw.chance = 0.0

    def add(self, draw: Draw, record: TurnRecord) -> None:
        """Take a turn that has ended."""
        turn = draw.served
        is_decided = record.answered_by == "decision" and record.error is None
        if draw.watch:
            draw.watch.tally.add_turn(is_decided=is_decided, dollars=draw.own_dollars(record))
        if not (self._log or self._shadow or (is_decided and draw.chance)):
            return None
        line = _Line(draw, record, {"error": record.error} if record.error else {})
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
        elif is_decided and draw.chance:
            line.check = Check("failed", 0.0)  # until it is sent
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
                if line.check and line.draw.watch:
                    line.check = line.check._replace(outcome=outcome if outcome in OUTCOMES else "failed")
                    line.draw.watch.report(line.draw, line.check)
                self._write(line)

        task = asyncio.create_task(run())
        self._waiting[task] = len(line.draw.served.data)
        task.add_done_callback(self._waiting.pop)

    async def _decide(self, line: _Line) -> str:
        in_shadow.set(True)
        draw = line.draw
        router = draw.router
        plan = await router.plan_at(draw.turn, draw.site)
        record = router.observe(router.record(plan))
        line.about["shadow_decision"] = record.to_json()
        if not isinstance(plan, Move):
            return "dropped" if record.cause == "busy" else "failed" if record.cause else "not_compared"
        line.about["answer"] = router.completion(plan)["choices"][0]["message"]
        return self._compare(line, reply_message(draw.served.request.wire, draw.served.reply))

    async def _check(self, line: _Line) -> str:
        request = line.draw.served.request
        priced = replace(request, body=request.wire.with_usage(request.body))
        calls: Sequence[Call] = ()
        try:
            answered = await line.draw.router.client.chat(priced, purpose="check")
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
            line.check = Check("failed", dollars)
            if dollars is None:
                self._unpriced.add(1)
            else:
                self._cost.add(dollars)
        line.check = line.check._replace(avoided=_avoided(line.draw, said))
        line.chat = {"response": said.json, "dollars": dollars, "seconds": calls[-1].seconds}
        return self._compare(line, reply_message(said.wire, said.json))

    def _compare(self, line: _Line, chat: dict[str, Any] | None) -> str:
        menu = line.draw.router.policy.menu(line.draw.turn)
        if menu is None or chat is None:
            return "not_compared"
        decided = menu.compared(read_message(line.about["answer"]))
        return "agreed" if decided == menu.compared(read_message(chat)) else "differed"

    def _write(self, line: _Line) -> None:
        if self._log is None:
            return
        draw = line.draw
        about: dict[str, Any] = {"format": LOG_FORMAT, "time": as_date(draw.began)}
        about |= {"sampled": draw.chance > 0, "chance": draw.chance}
        if (watch := draw.watch) and not self._shadow:
            about["site"] = {
                **{name: getattr(watch, name) for name in ("name", "version", "margin", "stopped")},
                "decision_usd": draw.own_dollars(line.record),
                "check": line.check and line.check._asdict(),
            }
        elif draw.is_unmatched and not self._shadow:
            about["unmatched"] = True
        entry = {
            "s1a": about | line.record.to_json() | line.about,
            "conversation_id": draw.served.http.headers.get(CONVERSATION),
            "site": draw.served.request.site,
            "request": draw.served.whole,  # the turns that it refers to may be outside the sample, or in another file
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


def _avoided(draw: Draw, said: Response) -> float | None:
    request = draw.served.request
    slots = draw.site.slots if draw.site else None
    own = sum(map(len, slots.texts)) if slots and not slots.has_history else 0
    repeated = max(1 - own / len(draw.served.data), 0.0)
    price = draw.router.client.transport.price(request.target)
    return avoided_dollars(price, Usage.of(said.json), repeated, caches_unasked=request.wire is not MESSAGES)
