"""An app's requests on either of OpenAI's wires, put through the router and answered on the wire that they came on."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import dropwhile
from typing import Any

from pytest_s1a import wires
from pytest_s1a.core.text import digest
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.streaming import Piece, TextStream
from pytest_s1a.decide.turn import Move, Plan
from pytest_s1a.models.hosted.app_request import AppRequest, app_request
from pytest_s1a.serve.response_store import Item, ResponseStore
from pytest_s1a.wires import ids

# From here on a stream is held back: a client acts on it, and the router may yet refuse it.
_CONSEQUENTIAL = re.compile(
    r'"tool_calls": ?\[ ?\{|"type": ?"(function_call|custom_tool_call|response\.(completed|incomplete|failed)|error)"'
    r'|"finish_reason": ?"\w|"error": ?[{"]|^data: ?\[DONE\]',
    re.MULTILINE,
)
_HAS_TEXT = re.compile(r'"(content|delta|reasoning|reasoning_content|refusal)": ?"(?!(\s|\\[nrt])*")')
_ONLY_USAGE = re.compile(r'"choices": ?\[\].*"usage": ?\{|"usage": ?\{.*"choices": ?\[\]')
_KEPT_BY_PROVIDER = {"previous_response_id", "conversation"}
_EPISODE_BYTES = 2**30  # an episode ends, and its score mustn't depend on what was forgotten
_TEXTLESS: dict[str, Any] = {"messages": []}  # the router leaves it to the chat model


class AppTurn:
    """One request, and its reply as far as it has come. Any number of readers can follow it.

    Raises Refusal for a body that rests on what `store` has lost, and WireError for one that it can't read. One that
    `is_served` by the proxy is then left for the provider to judge.
    """

    def __init__(self, body: dict[str, Any], store: ResponseStore, *, responses: bool, is_served: bool = False) -> None:
        self.body, self._store = body, store
        self.task: asyncio.Task[dict[str, Any]]  # gives the whole reply
        self.was_delivered = False
        sent: list[str] = []
        self.sent, self.app = (
            sent,
            AppRequest(body if responses else None, is_served=is_served, has_relayed=lambda: bool(sent)),
        )
        self.held: list[str] = []
        self._holds_the_rest = False
        self.history: list[Item] | None = None  # all of a Responses conversation before the reply, if that is known
        try:
            self.request = self._translate() if responses else _checked(body)  # on Chat Completions
        except wires.WireError:
            if not is_served:
                raise
            self.request, self.app.is_translated_whole = body, False
        self._news = asyncio.Event()

    @property
    def to_decide(self) -> dict[str, Any]:
        """What didn't survive the translation is more than a decision model could be shown."""
        return self.request if self.app.is_translated_whole else _TEXTLESS

    def _translate(self) -> dict[str, Any]:
        body, app, previous = self.body, self.app, self.body.get("previous_response_id")
        before = self._store.conversation(previous)
        items = list(map(self._store.resolved, wires.input_items(body)))
        translation = wires.chat_request({**body, "input": items}, before)
        history = [*(before or ()), *items]
        self.history = None if _KEPT_BY_PROVIDER.intersection(translation.lost) else history
        app.is_translated_whole = not translation.lost
        if ids.is_own(previous):
            app.responses = {key: value for key, value in body.items() if key != "previous_response_id"}
            items = history
        if app.responses is not body or any(ids.is_own(item.get("id")) for item in items):
            app.responses = {**(app.responses or {}), "input": list(map(_for_provider, items))}
        return translation.request

    def start(self, answer: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        """Run `answer` as the turn's task, with the chat model's stream coming here."""

        async def run() -> dict[str, Any]:
            self.app.relay = self.relay
            try:
                return await answer()
            finally:
                self.app.relay = None  # a cycle, which would keep the body until the next collection

        self.task = asyncio.create_task(run())
        self.task.add_done_callback(lambda _: self._news.set())

    def reply_with(self, plan: Plan, completion: dict[str, Any], number: int) -> dict[str, Any]:
        """The router's completion on the app's wire. `number` tells turns apart, since some servers repeat an id."""
        was_decided = isinstance(plan, Move) or plan.is_narrowed
        given = None if isinstance(plan, Move) else self.app.reply
        if self.app.responses is None:
            own_id = "chatcmpl-" + ids.DECIDED + digest(f"{completion.get('id')} {number}")[:24]
            reply = {**completion, "id": own_id} if was_decided and not self.sent else completion
        elif given is not None and _calls(wires.to_completion(given)) == _calls(completion):
            reply = given
        else:
            reply = wires.to_response(
                {**completion, "turn": number}, self.body, ids.DECIDED if was_decided else ids.OWN
            )
        self.keep(reply)
        if self.body.get("stream"):
            self.sent += self._rest_of_stream(reply)
        return reply

    def keep(self, response: dict[str, Any]) -> None:
        if self.history is not None and self.body.get("store") is not False:
            self._store.keep(response, self.history)

    def rest_as_sent(self) -> list[str]:
        """What has been held back of the provider's stream, without the usage that only we have asked for."""
        return [event for event in self.held if self._wants_usage or not _ONLY_USAGE.search(event)]

    @property
    def _wants_usage(self) -> bool:
        return self.app.responses is not None or bool((self.body.get("stream_options") or {}).get("include_usage"))

    def _rest_of_stream(self, reply: dict[str, Any]) -> list[str]:
        is_responses = self.app.responses is not None
        if self.sent and _is_unchanged("".join(self.sent + self.held), reply, is_responses=is_responses):
            return self.rest_as_sent()
        if is_responses:
            events = wires.response_events(reply)
            return list(dropwhile(lambda event: self.sent and not _CONSEQUENTIAL.search(event), events))
        if self.sent:
            first, so_far = reply["choices"][0], TextStream()
            so_far.relay("".join(self.sent))
            text = so_far.rest_of(Piece(first["message"].get("content") or "", "")).content
            rest = {"tool_calls": first["message"].get("tool_calls"), **({"content": text} if text else {})}
            reply = {**reply, "choices": [{**first, "message": rest}]}
        return wires.completion_events(reply, usage=self._wants_usage)

    def relay(self, event: str) -> None:
        if not (
            self.sent or self.held or "data:" in event
        ):  # a comment that keeps the line open mustn't rule out a retry
            return
        self.held.append(event)
        self._holds_the_rest |= bool(_CONSEQUENTIAL.search(event))
        # Until a stream has text, the proxy can still drop it and send the request as it came.
        if not self._holds_the_rest and (self.sent or not self.app.is_served or _HAS_TEXT.search(event)):
            self.sent += self.held
            self.held.clear()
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
    """The turns of one episode of an app."""

    def __init__(self, router: Router) -> None:
        self._router, self._store = router, ResponseStore(_EPISODE_BYTES)
        self._undelivered: dict[str, AppTurn] = {}  # by the digest of the request
        self._tasks: set[asyncio.Task[Any]] = set()
        self._count = 0

    def start(self, body: dict[str, Any], *, responses: bool, is_retry: bool) -> AppTurn:
        """An app that has given up waiting and tries again gets the turn that is under way. Raises as AppTurn does."""
        key = digest(json.dumps(body))
        self._undelivered = {key: turn for key, turn in self._undelivered.items() if not turn.was_delivered}
        if is_retry and key in self._undelivered:
            return self._undelivered[key]
        turn = self._undelivered[key] = AppTurn(body, self._store, responses=responses)
        turn.start(partial(self._take, turn))
        self._tasks.add(turn.task)
        turn.task.add_done_callback(self._tasks.discard)
        return turn

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.finish()

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _take(self, turn: AppTurn) -> dict[str, Any]:
        plan = await self._router.plan(turn.to_decide)
        app_request.set(turn.app)
        completion = await self._router.answer(plan, turn.request)
        self._count += 1
        return turn.reply_with(plan, completion, self._count)


def _is_unchanged(stream: str, reply: dict[str, Any], *, is_responses: bool) -> bool:
    if is_responses:
        return bool(wires.response_from_stream(stream) == reply)
    return len(_calls(wires.completion_from_stream(stream))) == len(_calls(reply))


def _calls(completion: dict[str, Any]) -> list[Any]:
    calls = completion["choices"][0]["message"].get("tool_calls") or ()
    return [(call.get("id"), call.get("function", {}).get("arguments") or "") for call in calls]


def _for_provider(item: Item) -> Item:
    """It would look an id up, and not find one of ours."""
    return {key: value for key, value in item.items() if key != "id" or not ids.is_own(value)}


def _checked(body: dict[str, Any]) -> dict[str, Any]:
    messages = body.get("messages")
    if not messages or not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        raise wires.WireError('"messages" must be a list of at least one message')
    if not isinstance(body.get("stream_options") or {}, dict):
        raise wires.WireError('"stream_options" must be an object')
    return body
