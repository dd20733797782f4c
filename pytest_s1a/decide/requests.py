"""Reading a chat request as a turn, and telling whether a decision could be all that it asks for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_json, is_number
from pytest_s1a.decide.turn import Tool, Turn
from pytest_s1a.wires.message import SYSTEM_ROLES, Message, functions, read_message
from pytest_s1a.wires.wire import ChatRequest

LIMITS = ("max_tokens", "max_completion_tokens")
# Any other field may do something of its own at the provider, as a moderation, a guardrail or a data source does.
_HARMLESS = frozenset(
    (
        *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", *LIMITS),  # these are obeyed
        *("model", "stream", "stream_options", "store", "service_tier", "provider", "usage"),
        *("user", "metadata", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
        *("temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty"),
        *("repetition_penalty", "reasoning_effort", "reasoning", "thinking", "enable_thinking", "verbosity"),
    )
)
_DEFAULTS = {"n": 1, "modalities": ["text"]}
_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|\S")  # about what a chat model's tokenizer makes of a short answer


def read_turn(request: ChatRequest) -> Turn:
    """Read a request. What can't be read is left out, and is the turn's obstacle."""
    chat = request.chat
    tools = tools_of(chat)
    turn = Turn(list(map(read_message, chat.get("messages") or ())), tools, request=chat, site=request.site)
    obstacles = [*request.lost, *foreign_fields(chat), *_unread(turn)]

    match chat.get("response_format"):
        case None | {"type": "text" | "json_object"}:
            pass
        case {"type": "json_schema", "json_schema": {"schema": Mapping() as schema} as named} if is_json(schema):
            turn = replace(turn, schema={"description": named.get("description"), **schema})
        case _:
            obstacles.append("response_format")
    match chat.get("tool_choice"):
        case None | "auto":
            pass
        case "none":
            turn = replace(turn, tools=())
        case "required" if tools:
            turn = replace(turn, must_call=True)
        case {"type": "function", "function": {"name": name}} if named := [one for one in tools if one.name == name]:
            turn = replace(turn, tools=named, must_call=True)
        case _:
            obstacles.append("tool_choice")
    return replace(turn, obstacle=printable(obstacles[0], 80)) if obstacles else turn


def tools_of(request: Mapping[str, Any]) -> list[Tool]:
    """List the functions of a Chat Completions request, whether or not they may be called."""
    listed = functions(request.get("tools"))
    return [Tool(one["name"], one.get("description") or "", one.get("parameters") or {}) for one in listed]


def foreign_fields(request: Mapping[str, Any]) -> list[str]:
    """List the fields of a Chat Completions request that are set, and not known to be harmless."""
    return [
        key
        for key, value in request.items()
        if key not in _HARMLESS
        and value not in (None, False, "", [], _DEFAULTS.get(key))
        and not (key == "prompt_cache_options" and isinstance(value, dict) and not value.get("prewarm"))
    ]


def is_within_limit(turn: Turn, reply: Message) -> bool:
    """Tell whether the chat model could have written a reply within the request's limit of tokens."""
    limits = [limit for name in LIMITS if (limit := turn.request.get(name)) is not None]
    written = (
        "".join([reply.text, *(f"{call.name} {json.dumps(call.arguments)}" for call in reply.calls)]) if limits else ""
    )
    return all(is_number(limit) and len(_TOKEN.findall(written)) <= limit for limit in limits)


def _unread(turn: Turn) -> Iterator[str]:
    """Yield what the decision model wouldn't see of the conversation and the tools."""
    for raw, message in zip(turn.request.get("messages") or (), turn.messages, strict=True):
        if raw.get("role") not in _ROLES or not _is_text(raw.get("content")) or raw.get("audio"):
            yield "messages that aren't text"
        calls = raw.get("tool_calls") or ()
        is_whole = isinstance(calls, list | tuple) and len(calls) == len(message.calls)
        if raw.get("function_call") or not is_whole or not all(is_json(call.arguments) for call in message.calls):
            yield "calls that aren't of functions"
    if not turn.messages or turn.messages[-1].role == "assistant":  # some providers go on with that message
        yield "a last message that is the assistant's"
    listed = turn.request.get("tools") or ()
    plain = {
        tool.name
        for tool in turn.tools
        if re.fullmatch(r"\S+", tool.name)
        and isinstance(tool.description, str)
        and isinstance(tool.parameters, Mapping)
        and is_json(tool.parameters)
    }
    is_plain = isinstance(listed, list | tuple) and len(plain) == len(listed)
    if not is_plain or any(tool.get("type") not in (None, "function") for tool in listed):
        yield "tools that aren't plain functions"


def _is_text(content: Any) -> bool:
    if not isinstance(content, list):
        return isinstance(content, str | None)
    return all(isinstance(part.get("text") if isinstance(part, Mapping) else part, str) for part in content)
