"""An app's requests on either of OpenAI's wires, put through the router and answered on the wire that they came on."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator
from itertools import dropwhile
from typing import Any, NamedTuple

from pytest_s1a.core import wires
from pytest_s1a.core.text import digest
from pytest_s1a.models.hosted.app_request import AppRequest, app_request
from pytest_s1a.turns.router import Router
from pytest_s1a.turns.turn import Move

# From here on a stream is held back: a client acts on it, and the router may yet refuse it.
_CONSEQUENTIAL = re.compile(
    r'"tool_calls": ?\[ ?\{|"type": ?"(function_call|custom_tool_call|response\.(completed|incomplete|failed)|error)"'
    r'|"finish_reason": ?"\w|"error": ?[{"]|^data: ?\[DONE\]',
    re.MULTILINE,
)
_ONLY_USAGE = re.compile(r'"choices": ?\[\].*"usage": ?\{|"usage": ?\{.*"choices": ?\[\]')


class _Stored(NamedTuple):
    items: list[dict[str, Any]]  # all that its id stands for
    is_providers: bool  # the chat model's server knows it too


class AppTurn:
    """One request, and its reply as far as it has come. Any number of readers can follow it."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.body = body
        self.task: asyncio.Task[dict[str, Any]]  # gives the whole reply
        self.was_delivered = False
        self.sent: list[str] = []
        self.held: list[str] = []
        self._news = asyncio.Event()

    def relay(self, event: str) -> None:
        if self.held or _CONSEQUENTIAL.search(event):
            self.held.append(event)
        elif self.sent or "data:" in event:  # a comment that keeps the line open mustn't rule out a retry
            self.sent.append(event)
            self._news.set()

    def wake(self, _: object) -> None:
        self._news.set()

    async def has_begun(self) -> None:
        while not (self.sent or self.task.done()):
            self._news.clear()
            await self._news.wait()

    async def events(self) -> AsyncIterator[str]:
        place = 0
        while place < len(self.sent) or not self.task.done():
            if place < len(self.sent):
                yield self.sent[place]
                place += 1
            else:
                self._news.clear()
                await self._news.wait()


class AppTurns:
    """The turns of one app. It keeps what `previous_response_id` refers to, since no provider saw a decided turn."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._responses: dict[str, _Stored] = {}
        self._own_items: dict[str, dict[str, Any]] = {}
        self._latest: dict[str, AppTurn] = {}  # by the digest of the request
        self._tasks: set[asyncio.Task[Any]] = set()
        self._count = 0

    def start(self, body: dict[str, Any], *, responses: bool, is_retry: bool) -> AppTurn:
        """An app that has given up waiting and tries again gets the turn that is under way. Raises WireError."""
        key = digest(json.dumps(body))
        if is_retry and (earlier := self._latest.get(key)) and not earlier.was_delivered:
            return earlier
        turn = AppTurn(body)
        app = AppRequest(relay=turn.relay, has_relayed=lambda: bool(turn.sent))
        request, history = self._translate(body, app) if responses else (_checked(body), [])
        turn.task = asyncio.create_task(self._take(turn, app, request, history))
        turn.task.add_done_callback(turn.wake)
        self._tasks.add(turn.task)
        self._latest[key] = turn
        return turn

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.finish()

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _translate(self, body: dict[str, Any], app: AppRequest) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The chat request, and the conversation's items up to this reply."""
        before = self._responses.get(str(body.get("previous_response_id")))
        given = wires.input_items(body)
        items = [self._own_items.get(str(item.get("id")), item) if _is_reference(item) else item for item in given]
        translation = wires.chat_request({**body, "input": items}, before.items if before else None)
        history = [*(before.items if before else ()), *items]
        app.responses, app.is_translated_whole = body, not translation.lost
        if before and not before.is_providers:
            app.responses = {key: value for key, value in body.items() if key != "previous_response_id"}
            items = history
        if app.responses is not body or any(str(item.get("id")) in self._own_items for item in items):
            app.responses = {**app.responses, "input": [self._for_provider(item) for item in items]}
        return translation.request, history

    def _for_provider(self, item: dict[str, Any]) -> dict[str, Any]:
        """It would look an id up, and not find one of ours."""
        return {key: value for key, value in item.items() if key != "id" or str(value) not in self._own_items}

    async def _take(
        self, turn: AppTurn, app: AppRequest, request: dict[str, Any], history: list[dict[str, Any]]
    ) -> dict[str, Any]:
        # What didn't survive the translation is more than a decision model could be shown.
        plan = await self._router.plan(request if app.is_translated_whole else {"messages": []})
        app_request.set(app)
        completion = await self._router.answer(plan, request)
        self._count += 1
        reply = completion
        if app.responses is not None:
            reply = self._response(turn.body, completion, None if isinstance(plan, Move) else app.reply, history)
        if turn.body.get("stream"):
            turn.sent += self._rest_of_stream(turn, reply, is_responses=app.responses is not None)
        return reply

    def _response(
        self, body: dict[str, Any], completion: dict[str, Any], given: Any, history: list[dict[str, Any]]
    ) -> dict[str, Any]:
        is_providers = given is not None and _calls(wires.to_completion(given)) == _calls(completion)
        # Some servers give every reply the same id.
        reply: dict[str, Any] = given if is_providers else wires.to_response({**completion, "turn": self._count}, body)
        if not is_providers:
            self._own_items |= {item["id"]: item for item in reply["output"]}
        self._responses[str(reply.get("id"))] = _Stored([*history, *reply["output"]], is_providers)
        return reply

    def _rest_of_stream(self, turn: AppTurn, reply: dict[str, Any], *, is_responses: bool) -> list[str]:
        wants_usage = is_responses or bool((turn.body.get("stream_options") or {}).get("include_usage"))
        if turn.sent and _is_unchanged("".join(turn.sent + turn.held), reply, is_responses=is_responses):
            return [event for event in turn.held if wants_usage or not _ONLY_USAGE.search(event)]
        if is_responses:
            events = wires.response_events(reply)
            return list(dropwhile(lambda event: turn.sent and not _CONSEQUENTIAL.search(event), events))
        if turn.sent:  # its text has gone out already
            first = reply["choices"][0]
            reply = {**reply, "choices": [{**first, "message": {"tool_calls": first["message"].get("tool_calls")}}]}
        return wires.completion_events(reply, usage=wants_usage)


def _is_unchanged(stream: str, reply: dict[str, Any], *, is_responses: bool) -> bool:
    if is_responses:
        return bool(wires.response_from_stream(stream) == reply)
    return len(_calls(wires.completion_from_stream(stream))) == len(_calls(reply))


def _calls(completion: dict[str, Any]) -> list[Any]:
    calls = completion["choices"][0]["message"].get("tool_calls") or ()
    return [(call.get("id"), call.get("function", {}).get("arguments") or "") for call in calls]


def _is_reference(item: dict[str, Any]) -> bool:
    return item.get("type") == "item_reference" or set(item) == {"id"}


def _checked(body: dict[str, Any]) -> dict[str, Any]:
    messages = body.get("messages")
    if not messages or not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        raise wires.WireError('"messages" must be a list of at least one message')
    if not isinstance(body.get("stream_options") or {}, dict):
        raise wires.WireError('"stream_options" must be an object')
    return body
