"""Between Chat Completions' messages and tools, and the terms of turn.py."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from pytest_s1a.turns.turn import Message, Move, Tool, Turn


def read_turn(request: Mapping[str, Any]) -> Turn:
    functions = (tool.get("function") or tool for tool in request.get("tools") or ())
    tools = [Tool(one.get("name"), one.get("description") or "", one.get("parameters") or {}) for one in functions]
    return Turn([read_message(message) for message in request["messages"]], tools)


def read_message(message: Mapping[str, Any]) -> Message:
    functions = (call.get("function") or call for call in message.get("tool_calls") or ())
    moves = [Move(one.get("name"), parse_arguments(one.get("arguments")) or {}) for one in functions]
    return Message(message.get("role", ""), text_of(message.get("content")), moves)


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
