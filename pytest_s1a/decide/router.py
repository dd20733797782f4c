"""The router: who answers a chat request, and the chat completion that comes of it."""

from __future__ import annotations

import asyncio
import copy
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from uuid import uuid4

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import WrongAnswer
from pytest_s1a.core.fallbacks import FALLBACK
from pytest_s1a.core.text import printable, shown
from pytest_s1a.decide.agreement import decidable
from pytest_s1a.decide.mapping import Mapper, given
from pytest_s1a.decide.messages import forcing, parse_arguments, text_of
from pytest_s1a.decide.record import ModelUse, TurnRecord
from pytest_s1a.decide.requests import read_request
from pytest_s1a.decide.turn import Delegate, Move, Plan, Policy, Turn
from pytest_s1a.http.ledger_entry import enter
from pytest_s1a.models.client import ModelClient, Stream
from pytest_s1a.models.fallback import FellBack
from pytest_s1a.recording import skipping

_ID_LENGTH = 9  # the one length of a call's id that every provider takes
_SAVED_BY_COPYING = ("value", "answer", "text")  # an escalation, say, would still be one
_OBEY = "Use a chat model whose server obeys tool_choice."

Observer = Callable[[TurnRecord], None]


class Router:
    """It keeps nothing of a conversation, so any number can share it.

    One that `is_serving` is an application's, and no benchmark's. A call's id reaches the chat model on a later turn,
    so a benchmark needs the same in every run; an application's conversation can outlive the process and its count,
    and so gets random ones. `observe` gets each turn's record.
    """

    def __init__(
        self,
        client: ModelClient,
        policy: Policy | None = None,
        *,
        is_serving: bool = False,
        observe: Observer = lambda record: None,
    ) -> None:
        self.client, self.policy, self.is_serving = client, policy or Mapper(client), is_serving
        self.observe = observe
        self.turns = self.chat_turns = 0
        self.copyable_turns = 0  # the chat calls that copy_arguments would have saved, had every pick been right
        self._structured = isinstance(self.policy, Mapper) and self.policy.is_structured
        # An audit plans with no chat model behind it, and has to count a failure as one.
        self._may_fall_back = not isinstance(self.policy, Mapper) or self.policy.needs_chat
        self.chat_took_last_turn = False  # for the runners that hold one conversation

    def observed_by(self, observe: Observer) -> Router:
        """For a caller that may send a turn twice: it takes the records, and passes the last to `observe` itself."""
        router = copy.copy(self)
        router.observe = observe
        return router

    async def plan(self, request: Mapping[str, Any]) -> Plan:
        """Who takes this turn. It asks the decision model, where there is something to decide."""
        self.turns += 1
        call_id = uuid4().hex[:_ID_LENGTH] if self.is_serving else f"s1a{self.turns:06}"
        plan: Plan
        if not self.client.decides:
            plan = Delegate("decision")
        elif (turn := read_request(request, structured=self._structured)) is None:
            plan = Delegate("text")
        else:
            plan = await self._decide(turn)
        self.chat_took_last_turn = isinstance(plan, Delegate)
        self.chat_turns += self.chat_took_last_turn
        return replace(plan, call_id=call_id) if isinstance(plan, Move) else plan

    async def _decide(self, turn: Turn) -> Plan:
        start = skipping.now()
        with self.client.turn(may_fall_back=self._may_fall_back) as asked:
            try:
                plan = await self.policy(turn)
            except FellBack as failure:
                plan = Delegate(FALLBACK, cause=failure.cause)
            except (Exception, asyncio.CancelledError) as error:
                if not self.is_serving or asked.fallback is None or isinstance(error, asyncio.CancelledError):
                    self.observe(self._failed_decision(asked.calls, skipping.now() - start, error))
                    raise
                # Such as a fault in the mapping, which fails a benchmark and mustn't fail a user's request.
                asked.fallback.log.fell_back(f"exception ({type(error).__name__})")
                plan = Delegate(FALLBACK, cause="exception")
        certainty = plan.certainty
        if certainty is None and asked.calls and (isinstance(plan, Move) or plan.cause is None):
            certainty = asked.certainty  # a runner's own policy doesn't say
        return replace(plan, certainty=certainty, calls=asked.calls, seconds=skipping.now() - start)

    def _failed_decision(self, calls: tuple[Call, ...], seconds: float, error: BaseException) -> TurnRecord:
        record = replace(self.preview(Move(calls=calls, seconds=seconds)), cost_usd=None, error=_class_of(error))
        if not isinstance(error, asyncio.CancelledError):
            return record
        # The request that was under way isn't among `calls`, and may be charged for.
        return replace(record, decision=ModelUse(self.client.settings.name, None, seconds, error=record.error))

    async def answer(self, plan: Plan, request: Mapping[str, Any]) -> dict[str, Any]:
        return (await self.reply(plan, request))[0]

    async def reply(
        self, plan: Plan, request: Mapping[str, Any], stream: Stream | None = None
    ) -> tuple[dict[str, Any], TurnRecord]:
        """The chat completion, which is the decided move or the chat model's reply, and the turn's record."""
        if isinstance(plan, Move):
            self.observe(record := self.preview(plan))
            return self._completion(plan), record
        start = skipping.now()
        calls: tuple[Call, ...] = ()
        try:
            completion, calls = await self._ask_chat(plan, request, stream)
            _hold_to(plan, completion["choices"][0])
        except BaseException as error:
            self.observe(
                self._chat_turn(plan, calls or getattr(error, "calls", ()), skipping.now() - start, _class_of(error))
            )
            raise
        self.observe(record := self._chat_turn(plan, calls, skipping.now() - start))
        self._count_copyable(plan, request, completion["choices"][0]["message"])
        return completion, record

    def preview(self, plan: Plan) -> TurnRecord:
        """The record as far as it is known before the chat model answers."""
        record = TurnRecord.of(plan, self.client.settings.name)
        return record if isinstance(plan, Move) else replace(record, cost_usd=None)

    def forwarded(
        self,
        plan: Delegate,
        reply: Mapping[str, Any] | None,
        *,
        seconds: float,
        error: str | None = None,
        discarded: ModelUse | None = None,
    ) -> TurnRecord:
        """The record, for `observe`, of a turn that the caller sent itself. `error` is a class, such as "429"."""
        call = Call("chat", plan.purpose, "live", seconds, seconds, error=error)
        if error and re.fullmatch(r"4\d\d|ConnectError", error):  # no model has worked on it
            call, reply = replace(call, input_tokens=0, output_tokens=0, cost_usd=0.0), None
        call = enter(self.client.log, call, reply, self.client.transport.price("chat"))
        return self._chat_turn(plan, (call,), seconds, error, discarded)

    def shadow(self, plan: Plan) -> tuple[dict[str, Any] | None, TurnRecord]:
        """For a plan that isn't carried out: the completion if it needs no chat model, and the decision's record."""
        self.observe(record := replace(TurnRecord.of(plan, self.client.settings.name), shadow=True))
        return self._completion(plan) if isinstance(plan, Move) else None, record

    def _chat_turn(
        self,
        plan: Plan,
        calls: tuple[Call, ...],
        seconds: float,
        error: str | None = None,
        discarded: ModelUse | None = None,
    ) -> TurnRecord:
        name = self.client.chat_settings.name
        use = ModelUse.of(name, calls) or ModelUse(name, None, seconds)
        use = replace(use, seconds=seconds, error=error)  # with the pauses between its tries
        return TurnRecord.of(plan, self.client.settings.name, use, discarded)

    def _completion(self, move: Move) -> dict[str, Any]:
        return _completion(move, self.client.settings.name, int(time.time()) if self.is_serving else 0)

    async def _ask_chat(
        self, plan: Delegate, request: Mapping[str, Any], stream: Stream | None
    ) -> tuple[dict[str, Any], tuple[Call, ...]]:
        sent = request
        if plan.hint:
            first, *others = request["messages"]
            sent = {**request, "messages": [{**first, "content": text_of(first["content"]) + plan.hint}, *others]}
        forbids_tools = plan.text_only and bool(request.get("tools"))  # OpenAI refuses a tool_choice without tools
        if plan.tool is not None:
            sent = {**request, **forcing(plan.tool)}
        elif forbids_tools:  # some providers refuse a transcript with calls of tools that aren't listed
            sent = {**request, "tool_choice": "none"}
        # A forced call has no text, and a server that steps down to a schema would stream its arguments as one.
        forced, stream = bool(plan.tool) or forbids_tools, None if plan.tool else stream
        return await self.client.chat(sent, purpose=plan.purpose, forced=forced, stream=stream)

    def _count_copyable(self, plan: Delegate, request: Mapping[str, Any], message: Mapping[str, Any]) -> None:
        could_copy = isinstance(self.policy, Mapper) and not (
            self.client.is_rule or self.client.settings.copy_arguments
        )
        if could_copy and not self.is_serving and plan.purpose in _SAVED_BY_COPYING:
            self.copyable_turns += decidable(request, message)


