"""The openJiuwen Model in the agent's slot."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_names import JEV
from pytest_s1a.core.text import printable, shown
from pytest_s1a.integrations.openjiuwen import chat
from pytest_s1a.integrations.openjiuwen.jiuwen import AssistantMessage, AssistantMessageChunk, ClientlessModel, ToolCall
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import Registry
from pytest_s1a.turns.mapping import Mapper, UserMapping, given
from pytest_s1a.turns.messages import forcing, parse_arguments, read_turn, text_of
from pytest_s1a.turns.turn import Delegate, Move, Policy

_LEDGER_IN_PRODUCTION = 10_000  # calls; a long-lived process mustn't grow without bound
_ID_LENGTH = 9  # the one length of a call's id that every provider takes
_OBEY = "Use a chat model whose server obeys tool_choice."


class SlotModel(ClientlessModel):
    """Over a decision model, it answers each turn as its policy says. For a chat model, it is that model.

    `model` is a name as `--model` takes it, with its settings in the pyproject.toml at or above `project`. `mapping`
    is the function that `run_agent` takes. One SlotModel can serve any number of agents and conversations at once.
    """

    def __init__(
        self,
        model: str | ModelClient = JEV,
        *,
        project: str | os.PathLike[str] = ".",
        mapping: UserMapping | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, str | ModelClient):
            raise SetupError(f'SlotModel takes a name, such as "jev", not {type(model).__name__}.')
        self._in_production = isinstance(model, str)
        if isinstance(model, str):
            model = ModelClient(Registry.load(Path(project).resolve()), model)
            model.calls = deque(maxlen=_LEDGER_IN_PRODUCTION)
            model.load()
        self.client = model
        self.policy: Policy = Mapper(model, mapping)
        self.turns = 0
        self.chat_turns = 0
        self.chat_took_last_turn = False  # for the runners, which hold one conversation

    async def invoke(self, messages: Any, *, tools: Any = None, **options: Any) -> Any:
        return (await self.take_turn(messages, tools, options))[1]

    async def take_turn(self, messages: Any, tools: Any, options: dict[str, Any]) -> tuple[Move | Delegate, Any]:
        """What the policy said, and the AssistantMessage that came of it."""
        options = {name: value for name, value in options.items() if name != "model"}  # the slot's own name
        self.turns += 1
        number = self.turns
        plan: Move | Delegate
        if not self.client.decides:
            plan = Delegate("decision")
        elif options.get("tool_choice") not in (None, "auto"):  # only the chat model can obey it
            plan = Delegate("text")
        else:
            plan = await self.policy(read_turn(messages, tools))
        self.chat_took_last_turn = isinstance(plan, Delegate)
        if isinstance(plan, Move):
            return plan, self._message(plan, number)

        self.chat_turns += 1
        options["tools"] = tools
        if plan.tool is not None:
            options |= forcing(plan.tool)
        elif plan.text_only:
            options["tool_choice"] = "none"  # some providers refuse a transcript with calls of tools that aren't listed
        answer = await chat.complete(self.client, messages, purpose=plan.purpose, **options)
        return plan, _held_to(plan, answer)

    async def stream(self, messages: Any, **options: Any) -> AsyncIterator[Any]:
        """The whole answer as one chunk."""
        answer = await self.invoke(messages, **options)
        yield AssistantMessageChunk(
            content=answer.content,
            tool_calls=answer.tool_calls,
            usage_metadata=answer.usage_metadata,
            finish_reason=answer.finish_reason,
        )

    def _message(self, move: Move, number: int) -> Any:
        if move.tool is None:
            return AssistantMessage(content=move.text, finish_reason="stop")
        # The id reaches the chat model on a later turn, so a benchmark needs the same in every run. In production a
        # conversation can outlive the process and its count.
        name = uuid4().hex[:_ID_LENGTH] if self._in_production else f"s1a{number:06}"
        arguments = json.dumps(move.arguments, ensure_ascii=False)
        call = ToolCall(id=name, type="function", name=move.tool, arguments=arguments)
        return AssistantMessage(content=move.text, tool_calls=[call], finish_reason="tool_calls")


def _held_to(plan: Delegate, answer: Any) -> Any:
    """Not every server obeys `tool_choice`, and the chat model mustn't overrule a choice that isn't counted as its."""
    if plan.text_only and answer.tool_calls:
        if not text_of(answer.content).strip():
            raise ModelError(f"the chat model was asked for the answer, and called a tool. {_OBEY}")
        answer.tool_calls, answer.finish_reason = None, "stop"
    elif plan.tool is not None:
        call = next((call for call in answer.tool_calls or () if call.name == plan.tool.name), None)
        if call is None:
            raise ModelError(f"the chat model was asked to call {printable(plan.tool.name, 80)}, and didn't. {_OBEY}")
        if (written := parse_arguments(call.arguments)) is None:
            raise ModelError(f"the chat model's arguments aren't a JSON object: {shown(call.arguments)}")
        call.arguments = json.dumps(given({**written, **plan.arguments}), ensure_ascii=False)
        answer.tool_calls = [call]
    return answer
