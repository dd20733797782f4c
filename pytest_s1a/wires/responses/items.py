"""One assistant turn: a message in Chat Completions, and a run of items in Responses."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any

from pytest_s1a.wires.errors import require_text
from pytest_s1a.wires.message import text_of

# Some providers refuse a later turn unless these come back. Responses has no place for them, but its clients return
# a reasoning item's `encrypted_content` untouched, so they travel there.
_OPAQUE = ("reasoning", "reasoning_details", "extra_content")
_PACKED = "s1a:"
_CALLS = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}


def is_assistants(item: dict[str, Any]) -> bool:
    kind = item.get("type") or "message"
    return kind in (*_CALLS, "reasoning") or (kind == "message" and item.get("role") == "assistant")


def to_message(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the message that the assistant's items amount to."""
    texts, refusals, thoughts, calls = [], [], [], []
    opaque: dict[str, Any] = {}
    for item in items:
        kind = item.get("type") or "message"
        if kind in _CALLS:
            calls.append(_to_call(item, *_CALLS[kind]))
        elif kind == "reasoning":
            thoughts += [require_text(part["text"]) for part in item.get("content") or ()]
            opaque |= _unpacked(item)
        elif kind == "message":
            content = item["content"] or ""
            parts = [{"text": content}] if isinstance(content, str) else content
            refusals += [part["refusal"] for part in parts if part.get("type") == "refusal"]
            if said := [part["text"] for part in parts if "text" in part]:
                texts.append("".join(said))
    message: dict[str, Any] = {"role": "assistant", "content": "\n\n".join(filter(None, texts)) if texts else None}
    if refusals:
        message["refusal"] = "".join(refusals)
    if thoughts:
        message["reasoning_content"] = "".join(thoughts)
    if calls:
        message["tool_calls"] = [call | opaque.get("calls", {}).get(call["id"], {}) for call in calls]
    return message | {key: opaque[key] for key in _OPAQUE if key in opaque}


def to_items(message: dict[str, Any], stem: str, status: str) -> list[dict[str, Any]]:
    """Return the items for a message, with ids made from `stem`."""
    calls = [
        call | {"id": call.get("id") or f"call_{stem}{n}"} for n, call in enumerate(message.get("tool_calls") or ())
    ]
    items = _reasoning(message, calls, stem)
    content = text_of(message)
    parts = []
    if content or not (calls or message.get("refusal")):
        parts.append({"type": "output_text", "text": content, "annotations": [], "logprobs": []})
    if message.get("refusal"):
        parts.append({"type": "refusal", "refusal": require_text(message["refusal"])})
    if parts:
        items.append({"type": "message", "id": f"msg_{stem}", "role": "assistant", "status": status, "content": parts})
    for number, call in enumerate(calls):
        kind, prefix = ("custom_tool_call", "ctc") if call.get("type") == "custom" else ("function_call", "fc")
        member, field = _CALLS[kind]
        given = call[member].get(field) or ""
        items.append(
            {
                "type": kind,
                "id": f"{prefix}_{stem}{number}",
                "call_id": call["id"],
                "name": require_text(call[member]["name"]),
                field: given if isinstance(given, str) else json.dumps(given, ensure_ascii=False),
                "status": status,
            }
        )
    return items


def _to_call(item: dict[str, Any], member: str, field: str) -> dict[str, Any]:
    called = {"name": require_text(item["name"]), field: require_text(item[field])}
    return {"id": require_text(item["call_id"]), "type": member, member: called}


def _reasoning(message: dict[str, Any], calls: list[dict[str, Any]], stem: str) -> list[dict[str, Any]]:
    opaque = _opaque(message)
    if of_calls := {call["id"]: _opaque(call) for call in calls if _opaque(call)}:
        opaque["calls"] = of_calls
    item: dict[str, Any] = {}
    if message.get("reasoning_content"):
        item["content"] = [{"type": "reasoning_text", "text": require_text(message["reasoning_content"])}]
    if opaque:
        item["encrypted_content"] = _PACKED + base64.b64encode(json.dumps(opaque).encode()).decode()
    return [{"type": "reasoning", "id": f"rs_{stem}", "summary": [], **item}] if item else []


def _opaque(holder: dict[str, Any]) -> dict[str, Any]:
    return {key: holder[key] for key in _OPAQUE if holder.get(key)}


def _unpacked(item: dict[str, Any]) -> dict[str, Any]:
    packed = item.get("encrypted_content") or ""
    try:
        return dict(json.loads(base64.b64decode(packed[len(_PACKED) :]))) if packed.startswith(_PACKED) else {}
    except ValueError:
        return {}
