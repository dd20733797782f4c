"""The router as an openJiuwen Model."""

from __future__ import annotations

import logging
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import JEV
from pytest_s1a.integrations.openjiuwen import jiuwen
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import Registry
from pytest_s1a.transport.call_log import CallLog
from pytest_s1a.turns.mapping import Mapper, UserMapping
from pytest_s1a.turns.router import Router
from pytest_s1a.turns.turn import Move

_OPAQUE = "s1a_opaque"  # in a message's metadata, so that it lasts as long as the conversation does
_OPAQUE_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")
_LEDGER_IN_PRODUCTION = 10_000  # calls; a long-lived process mustn't grow without bound


class SlotModel(jiuwen.ClientlessModel):
    """Over a decision model, it decides the turns that it can. For a chat model, it is that model.

    `model` is a name as `--model` takes it, with its settings in the pyproject.toml at or above `project`. `mapping`
    is the function that `run_agent` takes. One SlotModel can serve any number of agents and conversations at once.
    """

    def __init__(
        self, model: str | Router = JEV, *, project: str | os.PathLike[str] = ".", mapping: UserMapping | None = None
    ) -> None:
        super().__init__()
        if isinstance(model, str):
            client = ModelClient(Registry.load(Path(project).resolve()), model, log=CallLog(_LEDGER_IN_PRODUCTION))
            client.load()
            for note in dict.fromkeys((*client.settings.notes, *client.chat_settings.notes)):
                logging.getLogger("pytest_s1a").warning("%s", note)
            model = Router(client, Mapper(client, mapping), random_ids=True)
        if not isinstance(model, Router):
            raise SetupError(f'SlotModel takes a name, such as "jev", not {type(model).__name__}.')
        self.router = model

    async def invoke(self, messages: Any, *, tools: Any = None, **options: Any) -> Any:
        options.pop("model", None)  # the slot's own name
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        request = {**options, "messages": list(map(_message, listed)), "tools": list(map(_tool, tools or ()))}
        plan = await self.router.plan(request)
        if isinstance(plan, Move):
            choice = (await self.router.answer(plan, request))["choices"][0]
            return jiuwen.AssistantMessage(**choice["message"], finish_reason=choice["finish_reason"])
        # By way of openJiuwen's client, so that the request, the callbacks and the parsers are those of a stock agent.
        opaque: dict[str, Any] = {}

        async def send(request: dict[str, Any]) -> dict[str, Any]:
            restored = [_with_opaque(*pair) for pair in zip(request["messages"], listed, strict=True)]
            completion = await self.router.answer(plan, {**request, "messages": restored})
            opaque.update(_opaque_of(completion["choices"][0]["message"]))
            return completion

        model = self.router.client.chat_model(plan.purpose)
        answer = await jiuwen.through_chat_client(model, send, messages, {**options, "tools": tools})
        if opaque:
            answer.metadata[_OPAQUE] = opaque
        return answer

    async def stream(self, messages: Any, **options: Any) -> AsyncIterator[Any]:
        """The whole answer as one chunk."""
        answer = await self.invoke(messages, **options)
        parts = ("content", "tool_calls", "usage_metadata", "finish_reason", "reasoning_content", "metadata")
        yield jiuwen.AssistantMessageChunk(**{name: getattr(answer, name) for name in parts})


def _opaque_of(message: dict[str, Any]) -> dict[str, Any]:
    """What a provider wants back as it sent it, and openJiuwen's client drops."""
    found = {name: message[name] for name in _OPAQUE_FIELDS if message.get(name)}
    of_calls = {
        call.get("id") or "": call["extra_content"]
        for call in message.get("tool_calls") or ()
        if call.get("extra_content")
    }
    return found | ({"tool_calls": of_calls} if of_calls else {})


def _with_opaque(sent: dict[str, Any], original: Any) -> dict[str, Any]:
    opaque = dict((_fields(original).get("metadata") or {}).get(_OPAQUE) or {})
    if of_calls := opaque.pop("tool_calls", None):
        calls = [(call, of_calls.get(call.get("id"))) for call in sent.get("tool_calls") or ()]
        opaque |= (
            {"tool_calls": [call | {"extra_content": extra} if extra else call for call, extra in calls]}
            if calls
            else {}
        )
    return {name: value for name, value in sent.items() if not (opaque and name == "metadata")} | opaque


def _message(message: Any) -> dict[str, Any]:
    plain = _fields(message)
    return {**plain, "tool_calls": list(map(_fields, plain.get("tool_calls") or ()))}


def _tool(tool: Any) -> dict[str, Any]:
    plain = _fields(tool)
    schema: Any = plain.get("parameters")
    return {**plain, "parameters": schema.model_json_schema()} if hasattr(schema, "model_json_schema") else plain


def _fields(record: Any) -> dict[str, Any]:
    return record if isinstance(record, dict) else vars(record)
