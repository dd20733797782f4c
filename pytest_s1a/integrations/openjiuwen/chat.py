"""The chat model: openJiuwen's own client, whose requests go through the episode's line."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import httpx

from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.text import printable, shown
from pytest_s1a.integrations.openjiuwen import jiuwen
from pytest_s1a.models.client import ModelClient
from pytest_s1a.turns.messages import forcing, read_move, text_of
from pytest_s1a.turns.turn import Move, Tool

_send: ContextVar[Callable[[str], Awaitable[Any]]] = ContextVar("send")
_warmed: set[Any] = set()


class _Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        reply = await _send.get()((await request.aread()).decode())
        return httpx.Response(200, content=json.dumps(reply), headers={"content-type": "application/json"})


@cache
def _model(model: str, temperature: float | None) -> Any:
    return jiuwen.chat_model(model, temperature, _Transport())


async def complete(client: ModelClient, messages: Any, *, purpose: str, retries: bool = True, **options: Any) -> Any:
    """The chat model's AssistantMessage. `options` are those of openJiuwen's `Model.invoke`."""
    model = _model(client.chat_model(purpose), client.chat_settings.temperature)
    return await _invoke(
        model, lambda body: client.chat(body, _checked, purpose=purpose, retries=retries), messages, options
    )


async def write(client: ModelClient, system: str, prompt: str, *, purpose: str) -> str:
    """Text from the chat model, outside the agent's transcript."""
    return text_of((await complete(client, _pair(system, prompt), purpose=purpose)).content)


async def pick(
    client: ModelClient, system: str, prompt: str, tool: Tool, *, purpose: str, retries: bool = True
) -> Move:
    """Make the chat model call `tool`, outside the agent's transcript. Its text, if it doesn't all the same."""
    answer = await complete(client, _pair(system, prompt), purpose=purpose, retries=retries, **forcing(tool))
    return read_move(answer.tool_calls[0]) if answer.tool_calls else Move(text=text_of(answer.content))


async def warm_up(client: ModelClient) -> None:
    """The client's first use builds its parsers, which would count against the chat arm. Nothing is sent."""
    if client.has_chat and (model := _model(client.chat_model(""), client.chat_settings.temperature)) not in _warmed:
        call = {"id": "0", "type": "function", "function": {"name": "f", "arguments": "{}"}}

        async def answer(body: str) -> Any:
            return {
                "choices": [{"message": {"role": "assistant", "tool_calls": [call]}}],
                "usage": {"prompt_tokens": 0},
            }

        await _invoke(model, answer, "warm", {})
        _warmed.add(model)


async def _invoke(model: Any, send: Callable[[str], Awaitable[Any]], messages: Any, options: dict[str, Any]) -> Any:
    token = _send.set(send)
    try:
        return await model.invoke(messages, **options)
    except Exception as error:
        cause: BaseException = error
        while not isinstance(cause, S1AError) and cause.__cause__ is not None:  # the SDK and openJiuwen each wrap it
            cause = cause.__cause__
        if isinstance(cause, S1AError):
            raise cause from None
        raise ModelError(f"openJiuwen can't use the chat model's reply: {printable(repr(cause), 300)}") from error
    finally:
        _send.reset(token)


def _checked(reply: Any) -> Any:
    choices = reply.get("choices") if isinstance(reply, dict) else None
    first = choices[0] if isinstance(choices, list) and choices else None
    if not isinstance(first, dict) or not isinstance(first.get("message"), dict):
        raise ModelError(f"the reply holds no message: {shown(reply)}")
    if str(first.get("finish_reason")).lower() in ("error", "failed"):
        raise ModelError(f"the provider failed: {printable(repr(first), 200)}")
    return reply


def _pair(system: str, prompt: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
