"""Between Chat Completions' messages and tools, and the terms of turn.py."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from pytest_s1a.decide.turn import Message, Move, Tool, Turn


def read_turn(request: Mapping[str, Any]) -> Turn:
    """It leaves out what it can't read. `requests.read_request` says whether that is fit to decide on."""
    tools = [
        Tool(one["name"], one.get("description") or "", one.get("parameters") or {}, strict=one.get("strict") is True)
        for one in _functions(request.get("tools"))
        if isinstance(one.get("parameters") or {}, Mapping)
    ]
    return Turn(list(map(read_message, _records(request.get("messages")))), tools, request=request)


def read_message(message: Mapping[str, Any]) -> Message:
    calls = _functions(message.get("tool_calls"))
    moves = [Move(one["name"], parse_arguments(one.get("arguments")) or {}) for one in calls]
    role = message.get("role", "")
    return Message("system" if role == "developer" else role, text_of(message.get("content")), moves)


def _records(listed: Any) -> list[Mapping[str, Any]]:
    return [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list | tuple) else []


def _functions(listed: Any) -> list[Mapping[str, Any]]:
    functions = _records([one.get("function") or one for one in _records(listed)])
    return [one for one in functions if isinstance(one.get("name"), str)]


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
        return "\n".join(str(part.get("text", "") if isinstance(part, Mapping) else part) for part in content)
    return str(content or "")


def forcing(tool: Tool) -> dict[str, Any]:
    """The options of a request that shows `tool` alone, and demands a call of it."""
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {
        "tools": [{"type": "function", "function": {**function, "strict": True} if tool.strict else function}],
        "tool_choice": {"type": "function", "function": {"name": tool.name}},
    }
