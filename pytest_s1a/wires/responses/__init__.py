"""OpenAI's Responses, as a `Wire`."""

from __future__ import annotations

import re

from pytest_s1a.core.values import merged
from pytest_s1a.wires.chat import HEADERS as HEADERS
from pytest_s1a.wires.chat import error as error
from pytest_s1a.wires.responses.replies import from_completion as from_completion
from pytest_s1a.wires.responses.replies import to_completion as to_completion
from pytest_s1a.wires.responses.requests import to_chat as to_chat
from pytest_s1a.wires.responses.stream import events as events
from pytest_s1a.wires.responses.stream import from_stream as from_stream
from pytest_s1a.wires.wire import Json

ROUTE = "/responses"
PROVIDER = "chat"
REFERS_TO_REPLIES = True
ACTED_ON = re.compile(
    r'"type": ?"(function_call|custom_tool_call|response\.(completed|incomplete|failed)|error)"|"error": ?[{"]'
)


def recognises(body: Json) -> bool:
    is_request = "messages" not in body and not body.keys().isdisjoint(("input", "instructions", "prompt"))
    is_reply = isinstance(body.get("output"), list) or str(body.get("type")).startswith("response.")
    return "choices" not in body and (is_request or is_reply)


def with_settings(request: Json, settings: Json) -> Json:
    renamed = dict(settings)
    if "reasoning_effort" in settings:
        effort = renamed.pop("reasoning_effort")
        renamed = merged(renamed, {"reasoning": {"effort": effort}})
    for name in {"max_tokens", "max_completion_tokens"} & settings.keys():
        renamed["max_output_tokens"] = renamed.pop(name)
    return merged(request, renamed)


def with_usage(request: Json) -> Json:
    return request
