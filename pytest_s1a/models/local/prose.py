"""A state as a sentence encoder should read it: what was said, without the words that every state shares."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_s1a.models.local.plain_text import as_text, close

_INSTRUCTING_ROLES = ("system", "developer")
_ROLES = (*_INSTRUCTING_ROLES, "user", "assistant", "tool", "function")
_MESSAGE_FIELDS = ("text", "content", "tool", "tool_calls")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])")


class Passage(NamedTuple):
    text: str
    is_conversation: bool = False  # its end matters most


def passages(state: Any) -> list[Passage]:
    """One for each field or item, so that a long one can be shortened on its own."""
    if _is_conversation(state) or not isinstance(state, Mapping | list | tuple):
        found = [_passage(state)]
    elif isinstance(state, Mapping):
        beside_talk = any(map(_is_conversation, state.values()))
        fields = {name: value for name, value in state.items() if not (beside_talk and name == "instructions")}
        found = [_field(name, value, alone=len(fields) == 1) for name, value in fields.items()]
    else:
        found = [_passage(item) for item in state]
    found = [passage for passage in found if passage.text.strip()]
    return found if len(found) < 2 else [passage._replace(text=close(passage.text)) for passage in found]


def option_text(key: str, description: Any) -> str:
    return ": ".join(filter(None, (_words(key), as_text(description))))


def _field(name: Any, value: Any, *, alone: bool) -> Passage:
    """A sentence speaks for itself. A number or a single word needs its name."""
    speaks = isinstance(value, str) and (alone or len(value.split(maxsplit=1)) != 1)
    if speaks or value is None or _is_conversation(value):
        return _passage(value)
    return Passage(as_text({name: value}))


def _passage(value: Any) -> Passage:
    if not _is_conversation(value):
        return Passage(as_text(value))
    said = [text for text in map(_said, value) if text.strip()]
    return Passage(" ".join([*map(close, said[:-1]), *said[-1:]]), is_conversation=True)


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(map(_is_message, value))


def _is_message(item: Any) -> bool:
    return isinstance(item, Mapping) and item.get("role") in _ROLES and any(name in item for name in _MESSAGE_FIELDS)


def _said(message: Any) -> str:
    """From an entry of the router's conversation, or a message on OpenAI's wire."""
    if not _is_message(message):
        return as_text(message)
    if message["role"] in _INSTRUCTING_ROLES:
        return ""
    content = message.get("text") or message.get("content")
    parts = content if isinstance(content, list) else [content]
    said = [part.get("text") if isinstance(part, Mapping) and "type" in part else part for part in parts]
    calls = message.get("tool_calls")
    functions = [_member(call, "function") for call in calls] if isinstance(calls, list) else []
    for function in ({"name": message.get("tool"), "arguments": message.get("arguments")}, *functions):
        said += [_words(as_text(_member(function, "name"))), _member(function, "arguments")]
    return " ".join(filter(None, map(as_text, said)))


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else None


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip()