def _class_of(error: BaseException) -> str:
    if isinstance(error, asyncio.CancelledError):
        return "cancelled"
    status = getattr(getattr(error, "response", None), "status", 0)
    return str(status) if status >= 300 else type(error).__name__


def _completion(move: Move, model: str, created: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": move.text}
    if move.tool is not None:
        function = {"name": move.tool, "arguments": json.dumps(move.arguments, ensure_ascii=False)}
        message["tool_calls"] = [{"id": move.call_id, "type": "function", "function": function}]
    return {
        "id": f"chatcmpl-{move.call_id}",
        "object": "chat.completion",
        "created": created,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if move.tool else "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def _hold_to(plan: Delegate, choice: dict[str, Any]) -> None:
    """Not every server obeys `tool_choice`, and the chat model mustn't overrule a choice that isn't counted as its."""
    message = choice["message"]
    calls = message.get("tool_calls") or ()
    if plan.text_only and calls:
        if not text_of(message.get("content")).strip():
            raise WrongAnswer(f"the chat model was asked for the answer, and called a tool. {_OBEY}")
        message["tool_calls"], choice["finish_reason"] = None, "stop"
    elif plan.tool is not None:
        call = next((call for call in calls if call["function"]["name"] == plan.tool.name), None)
        if call is None:
            raise WrongAnswer(f"the chat model was asked to call {printable(plan.tool.name, 80)}, and didn't. {_OBEY}")
        if (written := parse_arguments(call["function"]["arguments"])) is None:
            raise WrongAnswer(
                f"the chat model's arguments aren't a JSON object: {shown(call['function']['arguments'])}"
            )
        call["function"]["arguments"] = json.dumps(given({**written, **plan.arguments}), ensure_ascii=False)
        message["tool_calls"] = [call]
