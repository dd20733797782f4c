"""A message of a conversation, as everything but the wires reads it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] | None = field(default_factory=dict)  # None if they are malformed


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str
    calls: Sequence[ToolCall] = ()


def read_message(message: Mapping[str, Any]) -> Message:
    """Read a message of Chat Completions, and leave out what is neither text nor a call of a function."""
    calls = [
        ToolCall(one["name"], parse_arguments(one.get("arguments"))) for one in functions(message.get("tool_calls"))
    ]
    role = message.get("role", "")
    return Message("system" if role in SYSTEM_ROLES else role, text_of(message), calls)


def text_of(message: Mapping[str, Any]) -> str:
    """Return a message's text. A model's parts are pieces of one text, and anyone else's are paragraphs."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
    return ("" if message.get("role") == "assistant" else "\n").join(text for text in texts if isinstance(text, str))


def functions(listed: Any) -> list[Mapping[str, Any]]:
    """Return the named functions in a list of tools or of tool calls, flat or nested."""
    records = [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list | tuple) else []
    found = (one.get("function") or one for one in records)
    return [one for one in found if isinstance(one, Mapping) and isinstance(one.get("name"), str)]


def parse_arguments(arguments: Any) -> dict[str, Any] | None:
    """Return a call's arguments, or None if they are no JSON object."""
    try:
        is_text = isinstance(arguments, str | None)
        parsed = _DECODER.decode(arguments or "{}") if is_text else arguments
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} isn't JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)
