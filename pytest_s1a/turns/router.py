"""The router: who answers a chat request, and the chat completion that comes of it."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import uuid4

from pytest_s1a.core.errors import WrongAnswer
from pytest_s1a.core.text import printable, shown
from pytest_s1a.models.client import ModelClient
from pytest_s1a.turns.agreement import decidable
from pytest_s1a.turns.mapping import Mapper, given
from pytest_s1a.turns.messages import forcing, parse_arguments, text_of
from pytest_s1a.turns.requests import read_request
from pytest_s1a.turns.turn import Delegate, Move, Plan, Policy

_ID_LENGTH = 9  # the one length of a call's id that every provider takes
_SAVED_BY_COPYING = ("value", "answer", "text")  # an escalation, say, would still be one
_OBEY = "Use a chat model whose server obeys tool_choice."


class Router:
    """It keeps nothing of a conversation, so any number can share it.

    A call's id reaches the chat model on a later turn, so a benchmark needs the same in every run. In production a
    conversation can outlive the process and its count, and so gets `random_ids`.
    """

    def __init__(self, client: ModelClient, policy: Policy | None = None, *, random_ids: bool = False) -> None:
        self.client, self.policy, self._random_ids = client, policy or Mapper(client), random_ids
        self.turns = self.chat_turns = 0
        self.copyable_turns = 0  # the chat calls that copy_arguments would have saved, had every pick been right
        self._structured = isinstance(self.policy, Mapper) and self.policy.is_structured
        self.chat_took_last_turn = False  # for the runners that hold one conversation

    async def plan(self, request: Mapping[str, Any]) -> Plan:
        """Who takes this turn. It asks the decision model, where there is something to decide."""
        self.turns += 1
        call_id = uuid4().hex[:_ID_LENGTH] if self._random_ids else f"s1a{self.turns:06}"
        plan: Plan
        if not self.client.decides:
            plan = Delegate("decision")
        elif (turn := read_request(request, structured=self._structured)) is None:
            plan = Delegate("text")
        else:
            plan = await self.policy(turn)
        self.chat_took_last_turn = isinstance(plan, Delegate)
        self.chat_turns += self.chat_took_last_turn
        return replace(plan, call_id=call_id) if isinstance(plan, Move) else plan

    async def answer(self, plan: Plan, request: Mapping[str, Any]) -> dict[str, Any]:
        """The chat completion: the decided move, or the chat model's reply for what is left."""
        if isinstance(plan, Move):
            return _completion(plan, self.client.settings.name, int(time.time()) if self._random_ids else 0)
        sent = request
        if plan.hint:
            first, *others = request["messages"]
            sent = {**request, "messages": [{**first, "content": text_of(first["content"]) + plan.hint}, *others]}
        if plan.tool is not None:
            sent = {**request, **forcing(plan.tool)}
        elif plan.text_only:  # some providers refuse a transcript with calls of tools that aren't listed
            sent = {**request, "tool_choice": "none"}
        completion, _ = await self.client.chat(sent, purpose=plan.purpose, forced=bool(plan.tool) or plan.text_only)
        _hold_to(plan, completion["choices"][0])
        self.note_reply(plan, request, completion["choices"][0]["message"])
        return completion

    def note_reply(self, plan: Delegate, request: Mapping[str, Any], message: Mapping[str, Any]) -> None:
        """Count the turn in `copyable_turns` if it is one. `answer` does so; a caller that streams has to."""
        could_copy = isinstance(self.policy, Mapper) and not (
            self.client.is_rule or self.client.settings.copy_arguments
        )
        if could_copy and plan.purpose in _SAVED_BY_COPYING:
            self.copyable_turns += decidable(request, message)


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
