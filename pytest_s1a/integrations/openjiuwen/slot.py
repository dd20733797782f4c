"""The router as an openJiuwen Model."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from functools import partial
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
        model, send = self.router.client.chat_model(plan.purpose), partial(self.router.answer, plan)
        return await jiuwen.through_chat_client(model, send, messages, {**options, "tools": tools})

    async def stream(self, messages: Any, **options: Any) -> AsyncIterator[Any]:
        """The whole answer as one chunk."""
        answer = await self.invoke(messages, **options)
        parts = ("content", "tool_calls", "usage_metadata", "finish_reason")
        yield jiuwen.AssistantMessageChunk(**{name: getattr(answer, name) for name in parts})


def _message(message: Any) -> dict[str, Any]:
    plain = _fields(message)
    return {**plain, "tool_calls": list(map(_fields, plain.get("tool_calls") or ()))}


def _tool(tool: Any) -> dict[str, Any]:
    plain = _fields(tool)
    schema: Any = plain.get("parameters")
    return {**plain, "parameters": schema.model_json_schema()} if hasattr(schema, "model_json_schema") else plain


def _fields(record: Any) -> dict[str, Any]:
    return record if isinstance(record, dict) else vars(record)
