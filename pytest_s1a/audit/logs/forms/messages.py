"""Messages as LangChain, OpenTelemetry, OpenInference, Vercel's AI SDK, Gemini and Bedrock write them.

They all have a role and a list of parts: texts, calls and results. So has Anthropic's form, so each part becomes one of
its blocks, and its wire makes Chat Completions of those.
"""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.values import as_text, decoded, first, members, unredacted
from pytest_s1a.wires import MESSAGES, RESPONSES
from pytest_s1a.wires.message import SYSTEM_ROLES, text_of
from pytest_s1a.wires.wire import Json

_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")
_OTHER_ROLES = {"human": "user", "ai": "assistant", "aimessagechunk": "assistant", "model": "assistant"}
_CONTENT_KEYS = ("parts", "contents", "content")
# A message with no other keys has had its content left out, and doesn't keep it somewhere unknown.
_BARE_KEYS = frozenset(("role", "name", "finish_reason", "tool_calls", *_CONTENT_KEYS))
_OPENAI_PARTS = ("text", "image_url", "input_audio", "file", "refusal")

# The kinds of part, by their "type" or their only key, in lower case and without "_" and "-".
_TEXTS = ("text", "inputtext", "outputtext")
_CALLS = ("toolcall", "tooluse", "functioncall")
_RESULTS = ("toolcallresponse", "toolresult", "functionresponse")
_UNREAD = ("reasoning", "thinking", "redactedthinking", "reasoningcontent", "cachepoint")
_FOR_THE_PROVIDER = re.compile(r"image|audio|video|file|document|blob|uri|media|binary|inlinedata|server|mcp|search")


def is_on_a_wire(message: Any) -> bool:
    """Tell whether a provider that the proxy serves could have got a message as it is."""
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        return False
    content = message.get("content")
    calls = message.get("tool_calls")
    if calls and not all(isinstance(call, dict) and ("function" in call or "custom" in call) for call in calls):
        return False
    if isinstance(content, list):
        return all(isinstance(part, dict) and "-" not in str(part.get("type", "-")) for part in content)
    return isinstance(content, str) or bool(calls or message.get("function_call") or message.get("refusal"))


def is_item(entry: Any) -> bool:
    """Tell whether a value is an item of Responses, and no message of any other form."""
    if not isinstance(entry, dict):
        return False
    if "role" not in entry:
        return "type" in entry and not role_of(entry)
    parts = entry["content"] if isinstance(entry.get("content"), list) else ()
    return any(isinstance(part, dict) and part.get("type") in ("input_text", "output_text") for part in parts)


def without_items(listed: list[Any]) -> tuple[list[Any], tuple[str, ...]]:
    """Translate a list if it is the input of Responses, in which several items make one message."""
    if not any(map(is_item, listed)):
        return listed, ()
    chat, lost = RESPONSES.to_chat({"input": listed})
    return chat["messages"], lost


def role_of(given: Any) -> str | None:
    """Return the role of a message in any form, and None for a value that is no message."""
    message = _unwrapped(given)
    role = first(message, "role", "type") if isinstance(message, dict) else None
    role = role.strip().lower() if isinstance(role, str) else None
    return role if role in _ROLES else _OTHER_ROLES.get(role or "")


def to_chat(given: Any) -> tuple[list[Json], tuple[str, ...]]:
    """Translate a message, and name the parts that only a provider can read. Each tool result is a message."""
    if is_on_a_wire(given) and _has_openai_content(given) and "additional_kwargs" not in given:
        return [given], ()
    message = _unwrapped(given)
    if (role := role_of(message)) is None:
        raise LeftOut("unsupported")
    extras = members(message.get("additional_kwargs"))  # where LangChain keeps what the provider wrote
    content = first(message, *_CONTENT_KEYS)
    calls = [*(decoded(message.get("tool_calls")) or ()), *(message.get("invalid_tool_calls") or ())]
    calls = calls or extras.get("tool_calls") or []
    kept = {key: value for key in ("refusal", "function_call") if (value := message.get(key) or extras.get(key))}
    if content is None and not (calls or kept):
        if not message.keys() <= _BARE_KEYS | {"tool_call_id"}:
            raise LeftOut("unsupported")
        if role not in ("assistant", "tool"):  # tracers leave out an empty text
            raise LeftOut("redacted")
    if role in ("tool", "function") and not _has_results(content):
        result = {"role": role, "tool_call_id": message.get("tool_call_id"), "content": _result_text(content)}
        return [result], ()
    parts = content if isinstance(content, list) else [] if content is None else [as_text(content)]
    blocks = [block for part in parts if (block := _block(part))]
    if calls:  # LangChain and OpenInference repeat them among the parts
        blocks = [block for block in blocks if block["type"] != "tool_use"] + [_call(call) for call in calls]
    chat, lost = MESSAGES.to_chat({"messages": [{"role": "user" if role == "tool" else role, "content": blocks}]})
    return [one | kept for one in chat["messages"]], lost


