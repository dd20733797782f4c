"""A chat request that an app has sent to our endpoint, and that is to go on as it came."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.values import merged


@dataclass
class AppRequest:
    """The router deals in Chat Completions. This goes beside it, with what only the app's own wire has."""

    responses: dict[str, Any] | None = None  # the request itself, if it came on the Responses wire
    is_translated_whole: bool = True
    # At the proxy, retries are the client's, and an answer that the decision model asks for is streamed.
    is_served: bool = False
    relay: Callable[[str], None] | None = None
    has_relayed: Callable[[], bool] = lambda: False
    reply: dict[str, Any] | None = None  # the provider's own, if it answered on the Responses wire


app_request: ContextVar[AppRequest | None] = ContextVar("app_request", default=None)


def chat_form(given: Mapping[str, Any], model: str, settings: ModelSettings) -> dict[str, Any]:
    # A stream has its usage only on request, and its dollars would be unknown.
    usage = {"stream_options": {"include_usage": True}} if given.get("stream") else {}
    return merged(merged(given, usage), _overrides(model, settings))


def responses_form(app: AppRequest, chat: Mapping[str, Any], model: str, settings: ModelSettings, forced: bool) -> Any:
    """The app's request with the settings' changes, and if `forced`, with the tools and the choice of `chat`."""
    request = dict(with_overrides(app.responses or {}, model, settings, responses=True))
    if not forced:
        return request
    choice = chat.get("tool_choice")
    if choice is None:
        return {key: value for key, value in request.items() if "tool" not in key}
    if choice != "none":
        request["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in chat["tools"]]
    return request | {"tool_choice": {"type": "function", **choice["function"]} if isinstance(choice, dict) else choice}


def with_overrides(given: dict[str, Any], model: str, settings: ModelSettings, *, responses: bool) -> dict[str, Any]:
    """`given` itself if the settings change nothing in it."""
    overrides = _overrides(model, settings)
    if responses:
        if "reasoning_effort" in overrides:
            effort = overrides.pop("reasoning_effort")
            overrides = merged(overrides, {"reasoning": {"effort": effort}})
        for name in {"max_tokens", "max_completion_tokens"} & overrides.keys():
            overrides["max_output_tokens"] = overrides.pop(name)
    return given if (request := merged(given, overrides)) == given else request


def _overrides(model: str, settings: ModelSettings) -> dict[str, Any]:
    temperature = {} if settings.temperature is None else {"temperature": float(settings.temperature)}
    return {**({"model": model} if model else {}), **temperature, **settings.body}
