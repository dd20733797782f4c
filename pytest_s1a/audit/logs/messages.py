"""Chat messages and tools in one spelling, so that the same call reads the same from every logger."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.entries import BROKEN, parse
from pytest_s1a.core.values import is_too_deep
from pytest_s1a.decide.requests import LIMITS
from pytest_s1a.wires.message import SYSTEM_ROLES, text_of

_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")
_DEFAULTS = {"tool_choice": "auto", "parallel_tool_calls": True, **dict.fromkeys(LIMITS)}
# What LiteLLM, OpenInference, Langfuse and people's own masks put in a text's place.
_REDACTED = re.compile(
    r"redacted-by-litellm|_*REDACTED_*|(?i:[\[<](redacted|masked)[\]>])|<(fully masked|truncated) due to [\w ]+>"
)
_CLIPPED = "litellm_truncated"
# Anthropic's own wire, which some loggers pass on.
_FOREIGN_PARTS = ("tool_use", "tool_result")


def chat_request(given: dict[str, Any], messages: list[dict[str, Any]]) -> dict[str, Any]:
    """`messages`, which are spelled already, with the settings of `given` that a decision depends on."""
    settings = {key: given[key] for key, usual in _DEFAULTS.items() if given.get(key) not in (None, usual)}
    if given.get("tools"):
        settings["tools"] = [tool(one) for one in decoded(given["tools"])]
    else:
        settings = {key: value for key, value in settings.items() if "tool" not in key}
    if (form := decoded(given.get("response_format"))) and _mapping(form).get("type") != "text":
        settings["response_format"] = form
        _mapping(_mapping(form.get("json_schema", {})).get("schema", {}))
    if isinstance(choice := settings.get("tool_choice", ""), dict) and choice["type"] == "function":
        settings["tool_choice"] = {
            "type": "function",
            "function": {"name": text(choice.get("function", choice)["name"])},
        }
    elif not isinstance(choice, str | dict):
        raise TypeError
    return {"messages": messages, **_shallow(settings)}


def tool(given: dict[str, Any]) -> dict[str, Any]:
    """A function, flat or nested, as Chat Completions has it. Any other tool stays as it is."""
    if "input_schema" in given:
        raise LeftOut("unsupported")
    if text(given.get("type", "function")) != "function":
        return given
    function = given.get("function", given)
    fields = {key: function[key] for key in ("description", "parameters", "strict") if function.get(key) is not None}
    _mapping(fields.get("parameters", {}))
    text(fields.get("description", ""))
    return {"type": "function", "function": {"name": text(function["name"]), **fields}}


def message(given: dict[str, Any]) -> dict[str, Any]:
    role = given["role"].strip().lower()
    if role not in _ROLES:
        raise LeftOut("unsupported")
    spelled = {"role": role, "content": _content(role, given.get("content"))}
    if role == "tool":
        spelled["tool_call_id"] = text(given.get("tool_call_id") or "")
    elif role == "assistant":
        calls = given.get("tool_calls") or (
            [{"function": given["function_call"]}] if given.get("function_call") else []
        )
        if calls:
            spelled |= {"content": spelled["content"] or None, "tool_calls": [_tool_call(call) for call in calls]}
        if given.get("refusal"):
            spelled["refusal"] = text(given["refusal"])
    return spelled


def decoded(value: Any) -> Any:
    """Many loggers write a list or an object as JSON text."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("[", "{"):
        return value
    return value if (parsed := parse(value)) is BROKEN else parsed


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def unredacted(value: Any) -> Any:
    if value is None or (isinstance(value, str) and (_REDACTED.fullmatch(value) or _CLIPPED in value)):
        raise LeftOut("redacted")
    return value


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TypeError
    return value


def _shallow(value: Any) -> Any:
    if is_too_deep(value):
        raise LeftOut("broken")
    return value


def _content(role: str, content: Any) -> Any:
    if not isinstance(content, list) or not all(isinstance(part, dict) and "type" in part for part in content):
        return "" if content is None else unredacted(as_text(content))
    if any(part["type"] in _FOREIGN_PARTS for part in content):
        raise LeftOut("unsupported")
    if all(part["type"] == "text" for part in content):
        return text_of({"role": role, "content": [unredacted(text(part["text"])) for part in content]})
    return _shallow(content)


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    kind, field = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    given = unredacted(call[kind].get(field) or "")
    called = {"name": text(call[kind]["name"]), field: as_text(decoded(given) if kind == "function" else given)}
    return {"id": text(call.get("id") or ""), "type": kind, kind: called}
