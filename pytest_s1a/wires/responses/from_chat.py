"""A Chat Completions request as a Responses request, for a model that calls functions only there."""

from __future__ import annotations

from typing import Any

from pytest_s1a.wires.errors import laid_out_as
from pytest_s1a.wires.fields import present
from pytest_s1a.wires.message import text_of
from pytest_s1a.wires.responses.items import to_items
from pytest_s1a.wires.wire import Json

_TRANSLATED = ("messages", "tools", "tool_choice", "response_format", "verbosity", "stream_options")


def from_chat(chat: Json) -> Json:
    """Translate a request's conversation, tools and format. Any other field stays, for the provider to judge."""
    with laid_out_as("a Chat Completions request"):
        request = {"store": False} | {key: value for key, value in chat.items() if key not in _TRANSLATED}
        request["input"] = [item for message in chat["messages"] for item in _items(message)]
        if chat.get("tools"):
            # Left unsaid, a function is strict here and not there.
            request["tools"] = [{"strict": False} | _flat(tool) for tool in chat["tools"]]
        if choice := chat.get("tool_choice"):
            request["tool_choice"] = choice if isinstance(choice, str) else _flat(choice)
        text = present(chat, ("verbosity",))
        if chat.get("response_format"):
            text["format"] = _flat(chat["response_format"])
        return request | ({"text": text} if text else {})


def _flat(nested: Json) -> Json:
    return {"type": nested["type"], **nested.get(nested["type"], {})}


def _items(message: Json) -> list[Json]:
    role = message["role"]
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(message)}]
    if role != "assistant":
        content = message["content"]
        return [{"role": role, "content": content if isinstance(content, str) else list(map(_part, content))}]
    calls = (item for item in to_items(message, "", "completed") if "call_id" in item)
    said = [{"role": role, "content": text}] if (text := text_of(message)) else []
    return said + [{key: value for key, value in call.items() if key not in ("id", "status")} for call in calls]


def _part(part: Json) -> dict[str, Any]:
    if part["type"] == "image_url":
        picture = part["image_url"]
        return {"type": "input_image", "image_url": picture["url"], "detail": picture.get("detail") or "auto"}
    return {"type": "input_text", "text": part["text"]} if part["type"] == "text" else part
