"""The router as an openJiuwen Model."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import JEV
from pytest_s1a.decide.mapping import UserMapping
from pytest_s1a.decide.router import Router, Taken
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.decide.streaming import Piece, TextStream
from pytest_s1a.decide.turn import Move
from pytest_s1a.integrations.openjiuwen import jiuwen
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.wires import CHAT_COMPLETIONS
from pytest_s1a.wires.wire import ChatRequest

_OPAQUE = "s1a_opaque"  # in a message's metadata, so that it lasts as long as the conversation does
_OPAQUE_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")
# In a reply's metadata. A decided turn's usage stands there and not in usage_metadata, which openJiuwen takes for the
# size of the chat model's context: it would compress the transcript at other times.
_RECORD = "s1a"


class SlotModel(jiuwen.ClientlessModel):
    """Over a decision model, it decides the turns that it can. For a chat model, it is that model.

    `model` is a name as `--model` takes it, with its settings in the pyproject.toml at or above `project`. `mapping`
    is the function that `run_agent` takes. One SlotModel can serve any number of agents and conversations at once.
    Each reply's `metadata["s1a"]` says who answered and why, with the probability, the seconds and the dollars.
    """

    def __init__(
        self, model: str | Router = JEV, *, project: str | os.PathLike[str] = ".", mapping: UserMapping | None = None
    ) -> None:
        super().__init__()
        if isinstance(model, str):
            model = ServingRouter(Models.find(Registry.load(Path(project).resolve()), model), mapping)
        if not isinstance(model, Router):
            raise SetupError(f'SlotModel takes a name, such as "jev", not {type(model).__name__}.')
        self.router = model

    async def invoke(self, messages: Any, **options: Any) -> Any:
        return await self._take_turn(messages, None, **options)

    async def stream(self, messages: Any, **options: Any) -> AsyncIterator[Any]:
        """The chat model's text as it arrives, and then one chunk with the rest: tool calls, usage and metadata.

        In a benchmark that is the only chunk, since a cassette holds the request as it is without a stream.
        """
        stream = TextStream()
        relay = stream if isinstance(self.router, ServingRouter) else None
        turn = asyncio.create_task(self._take_turn(messages, relay, **options))
        turn.add_done_callback(lambda _: stream.end())
        try:
            async for piece in stream:
                yield jiuwen.AssistantMessageChunk(content=piece.content, reasoning_content=piece.reasoning or None)
            answer = await turn
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
        last = dict(vars(answer))
        if stream.has_begun():
            last["content"], last["reasoning_content"] = stream.rest_of(
                Piece(answer.content, answer.reasoning_content or "")
            )
        yield jiuwen.AssistantMessageChunk(**last)

    async def _take_turn(
        self, messages: Any, stream: TextStream | None, /, *, tools: Any = None, **options: Any
    ) -> Any:
        options.pop("model", None)  # the slot's own name
        if isinstance(messages, str):
            listed = [{"role": "user", "content": messages}]
        else:
            listed = messages = list(map(_without_record, messages))
        options = self.own_parameters() | options
        body = {"messages": list(map(_message, listed)), "tools": list(map(_tool, tools or ()))}
        request = ChatRequest(CHAT_COMPLETIONS, {}, jiuwen.in_body(options) | body)
        plan = await self.router.plan(request)
        if isinstance(plan, Move):
            return _decided(await self.router.reply(plan, request))
        # By way of openJiuwen's client, so that the request, the callbacks and the parsers are those of a stock agent.
        metadata: dict[str, Any] = {}

        async def send(body: dict[str, Any]) -> dict[str, Any]:
            restored = [_with_opaque(*pair) for pair in zip(body["messages"], listed, strict=True)]
            body = CHAT_COMPLETIONS.with_usage({**body, "messages": restored, "stream": stream is not None})
            taken = await self.router.reply(plan, ChatRequest(CHAT_COMPLETIONS, body, body), stream)
            metadata[_RECORD] = taken.record.to_json()
            if opaque := _opaque_of(taken.completion["choices"][0]["message"]):
                metadata[_OPAQUE] = opaque
            return taken.completion

        model = self.router.client.chat_model(plan.purpose)
        answer = await jiuwen.through_chat_client(model, send, messages, {**options, "tools": tools})
        answer.metadata.update(metadata)
        return answer


def _decided(taken: Taken) -> Any:
    choice = taken.completion["choices"][0]
    metadata = {_RECORD: taken.record.to_json()}
    return jiuwen.AssistantMessage(**choice["message"], finish_reason=choice["finish_reason"], metadata=metadata)


def _without_record(message: Any) -> Any:
    """openJiuwen sends a message that is a dict as it is, such as a reply's `model_dump()`."""
    if not (
        isinstance(message, dict) and isinstance(metadata := message.get("metadata"), dict) and _RECORD in metadata
    ):
        return message
    if others := {name: value for name, value in metadata.items() if name != _RECORD}:
        return {**message, "metadata": others}
    return {name: value for name, value in message.items() if name != "metadata"}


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
