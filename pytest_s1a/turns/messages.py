"""Between openJiuwen's messages and tools, or OpenAI's dicts of them, and the plain terms of turns.py."""

from __future__ import annotations

import json
from typing import Any, NoReturn

from pytest_s1a.turns.turn import Message, Move, Tool, Turn


def read_turn(messages: Any, tools: Any) -> Turn:
    """From the arguments of `Model.invoke`, which may be openJiuwen's objects or OpenAI's dicts."""
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return Turn([_read_message(message) for message in listed], [_read_tool(tool) for tool in tools or ()])


def _read_message(message: Any) -> Message:
    calls = _field(message, "tool_calls") or ()
    return Message(_field(message, "role"), text_of(_field(message, "content")), [read_move(call) for call in calls])


def _read_tool(tool: Any) -> Tool:
    tool = _field(tool, "function") or tool
    schema = _field(tool, "parameters") or {}
    schema = schema.model_json_schema() if isinstance(schema, type) else schema  # type: ignore[attr-defined]
    return Tool(_field(tool, "name"), _field(tool, "description") or "", schema)


def read_move(call: Any) -> Move:
    call = _field(call, "function") or call
    return Move(_field(call, "name"), parse_arguments(_field(call, "arguments")) or {})


def parse_arguments(arguments: Any) -> dict[str, Any] | None:
    """None if they are malformed."""
    try:
        parsed = (
            json.loads(arguments or "{}", parse_constant=_refuse) if isinstance(arguments, str | None) else arguments
        )
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} isn't JSON")


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else vars(record).get(name)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part if isinstance(part, str) else str(part.get("text", "")) for part in content)
    return str(content or "")


def forcing(tool: Tool) -> dict[str, Any]:
    """The options of a request that shows `tool` alone, and demands a call of it."""
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": tool.name}},
    }
