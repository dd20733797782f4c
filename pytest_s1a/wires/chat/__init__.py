"""OpenAI's Chat Completions, as a `Wire`."""

from __future__ import annotations

import json
import re
from typing import Any

from pytest_s1a.core.text import digest
from pytest_s1a.core.values import merged
from pytest_s1a.wires.chat.stream import completion_events
from pytest_s1a.wires.chat.stream import from_stream as from_stream
from pytest_s1a.wires.errors import WireError, laid_out_as
from pytest_s1a.wires.wire import Json, Translation

ROUTE = "/chat/completions"
PROVIDER = "chat"
HEADERS: tuple[str, ...] = ("openai-beta",)
REFERS_TO_REPLIES = False
ACTED_ON = re.compile(r'"tool_calls": ?\[ ?\{|"finish_reason": ?"\w|"error": ?[{"]|^data: ?\[DONE\]', re.MULTILINE)
ONLY_USAGE = re.compile(r'"choices": ?\[\].*"usage": ?\{|"usage": ?\{.*"choices": ?\[\]')  # an event

with_settings = merged


def recognises(body: Json) -> bool:
    return "messages" in body or "choices" in body


def to_chat(request: Json) -> Translation:
    messages = request.get("messages")
    if not messages or not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        raise WireError('"messages" must be a list of at least one message')
    if not isinstance(request.get("stream_options") or {}, dict):
        raise WireError('"stream_options" must be an object')
    return Translation(request)


def with_usage(request: Json) -> Json:
    lacks_usage = request.get("stream") and not _wants_usage(request)
    return merged(request, {"stream_options": {"include_usage": True}}) if lacks_usage else request


def to_completion(reply: Json) -> Json:
    with laid_out_as("a chat completion"):
        first, *others = reply["choices"]
        return {**reply, "choices": [{**first, "message": {**first["message"], "role": "assistant"}}, *others]}


def from_completion(completion: Json, request: Json, mark: str) -> Json:
    return {**completion, "id": f"chatcmpl-{mark}{digest(json.dumps(completion))[:24]}"}


def events(reply: Json, request: Json) -> list[str]:
    return completion_events(reply, usage=_wants_usage(request))


def error(status: int, message: str, code: str | None) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _wants_usage(request: dict[str, Any]) -> bool:
    return bool((request.get("stream_options") or {}).get("include_usage"))
