"""A chat model behind Chat Completions."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import merged
from pytest_s1a.http.endpoints import OPENAI, OPENROUTER, Endpoint, read_base_url, read_key

# A cassette matches on bytes, so these keys keep the order that they were released with. Any others follow.
_ORDER = (
    "model stream service_tier messages audio frequency_penalty function_call functions logit_bias logprobs "
    "max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty "
    "prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier "
    "seed stop store stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options"
)
CUT_OFF = (
    "the reply reached its limit of tokens before the answer (finish_reason length). Raise max_tokens or lower "
    "reasoning_effort in the model's setting body"
)

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def endpoint(settings: ModelSettings, environ: Mapping[str, str], *, needs_model: bool = True) -> Endpoint:
    model = settings.model or environ.get("S1A_CHAT_MODEL", "").strip()
    lacks = [] if model or not needs_model else ["S1A_CHAT_MODEL (the chat model's id)"]
    key_name = settings.key_env or (None if settings.url else "OPENAI_API_KEY")
    key, base = read_key(environ, key_name), settings.url or read_base_url(environ, "OPENAI_BASE_URL")
    if not (key or base or settings.key_env) and (key := read_key(environ, "OPENROUTER_API_KEY")):
        key_name, base = "OPENROUTER_API_KEY", read_base_url(environ, "OPENROUTER_BASE_URL") or OPENROUTER
    if not (key or base):
        lacks.insert(
            0, settings.key_env or "OPENAI_API_KEY (with OPENAI_BASE_URL for another host) or OPENROUTER_API_KEY"
        )
    parts = urlsplit(base or OPENAI)
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return Endpoint(
        urlunsplit(parts._replace(path=path)), model, bool(model), key, key_name, ", and ".join(lacks) or None
    )


def request(model: str, settings: ModelSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    temperature = {} if settings.temperature is None else {"temperature": float(settings.temperature)}
    return in_order(merged({"stream": False, **temperature, **given, "model": model}, settings.body))


def in_order(request: dict[str, Any]) -> dict[str, Any]:
    return {name: request[name] for name in _ORDER.split() if name in request} | request


def read_completion(reply: Any) -> dict[str, Any]:
    """The completion in its usual form, whichever odd one it came in. One without an answer is a ModelError."""
    choices = reply.get("choices") if isinstance(reply, dict) else None
    first = choices[0] if isinstance(choices, list) and choices else None
    if not isinstance(first, dict) or not isinstance(first.get("message"), dict):
        raise ModelError(f"the reply holds no message: {shown(reply)}")
    message, reason = first["message"], str(first.get("finish_reason")).lower()
    if reason in ("error", "failed"):
        raise ModelError(f"the provider failed: {printable(repr(first), 200)}")
    try:
        if isinstance(parts := message.get("content"), list):
            message["content"] = "".join(part if isinstance(part, str) else part.get("text") or "" for part in parts)
        functions = [call["function"] for call in message.get("tool_calls") or () if call.get("type") != "custom"]
        for function in functions:
            if not isinstance(arguments := function.get("arguments") or "", str):
                function["arguments"] = json.dumps(arguments, ensure_ascii=False)
            function["arguments"] = function.get("arguments") or ""
            function["name"] = str(function.get("name") or "")
        empty = is_empty(message)
    except (KeyError, TypeError, AttributeError):
        raise ModelError(f"the reply's message is malformed: {shown(message)}") from None
    if empty and message.get("refusal"):
        raise ModelError(f"the model refused to answer: {shown(message['refusal'])}")
    if reason == "content_filter":
        raise ModelError("the provider's content filter withheld the answer (finish_reason content_filter)")
    if reason == "length" and (empty or not all(_is_whole(function["arguments"]) for function in functions)):
        raise ModelError(CUT_OFF)
    if empty and reason not in ("stop", "tool_calls", "none"):
        raise ModelError(f"the reply is empty (finish_reason {printable(reason, 60)})")
    return dict(reply)


def is_empty(message: Mapping[str, Any]) -> bool:
    return not message.get("tool_calls") and not (message.get("content") or "").strip()


def _is_whole(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return False
    return True
