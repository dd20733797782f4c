"""Where a chat model is, and whether its reply holds an answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import stringify
from pytest_s1a.http.endpoints import OPENAI, OPENROUTER, Endpoint, read_base_url, read_key
from pytest_s1a.wires.errors import ReplyFailed, WireError
from pytest_s1a.wires.message import functions, parse_arguments, text_of
from pytest_s1a.wires.wire import ChatRequest, Wire

CUT_OFF = (
    "the reply reached its limit of tokens before the answer (finish_reason length). Raise max_tokens or lower "
    "reasoning_effort in the model's setting body"
)

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def endpoint(settings: ModelSettings, environ: Mapping[str, str], *, needs_model: bool = True) -> Endpoint:
    model = settings.model or environ.get("S1A_CHAT_MODEL", "").strip()
    lacks = [] if model or not needs_model else ["S1A_CHAT_MODEL (the chat model's id)"]
    key_name = settings.key_env or (None if settings.url else "OPENAI_API_KEY")
    key = read_key(environ, key_name)
    base = settings.url or read_base_url(environ, "OPENAI_BASE_URL")
    if not (key or base or settings.key_env) and (key := read_key(environ, "OPENROUTER_API_KEY")):
        key_name = "OPENROUTER_API_KEY"
        base = read_base_url(environ, "OPENROUTER_BASE_URL") or OPENROUTER
    if not (key or base):
        lacks.insert(
            0, settings.key_env or "OPENAI_API_KEY (with OPENAI_BASE_URL for another host) or OPENROUTER_API_KEY"
        )
    parts = urlsplit(base or OPENAI)
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return Endpoint(
        urlunsplit(parts._replace(path=path)), model, bool(model), key, key_name, ", and ".join(lacks) or None
    )


def read_completion(wire: Wire, request: ChatRequest, reply: Any) -> dict[str, Any]:
    """Return a reply as a completion in its usual form. One without an answer is a ModelError."""
    try:
        completion = wire.to_completion(reply)
        first = completion["choices"][0]
        message = first["message"]
        if isinstance(message.get("content"), list):
            message["content"] = text_of(message)
        if message.get("tool_calls"):
            message["tool_calls"] = list(map(_usual_call, message["tool_calls"]))
        # What the request has beyond text and functions may be answered with something that isn't read here.
        is_empty = not (request.lost or message.get("tool_calls") or (message.get("content") or "").strip())
    except ReplyFailed as failure:
        raise ModelError(str(failure)) from None
    except (WireError, KeyError, TypeError, AttributeError):
        raise ModelError(f"the reply holds no message, or a malformed one: {shown(reply)}") from None
    reason = str(first.get("finish_reason")).lower()
    if reason in ("error", "failed"):
        raise ModelError(f"the provider failed: {printable(repr(first), 200)}")
    if is_empty and message.get("refusal"):
        raise ModelError(f"the model refused to answer: {shown(message['refusal'])}")
    if reason == "content_filter":
        raise ModelError("the provider's content filter withheld the answer (finish_reason content_filter)")
    if reason == "length" and (is_empty or _is_cut_short(message, request.chat)):
        raise ModelError(CUT_OFF)
    if is_empty and reason not in ("stop", "tool_calls", "none"):
        raise ModelError(f"the reply is empty (finish_reason {printable(reason, 60)})")
    # After a tool's result an agent may well have nothing to add.
    if is_empty and request.chat.get("tools") and request.chat["messages"][-1].get("role") != "tool":
        raise ModelError("the reply is empty")
    return completion


def _usual_call(call: dict[str, Any]) -> dict[str, Any]:
    if call.get("type") == "custom":
        return call
    function = call["function"]
    usual = {"name": str(function.get("name") or ""), "arguments": stringify(function.get("arguments") or "")}
    return {**call, "function": function | usual}


def _is_cut_short(message: Mapping[str, Any], request: Mapping[str, Any]) -> bool:
    """Tell whether a limit of tokens came before the answer. An agent that sets a limit itself expects cut text."""
    if calls := functions(message.get("tool_calls")):
        return any(not call["arguments"] or parse_arguments(call["arguments"]) is None for call in calls)
    has_limit = bool(request.keys() & {"max_tokens", "max_completion_tokens"})
    return bool(request.get("tools")) and request.get("tool_choice") != "none" and not has_limit
