"""Chat Completions in one spelling, so that a message is equal wherever it stands, and reads as the same turn."""

from __future__ import annotations

from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.values import as_text, decoded, unredacted
from pytest_s1a.decide.requests import LIMITS
from pytest_s1a.wires.errors import require_text
from pytest_s1a.wires.message import text_of
from pytest_s1a.wires.wire import Json

_DEFAULTS = {"tool_choice": "auto", "parallel_tool_calls": True, "response_format": {"type": "text"}}
_SETTINGS = ("tools", *_DEFAULTS, *LIMITS)


def settings_of(request: Json) -> Json:
    """Return the fields beside the messages that a decision depends on, unless they have their defaults."""
    return {key: request[key] for key in _SETTINGS if request.get(key) not in (None, [], _DEFAULTS.get(key))}


def spelled_settings(settings: Json) -> Json:
    return settings | {"tools": [_tool(one) for one in settings["tools"]]} if "tools" in settings else settings


def spelled_message(given: Json) -> Json:
    role = require_text(given["role"])
    content = given.get("content")
    if content is None:
        content = "" if role in ("assistant", "tool", "function") else unredacted(None)
    message = {"role": role, "content": _content(role, content)}
    if role == "tool":
        message["tool_call_id"] = require_text(given.get("tool_call_id") or "")
    elif role == "assistant":
        if calls := given.get("tool_calls"):
            message["content"] = message["content"] or None
            message["tool_calls"] = [_tool_call(call) for call in calls]
        message |= {key: given[key] for key in ("refusal", "function_call", "audio") if given.get(key)}
    return message


def spelled_answer(message: Json) -> Json:
    """Spell the message that answers a call. There, the older form of a tool call reads as the newer."""
    if call := message.get("function_call"):
        message = message | {"tool_calls": [{"function": call}], "function_call": None}
    return spelled_message(message)


def _tool(given: Json) -> Json:
    if given.get("type") not in (None, "function"):
        return given
    function = given.get("function") or given
    fields = {key: function[key] for key in ("description", "parameters", "strict") if function.get(key) is not None}
    unredacted(require_text(fields.get("description", "")))
    if not isinstance(fields.get("parameters", {}), dict):
        raise LeftOut("broken")
    return {"type": "function", "function": {"name": require_text(function["name"]), **fields}}


def _content(role: str, content: Any) -> Any:
    if not isinstance(content, list):
        return unredacted(as_text(content))
    texts = [part.get("text") if isinstance(part, dict) else part for part in content]
    if not all(isinstance(text, str) for text in texts):
        return content
    return text_of({"role": role, "content": [unredacted(text) for text in texts]})


def _tool_call(call: Json) -> Json:
    kind = "custom" if call.get("type") == "custom" else "function"
    field = "input" if kind == "custom" else "arguments"
    given = unredacted(call[kind].get(field) or "")
    if kind == "function" and isinstance(given, str) and given.lstrip().startswith("{"):
        given = decoded(given)
    called = {"name": require_text(call[kind]["name"]), field: as_text(given)}
    return {"id": require_text(call.get("id") or ""), "type": kind, kind: called}
