"""The router: who takes a chat request, and the completion that comes of it."""

from __future__ import annotations

import asyncio
import json
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_s1a.core.episode import Call
from pytest_s1a.core.fallbacks import FALLBACK
from pytest_s1a.core.questions import ABSTENTIONS
from pytest_s1a.core.text import digest
from pytest_s1a.decide.policy import AgentPolicy
from pytest_s1a.decide.record import ModelUse, TurnRecord
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.turn import Delegate, Move, Plan, Policy, Turn
from pytest_s1a.http.post import Relay, Response
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.fallback import DecisionTurn, FellBack
from pytest_s1a.wires.wire import ChatRequest

ID_LENGTH = 9  # the one length of a call's id that every provider takes
_UNANSWERED = (FALLBACK, *ABSTENTIONS)


class Taken(NamedTuple):
    completion: dict[str, Any]
    record: TurnRecord
    response: Response | None = None  # the chat model's, as it came
    calls: tuple[Call, ...] = ()  # to the chat model


class Router:
    """It keeps nothing of a conversation, so any number can share it.

    A call's id reaches the chat model on a later turn, so this one's ids are the same in every run.
    """

    def __init__(self, client: ModelClient, policy: Policy | None = None) -> None:
        self.client = client
        self.policy = policy or AgentPolicy(client)
        self.turns = 0
        self.chat_took_last_turn = False  # for the runners that hold one conversation

    async def plan(self, request: ChatRequest) -> Plan:
        """Settle who takes a turn, by asking the decision model where there is something to decide."""
        return await self._plan(read_turn(request) if self.client.decides else None, self.policy)

    async def _plan(self, turn: Turn | None, policy: Policy) -> Plan:
        self.turns += 1
        call_id = self._call_id()
        plan = await self._decide(turn, policy) if turn else Delegate("decision")
        self.chat_took_last_turn = isinstance(plan, Delegate)
        return replace(plan, call_id=call_id) if isinstance(plan, Move) else plan

    async def reply(self, plan: Plan, request: ChatRequest, relay: Relay | None = None) -> Taken:
        """Carry out a plan. `relay` gets the events of the chat model's stream."""
        if isinstance(plan, Move):
            return Taken(self.completion(plan), self.observe(self.record(plan)))
        now = asyncio.get_running_loop().time
        start = now()
        try:
            answered = await self.client.chat(request, purpose=plan.purpose, relay=relay)
        except BaseException as error:
            self.observe(
                self.record(plan, getattr(error, "calls", ()), now() - start, error_name(error), request.target)
            )
            raise
        record = self.observe(self.record(plan, answered.calls, now() - start, None, request.target))
        return Taken(answered.value, record, answered.response, answered.calls)

    def completion(self, move: Move) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": move.text}
        for number, call in enumerate(move.tool_calls):
            call_id = digest(f"{move.call_id} {number}")[:ID_LENGTH] if number else move.call_id
            function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
            message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
        reason = "tool_calls" if move.tool_calls else "stop"
        return {
            "id": f"chatcmpl-{move.call_id}",
            "object": "chat.completion",
            "created": 0,
            "model": self.client.settings.name,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def record(
        self,
        plan: Plan,
        calls: tuple[Call, ...] = (),
        seconds: float | None = None,
        error: str | None = None,
        target: str | None = None,
    ) -> TurnRecord:
        """Return a turn's record. The rest is the chat model's part, whose `seconds` include its pauses."""
        name = self.client.chat_settings.name
        use = ModelUse.of(name, calls) or ModelUse(name, None, 0.0)
        chat = None if seconds is None else replace(use, seconds=seconds, error=error, endpoint=target)
        return TurnRecord.of(plan, self.client.settings.name, chat)

    def observe(self, record: TurnRecord) -> TurnRecord:
        """Take note of a turn that has ended, and return its record."""
        return record

    def _call_id(self) -> str:
        return f"s1a{self.turns:0{ID_LENGTH - 3}}"

    async def _decide(self, turn: Turn, policy: Policy) -> Plan:
        now = asyncio.get_running_loop().time
        start = now()
        with self.client.turn() as asked:
            try:
                plan = await policy(turn)
            except FellBack as failure:
                plan = Delegate(FALLBACK, failure.cause)
            except (Exception, asyncio.CancelledError) as error:
                plan = self._after_error(error, asked, now() - start)
        certainty = plan.certainty
        if certainty is None and asked.calls and (isinstance(plan, Move) or plan.purpose not in _UNANSWERED):
            certainty = asked.certainty  # a runner's own policy doesn't say
        return replace(plan, certainty=certainty, calls=asked.calls, seconds=now() - start)

    def _after_error(self, error: BaseException, asked: DecisionTurn, seconds: float) -> Plan:
        raise error


def error_name(error: BaseException) -> str:
    """Return an error's HTTP status or its class. Its message may quote the conversation."""
    if isinstance(error, asyncio.CancelledError):
        return "cancelled"
    status = getattr(getattr(error, "response", None), "status", 0)
    return str(status) if status >= 300 else type(error).__name__
