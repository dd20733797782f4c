"""A logged reply as an assistant's message of Chat Completions."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms import messages, unserved
from pytest_s1a.audit.logs.forms.chat import spelled_answer
from pytest_s1a.audit.logs.forms.requests import CLIPPED_JSON
from pytest_s1a.audit.logs.values import as_text, decoded, unredacted
from pytest_s1a.wires import CHAT_COMPLETIONS, RESPONSES, sse, wire_of
from pytest_s1a.wires.wire import Json, Wire

_EVENTS = re.compile(r"\s*(:.*\n\s*)*(event:.*\r?\n)?data: ?\{")
_KEYS_OF_A_REPLY = re.compile(r'"(role|choices|object|call_id|candidates|generations)"')
_ANSWER_KEYS = ("tool_calls", "function_call", "refusal")
_ITEM_TYPES = ("message", "function_call", "custom_tool_call", "reasoning")


class Reply(NamedTuple):
    """An answer. `body` has its id, model and usage, as far as they were logged, and `wire` is a provider's body's."""

    message: Json
    body: Json
    wire: Wire | None = None
    lost: tuple[str, ...] = ()
    is_bare: bool = False  # only the answer was logged, with no sign of a message around it


def read_reply(got: Any) -> Reply:
    """Read a body, a stream, a message, some output items or an answer. Any of them may be JSON text."""
    if isinstance(unredacted(None if got == "" else got), str) and _EVENTS.match(got):
        return _streamed([event for event in sse.read_events(got) if event], got)
    value = decoded(got)
    if isinstance(value, str) and CLIPPED_JSON.match(value) and _KEYS_OF_A_REPLY.search(value):
        raise LeftOut("broken")
    if isinstance(value, dict) and (reply := _whole(value)):
        return reply
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, dict) for item in items) and (reply := _listed(items)):
        return reply
    return Reply({"role": "assistant", "content": as_text(got)}, {}, is_bare=True)


def _whole(body: Json) -> Reply | None:
    """Read an object, if it is a provider's body or LangChain's result."""
    if body.get("error") or body.get("object") == "error":
        raise LeftOut("failed")
    if body.get("object") in ("list", "text_completion") or "answers" in body:
        raise LeftOut("not_chat")
    if body.get("text") == "redacted-by-litellm" or not body:
        raise LeftOut("redacted")
    if any("message" not in choice and "text" in choice for choice in body.get("choices", ())):
        raise LeftOut("not_chat")
    if "generations" in body:
        generation = body["generations"][0][0]
        return _of_messages([generation.get("message") or ["assistant", generation["text"]]], {})
    if found := unserved.reply_of([body]):
        return _of_messages([found[0]], *found[1:])
    is_reply = "choices" in body or "stop_reason" in body or isinstance(body.get("output"), list)
    return _on_wire(body, wire) if is_reply and (wire := wire_of(body)) else None


def _listed(items: list[Json]) -> Reply | None:
    """Read a list of objects, if they are a stream's events, output items, messages, parts or Vercel's calls."""
    head = items[0]
    if "candidates" in head or "choices" in head or head.get("type") in ("message_start", "response.created"):
        return _streamed(items, "".join(map(sse.event, items)))
    if any(item.get("type") in _ITEM_TYPES and messages.is_item(item) for item in items):
        return _on_wire({"output": items}, RESPONSES)._replace(wire=None)
    if all(_is_assistants(item) for item in items):
        return _of_messages(items, {"usage": head.get("usage")})
    if "tool_calls" in head:
        return _of_messages([head | {"role": "assistant"}], {})
    if all("toolCallId" in item for item in items):
        return _of_messages([{"role": "assistant", "tool_calls": items}], {})
    return _of_messages([["assistant", items]], {}) if messages.are_parts(items) else None


def _is_assistants(item: Json) -> bool:
    """Tell a message from an answer such as {"type": "ai"}."""
    return messages.role_of(item) == "assistant" and (item.keys() > {"type"} or "type" not in item)


def _streamed(events: list[Json], text: str) -> Reply:
    if found := unserved.reply_of(events):
        return _of_messages([found[0]], *found[1:])
    wire = wire_of(events[0]) or CHAT_COMPLETIONS
    return _on_wire(wire.from_stream(text), wire)


def _on_wire(body: Json, wire: Wire) -> Reply:
    choice = wire.to_completion(body)["choices"][0]
    if choice.get("finish_reason") == "error":
        raise LeftOut("failed")
    # An answer may be empty, as when it was cut off, and Mistral's has its reasoning among the parts.
    message = choice["message"] | {"content": choice["message"].get("content") or ""}
    return _of_messages([message], body)._replace(wire=wire)


def _of_messages(given: list[Any], body: Json, lost: tuple[str, ...] = ()) -> Reply:
    """Read the messages that make up one answer."""
    found = []
    for one in given:
        translated, lost_here = messages.to_chat(one)
        found += translated
        lost += lost_here
    [message] = messages.joined(found, texts_too=True)
    if message.get("content") is None and not lost and not any(map(message.get, _ANSWER_KEYS)):
        raise LeftOut("redacted")
    return Reply(spelled_answer(message), body, lost=lost)
