"""Reading a chat request as a turn, and telling whether a decision could be all that it asks for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_json, is_number
from pytest_s1a.decide.toolset import Toolset, read_tools
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires.fields import others
from pytest_s1a.wires.message import SYSTEM_ROLES, Message, read_message
from pytest_s1a.wires.wire import ChatRequest

MAX_CHARACTERS = 2_000_000  # eight times what Jev takes, and so a longer conversation is not worth searching or sending
LIMITS = ("max_tokens", "max_completion_tokens")
# Any other field may do something of its own at the provider, as a moderation, a guardrail or a data source does.
_HARMLESS = frozenset(
    (
        *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", *LIMITS),  # these are obeyed
        *("model", "stream", "stream_options", "store", "service_tier", "provider", "usage"),
        *("user", "metadata", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
        "prompt_cache_options",
        *("temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty"),
        *("repetition_penalty", "reasoning_effort", "reasoning", "thinking", "enable_thinking", "verbosity"),
    )
)
_DEFAULTS = {"n": 1, "modalities": ["text"], "logprobs": False, "top_logprobs": 0, "logit_bias": {}, "prewarm": False}
_OF_A_FUNCTION = ("name", "description", "parameters", "strict", "input_examples")
# The same for the objects in a request. An assistant's message isn't among them: it is what a provider wrote.
_HARMLESS_IN = {
    "messages": ("role", "content", "name", "tool_call_id", "cache_control", "id", "metadata"),
    "messages.content": ("type", "text", "cache_control", "prompt_cache_breakpoint"),
    "tools": ("type", "function", "cache_control", *_OF_A_FUNCTION),
    "tools.function": _OF_A_FUNCTION,
    "tool_choice": ("type", "function"),
    "tool_choice.function": ("name",),
    "response_format": ("type", "json_schema"),
    "response_format.json_schema": ("name", "description", "schema", "strict"),
    "prompt_cache_options": ("mode", "ttl"),
}
_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|\S")  # about what a chat model's tokenizer makes of a short answer


def read_turn(request: ChatRequest) -> Turn:
    """Read a request. What can't be read is left out, and is the turn's obstacle."""
    chat = request.chat
    toolset = read_tools(chat)
    tools = toolset.tools
    turn = Turn(list(map(read_message, chat.get("messages") or ())), tools, request=chat, site=request.site)
    obstacles = [*request.lost, *foreign_fields(chat), *_unread(turn, toolset)]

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


def foreign_fields(request: Mapping[str, Any]) -> list[str]:
    """List the fields of a Chat Completions request that are set, and not known to be harmless."""
    found = others(request, _HARMLESS, _DEFAULTS)
    for path, known in _HARMLESS_IN.items():
        if path.partition(".")[0] in request:
            found += [f"{path}.{key}" for one in _objects_at(request, path) for key in others(one, known, _DEFAULTS)]
    if any(one.get("guardrails") for one in _objects_at(request, "metadata")):  # where LiteLLM takes them too
        found.append("metadata.guardrails")
    return list(dict.fromkeys(found))


def _objects_at(request: Mapping[str, Any], path: str) -> list[Mapping[str, Any]]:
    found = [request]
    for key in path.split("."):
        found = [
            one
            for holder in found
            if (value := holder.get(key)) and not isinstance(value, str)
            for one in (value if isinstance(value, (list, tuple)) else [value])
            if isinstance(one, (dict, Mapping)) and one.get("role") != "assistant"
        ]
    return found


def is_within_limit(turn: Turn, reply: Message) -> bool:
    """Tell whether the chat model could have written a reply within the request's limit of tokens."""
    limits = [limit for name in LIMITS if (limit := turn.request.get(name)) is not None]
    written = (
        "".join([reply.text, *(f"{call.name} {json.dumps(call.arguments)}" for call in reply.calls)]) if limits else ""
    )
    return all(is_number(limit) and len(_TOKEN.findall(written)) <= limit for limit in limits)


def _unread(turn: Turn, toolset: Toolset) -> Iterator[str]:
    """Yield what the decision model wouldn't see of the conversation and the tools."""
    for raw, message in zip(turn.request.get("messages") or (), turn.messages, strict=True):
        if raw.get("role") not in _ROLES or not _is_text(raw.get("content")) or raw.get("audio"):
            yield "messages that aren't text"
        calls = raw.get("tool_calls") or ()
        is_whole = isinstance(calls, list | tuple) and len(calls) == len(message.calls)
        if raw.get("function_call") or not is_whole or not all(is_json(call.arguments) for call in message.calls):
            yield "calls that aren't of functions"
    if turn.characters > MAX_CHARACTERS:
        yield f"over {MAX_CHARACTERS:,} characters"
    if not turn.messages or turn.messages[-1].role == "assistant":  # some providers go on with that message
        yield "a last message that is the assistant's"
    if not toolset.is_plain:
        yield "tools that aren't plain functions"


def _is_text(content: Any) -> bool:
    if not isinstance(content, list):
        return isinstance(content, str | None)
    return all(isinstance(part.get("text") if isinstance(part, Mapping) else part, str) for part in content)