def joined(messages: list[Json], *, texts_too: bool = False) -> list[Json]:
    """Join the assistant's messages that make up one turn: from Responses, tracers log a message for each item."""
    found: list[Json] = []
    for message in messages:
        before = found[-1] if found else {}
        if before.get("role") == message["role"] == "assistant":
            texts = [text for text in (text_of(before), text_of(message)) if text]
            if texts_too or len(texts) < 2:
                calls = [*(before.get("tool_calls") or ()), *(message.get("tool_calls") or ())]
                found[-1] = before | message | {"content": "\n\n".join(texts), "tool_calls": calls}
                continue
        found.append(message)
    return found


def are_parts(value: Any) -> bool:
    """Tell whether a value is a list of parts, each of a known type."""
    is_list = isinstance(value, list) and bool(value) and all(isinstance(part, dict) for part in value)
    return is_list and all(_simple(part.get("type")) in (*_TEXTS, *_CALLS, *_RESULTS, *_UNREAD) for part in value)


def _unwrapped(given: Any) -> Any:
    """Take a message out of the wrappers of LangChain and OpenInference."""
    match given:
        case [str() as role, content]:
            return {"role": role, "content": content}
        case {"lc": _, "id": [*_, str() as kind], "kwargs": dict() as fields}:
            return {"type": kind.partition("Message")[0]} | fields
        case {"type": str() as kind, "data": dict() as fields}:
            return fields | {"type": kind}
        case {"message": dict() as message}:
            return message
    return given


def _has_openai_content(message: Json) -> bool:
    content = message.get("content")
    if not isinstance(content, list):
        return True
    return all(part["type"] in _OPENAI_PARTS and (part["type"] != "text" or "text" in part) for part in content)


def _simple(kind: Any) -> str:
    return str(kind).lower().replace("_", "").replace("-", "")


def _kind_and_fields(part: Json) -> tuple[str, Json]:
    """Return a part's kind, and the object that has its fields. Gemini and Bedrock name the kind by a key."""
    part = part.get("message_content", part)
    if part.get("thought") is True:
        return "reasoning", part
    if "type" in part:
        return _simple(part["type"]), part
    keys = [key for key, value in part.items() if value is not None and "signature" not in key.lower()]
    key = "text" if "text" in keys else next(iter(keys), "")
    return _simple(key), members(part[key]) if key not in ("", "text") else part


def _has_results(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return any(isinstance(part, dict) and _kind_and_fields(part)[0] in _RESULTS for part in parts)


def _block(part: Any) -> Json | None:
    """Return a part as one of Anthropic's blocks, or None for reasoning, which no decision reads."""
    if isinstance(part, str):
        return {"type": "text", "text": unredacted(part)}
    kind, fields = _kind_and_fields(part)
    if kind in _TEXTS:
        return _block(as_text(unredacted(first(fields, "text", "content"))))
    if kind in _CALLS:
        # OpenInference has a call's fields beside the part, and the whole call again in the message.
        return _call(part.get("tool_call", fields))
    if kind in _RESULTS:
        if "tool_use_id" in fields:
            return fields
        result = first(fields, "response", "result", "output", "content")
        called = first(fields, "id", "toolCallId", "toolUseId") or ""
        return {"type": "tool_result", "tool_use_id": called, "content": _result_text(result)}
    if kind in _UNREAD:
        return None
    if _FOR_THE_PROVIDER.search(kind):
        return {"type": fields.get("type") or kind}
    raise LeftOut("unsupported")


def _call(given: Json) -> Json:
    call = given.get("tool_call", given)
    fields = call.get("function") or call
    arguments = first(fields, "arguments", "args", "input")
    return {
        "type": "tool_use",
        "id": first(call, "call_id", "toolCallId", "toolUseId", "id") or "",
        "name": unredacted(first(fields, "name", "toolName")),
        "input": "" if arguments is None else arguments,
    }


def _result_text(result: Any) -> str:
    """Return what a model is told of a tool's result: its text, or else its JSON."""
    match result:
        case None:
            return ""
        case {"type": "text" | "json" | "error-text" | "error-json" | "content", "value": value}:  # Vercel's
            return _result_text(value)
        case [_, *_] if all(isinstance(part, dict) for part in result):
            parts = [part.get("message_content", part) for part in result]
            if all(
                isinstance(part.get("text"), str) and (part.get("type") == "text" or len(part) == 1) for part in parts
            ):
                return "\n".join(part["text"] for part in parts)
    return as_text(result)
