"""The openJiuwen Model in the agent's slot."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from pytest_s1a.agent import chat
from pytest_s1a.agent.jiuwen import AssistantMessage, AssistantMessageChunk, ClientlessModel, ToolCall
from pytest_s1a.agent.turns import Delegate, Message, Move, Policy, Tool, Turn
from pytest_s1a.errors import HarnessError
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.team import Team

_LEDGER_IN_PRODUCTION = 10_000  # calls; a long-lived process mustn't grow without bound


class SlotModel(ClientlessModel):
    """Over a decision model, it answers each turn as its policy says. For a chat model, it is that model.

    `model` is a name as `--model` takes it, with its settings in the pyproject.toml at or above `project`.
    """

    def __init__(self, model: str | Team = "jev", *, project: str | os.PathLike[str] = ".") -> None:
        super().__init__()
        if isinstance(model, str):
            model = Team(Registry.load(Path(project).resolve()), model)
            model.calls = deque(maxlen=_LEDGER_IN_PRODUCTION)
            model.load()
        self.team = model
        self.policy: Policy | None = None
        self.turns = 0
        self.chat_turns = 0
        self.chat_took_last_turn = False

    async def invoke(self, messages: Any, *, tools: Any = None, **options: Any) -> Any:
        options.pop("model", None)  # the slot's own name
        self.turns += 1
        choice: Move | Delegate = Delegate("decision")
        if self.team.decides:
            if self.policy is None:
                raise HarnessError("the slot has no policy: pass it to play, browse, evaluate or run_agent.")
            choice = await self.policy(read_turn(messages, tools))
        self.chat_took_last_turn = isinstance(choice, Delegate)
        if isinstance(choice, Move):
            return self._message(choice)
        self.chat_turns += 1
        if choice.tool is not None:
            tools = [_tool_spec(choice.tool)]
            options["tool_choice"] = {"type": "function", "function": {"name": choice.tool.name}}
        return await chat.complete(self.team, messages, purpose=choice.purpose, tools=tools, **options)

    async def stream(self, messages: Any, **options: Any) -> AsyncIterator[Any]:
        """The whole answer as one chunk."""
        answer = await self.invoke(messages, **options)
        yield AssistantMessageChunk(
            content=answer.content,
            tool_calls=answer.tool_calls,
            usage_metadata=answer.usage_metadata,
            finish_reason=answer.finish_reason,
        )

    async def write(self, system: str, prompt: str, *, purpose: str) -> str:
        """Text from the chat model, outside the agent's transcript."""
        return _text((await chat.complete(self.team, _pair(system, prompt), purpose=purpose)).content)

    async def pick(
        self, system: str, prompt: str, tools: Sequence[Tool], *, purpose: str, retries: bool = True
    ) -> Move:
        """The chat model's first tool call, or its text if it made none, outside the agent's transcript."""
        specs = [_tool_spec(tool) for tool in tools]
        answer = await chat.complete(self.team, _pair(system, prompt), purpose=purpose, retries=retries, tools=specs)
        return _move(answer.tool_calls[0]) if answer.tool_calls else Move(text=_text(answer.content))

    def _message(self, move: Move) -> Any:
        if move.tool is None:
            return AssistantMessage(content=move.text, finish_reason="stop")
        # The id reaches the chat model on a later turn, so it must be the same in every run.
        arguments = json.dumps(move.arguments, ensure_ascii=False)
        call = ToolCall(id=f"s1a{self.turns:06}", type="function", name=move.tool, arguments=arguments)
        return AssistantMessage(content=move.text, tool_calls=[call], finish_reason="tool_calls")


def read_turn(messages: Any, tools: Any) -> Turn:
    """From the arguments of `Model.invoke`, which may be openJiuwen's objects or OpenAI's dicts."""
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return Turn([_read_message(message) for message in listed], [_read_tool(tool) for tool in tools or ()])


def _read_message(message: Any) -> Message:
    calls = _field(message, "tool_calls") or ()
    return Message(_field(message, "role"), _text(_field(message, "content")), [_move(call) for call in calls])


def _read_tool(tool: Any) -> Tool:
    tool = _field(tool, "function") or tool
    schema = _field(tool, "parameters") or {}
    schema = schema.model_json_schema() if isinstance(schema, type) else schema  # type: ignore[attr-defined]
    return Tool(_field(tool, "name"), _field(tool, "description") or "", schema)


def _move(call: Any) -> Move:
    call = _field(call, "function") or call
    return Move(_field(call, "name"), parse_arguments(_field(call, "arguments")) or {})


def parse_arguments(arguments: Any) -> dict[str, Any] | None:
    """None if they are malformed."""
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str | None) else arguments
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else vars(record).get(name)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part if isinstance(part, str) else str(part.get("text", "")) for part in content)
    return str(content or "")


def _tool_spec(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}


def _pair(system: str, prompt: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
