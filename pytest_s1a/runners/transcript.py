"""An agent's conversation as its episode keeps it: every message once, however often the agent sends it again."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pytest_s1a.core.episode import OPENING, Role, StoredMessage, StoredToolCall
from pytest_s1a.core.text import digest
from pytest_s1a.core.values import is_json, stringify
from pytest_s1a.wires.message import SYSTEM_ROLES, functions, parse_arguments, read_message

Json = Mapping[str, Any]

_DIGEST_LENGTH = 8


class Transcript:
    """It reads requests and replies of Chat Completions.

    `storable` makes a text fit to keep, and `normalize` masks what changes from run to run in a request.
    """

    def __init__(self, storable: Callable[[str], str], normalize: Callable[[str], str]) -> None:
        self.messages: list[StoredMessage] = []
        self._storable = storable
        self._normalize = normalize
        self._turns = 0
        self._known: set[tuple[str, str]] = set()
        self._tools: dict[str, Json] = {}
        self._prompts: set[str] = set()

    @property
    def tools(self) -> tuple[Json, ...]:
        return tuple(self._tools.values())

    @property
    def prompts(self) -> tuple[str, ...]:
        return tuple(sorted(self._prompts))

    def note_prompt(self, request: Json) -> None:
        """Keep the digests of a request. Until a model has replied, all of it is the agent's own."""
        offered = _offered(request)
        for tool in offered:
            if (text := json.dumps(tool)) not in self._tools:
                self._tools[text] = self._storable_json(tool)
        messages = [(message.role, message.text) for message in map(read_message, _messages(request))]
        self._prompts.add(self._digest([one for one in messages if one[0] == "system"], offered))
        if not self._turns:
            self._prompts.add(OPENING + self._digest(messages, offered))

    def note_view(self, state: Any, options: Any) -> None:
        """Keep the digest of an environment's first view, which is all the prompt that it has beside its rules."""
        self._prompts.add(OPENING + self._digest([("user", json.dumps(state, default=str))], [dict(options)]))

    def add_request(self, request: Json) -> None:
        """Begin a turn. What follows the last reply is news even if it repeats itself, as a tool's "Done." may."""
        self._turns += 1
        messages = _messages(request)
        last = max((place for place, one in enumerate(messages) if one.get("role") == "assistant"), default=-1)
        for place, message in enumerate(messages):
            is_news = place > last and message.get("role") not in SYSTEM_ROLES
            if is_news or not self._known.issuperset(_parts(message)):
                self._add(message)

    def add_reply(self, message: Json, by: Role, calls: Sequence[int]) -> None:
        self._add({**message, "role": "assistant"}, by, tuple(calls))

    def _add(self, message: Json, by: Role | None = None, calls: tuple[int, ...] = ()) -> None:
        self._known.update(_parts(message))
        read = read_message(message)
        text = "\n".join(filter(None, [read.text or str(message.get("refusal") or ""), *_attachments(message)]))
        answers = message.get("tool_call_id")
        self.messages.append(
            StoredMessage(
                self._turns,
                self._storable(str(read.role)),
                self._storable(text),
                tuple(
                    self._tool_call(call, one)
                    for call in _records(message.get("tool_calls"))
                    for one in functions([call])
                ),
                None if answers is None else self._storable(str(answers)),
                by,
                calls,
            )
        )

    def _tool_call(self, call: Json, function: Json) -> StoredToolCall:
        text = stringify(function.get("arguments") or "{}")
        parsed = parse_arguments(text)
        arguments = self._storable_json(parsed) if parsed is not None and is_json(parsed) else self._storable(text)
        return StoredToolCall(self._storable(str(call.get("id") or "")), self._storable(function["name"]), arguments)

    def _storable_json(self, value: Json) -> Any:
        return json.loads(self._storable(json.dumps(value, ensure_ascii=False)))

    def _digest(self, messages: Sequence[tuple[str, str]], offered: Sequence[Json]) -> str:
        """Return a digest of a prompt, which the user's hook gets in the form of a request."""
        request = {"messages": [{"role": role, "content": text} for role, text in messages], "tools": offered}
        text = json.dumps(request, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        with suppress(Exception):  # it may know only the requests that were really sent
            text = self._normalize(text)
        return digest(text)[:_DIGEST_LENGTH]


def _records(listed: Any) -> list[Json]:
    return [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list | tuple) else []


def _messages(request: Json) -> list[Json]:
    return _records(request.get("messages"))


def _offered(request: Json) -> list[Json]:
    """Return the tools, and the format of the answer."""
    return [
        one for one in (*_records(request.get("tools")), *_records([request.get("response_format")])) if is_json(one)
    ]


def _attachments(message: Json) -> list[str]:
    """Return a mark for each part that is no text, such as a picture."""
    return [f"[{part.get('type')}]" for part in _records(message.get("content")) if "text" not in part]


def _parts(message: Json) -> list[tuple[str, str]]:
    """Return what makes a message known. A framework may trim a reply, split it up or write its arguments anew."""
    read = read_message(message)
    calls = [(f"call of {call.name}", json.dumps(call.arguments, sort_keys=True)) for call in read.calls]
    return [*([(str(read.role), read.text.strip())] if read.text.strip() else []), *calls]
