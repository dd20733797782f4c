"""Which chat requests a decision model can be asked about. Any other is the chat model's, as it came."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.values import is_json
from pytest_s1a.decide.messages import read_turn
from pytest_s1a.decide.turn import Turn

_ROLES = ("system", "developer", "user", "assistant", "tool")
# A request with one of these wants more than a decision gives.
_FOR_THE_CHAT_MODEL = ("logprobs", "top_logprobs", "audio", "functions", "function_call", "prediction")


def read_request(request: Mapping[str, Any], *, structured: bool) -> Turn | None:
    """The turn to decide, or None."""
    turn, messages, choice = read_turn(request), request.get("messages"), request.get("tool_choice")
    if not _all_read(messages, turn.messages) or not _all_read(request.get("tools") or (), turn.tools):
        return None
    if not all(isinstance(tool.description, str) for tool in turn.tools):
        return None
    if not structured:
        return _as_format_1(turn) if choice in (None, "auto") else None
    if not _is_text_only(turn) or not _has_plain_tools(turn):
        return None

    match request.get("response_format"):
        case None | {"type": "text" | "json_object"}:
            pass
        case {"type": "json_schema", "json_schema": {"schema": Mapping() as schema} as named} if is_json(schema):
            turn = replace(turn, schema={"description": named.get("description"), **schema})
        case _:
            return None
    match choice:
        case None | "auto":
            return turn
        case "none":
            return replace(turn, tools=())
        case "required":
            tools = turn.tools
        case {"type": "function", "function": {"name": name}}:
            tools = [tool for tool in turn.tools if tool.name == name]
        case _:
            return None
    return replace(turn, tools=tools, must_call=True) if tools else None


def takes_a_label(turn: Turn, labels: Collection[str]) -> bool:
    is_plain = not turn.tools and (turn.request.get("response_format") or {}) in ({}, {"type": "text"})
    return is_plain and 0 < len(labels) <= MAX_OPTIONS


def _all_read(listed: Any, read: Collection[Any]) -> bool:
    return isinstance(listed, list | tuple) and len(listed) == len(read)


def _as_format_1(turn: Turn) -> Turn:
    """The turn as the requests in existing cassettes were made from it: with each role as given, and no `strict`."""
    roles = (message.get("role", "") for message in turn.request["messages"])
    messages = [replace(message, role=role) for message, role in zip(turn.messages, roles, strict=True)]
    return replace(turn, messages=messages, tools=[replace(tool, strict=False) for tool in turn.tools])


def _is_text_only(turn: Turn) -> bool:
    """Whether the decision model would see all of the conversation, and one plain reply is wanted."""
    request = turn.request
    if any(map(request.get, _FOR_THE_CHAT_MODEL)) or request.get("web_search_options") is not None:
        return False
    if request.get("n") not in (None, 1) or request.get("modalities") not in (None, ["text"]):
        return False
    if not turn.messages or turn.messages[-1].role == "assistant":  # some providers go on with that message
        return False
    return all(
        raw.get("role") in _ROLES
        and _is_text(raw.get("content"))
        and not (raw.get("audio") or raw.get("function_call"))
        and _all_read(raw.get("tool_calls") or (), message.moves)
        and all(is_json(move.arguments) for move in message.moves)
        for raw, message in zip(request["messages"], turn.messages, strict=True)
    )


def _is_text(content: Any) -> bool:
    if not isinstance(content, list):
        return isinstance(content, str | None)
    return all(isinstance(part.get("text") if isinstance(part, Mapping) else part, str) for part in content)


def _has_plain_tools(turn: Turn) -> bool:
    names = {tool.name for tool in turn.tools if tool.name and " " not in tool.name}
    return (
        len(names) == len(turn.tools)
        and all(tool.get("type") in (None, "function") for tool in turn.request.get("tools") or ())
        and all(is_json(tool.parameters) for tool in turn.tools)
    )
