"""Anthropic's Messages, as a `Wire`."""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.core.values import merged
from pytest_s1a.wires.anthropic.replies import from_completion as from_completion
from pytest_s1a.wires.anthropic.replies import to_completion as to_completion
from pytest_s1a.wires.anthropic.requests import to_chat as to_chat
from pytest_s1a.wires.anthropic.stream import events as events
from pytest_s1a.wires.anthropic.stream import from_stream as from_stream
from pytest_s1a.wires.wire import Json

ROUTE = "/messages"
PROVIDER = "anthropic"
HEADERS: tuple[str, ...] = ("anthropic-version", "anthropic-beta")
REFERS_TO_REPLIES = False
ACTED_ON = re.compile(r'"type": ?"(tool_use|message_delta|message_stop|error)"')

_EVENT = re.compile(r"message_(start|delta|stop)|content_block_(start|delta|stop)|ping")
_OWN_FIELDS = ("system", "stop_sequences", "output_config", "output_format", "cache_control", "speed", "inference_geo")
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


def recognises(body: Json) -> bool:
    """A request of plain text has no mark of either this wire or Chat Completions, and reads the same on both."""
    if "messages" not in body:
        is_reply = "stop_reason" in body and isinstance(body.get("content"), list)
        return is_reply or _EVENT.fullmatch(str(body.get("type"))) is not None
    messages = _records(body["messages"])
    tools = _records(body.get("tools"))
    blocks = [block for message in messages for block in _records(message.get("content"))]
    is_openais = (
        body.get("response_format")
        or any("function" in tool for tool in tools)
        or any(message.get("role") == "tool" or message.get("tool_calls") for message in messages)
    )
    return not is_openais and (
        any(map(body.get, _OWN_FIELDS))
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _OWN_BLOCKS or "source" in block for block in blocks)
    )


def with_settings(request: Json, settings: Json) -> Json:
    renamed = dict(settings)
    if "reasoning_effort" in settings:
        effort = renamed.pop("reasoning_effort")
        renamed = merged(renamed, {"output_config": {"effort": effort}})
    if "max_completion_tokens" in settings:
        renamed["max_tokens"] = renamed.pop("max_completion_tokens")
    return merged(request, renamed)


def with_usage(request: Json) -> Json:
    return request


def error(status: int, message: str, code: str | None) -> Json:
    kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _records(listed: Any) -> list[Json]:
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
