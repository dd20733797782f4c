"""One chat request over HTTP: it is decided whole and answered on its wire, or passed on as it came."""

from __future__ import annotations

import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Delegate, Move, Plan
from pytest_s1a.http.failures import holds_error
from pytest_s1a.http.post import EVENTS, Response
from pytest_s1a.serve.protocol import Refusal, parse_body
from pytest_s1a.serve.response_store import ResponseStore
from pytest_s1a.serve.routes import Route
from pytest_s1a.wires import ids
from pytest_s1a.wires.errors import WireError, laid_out_as
from pytest_s1a.wires.wire import ChatRequest, Wire


@dataclass
class ServedTurn:
    """A client's request, and what has become of it so far."""

    http: web.Request
    data: bytes
    body: dict[str, Any]  # as the client sent it
    whole: dict[str, Any]  # with the earlier turns that it refers to, as far as they are known here
    request: ChatRequest
    problem: str | None = None  # why it can't be read
    said: Response | None = None  # by the chat model
    reply: dict[str, Any] | None = None  # what the client got, if that was whole
    record: TurnRecord | None = None


@dataclass(frozen=True)
class Reply:
    """What is left to send to the client."""

    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    status: int = 200


class TurnHandler(ABC):
    """`first_number` starts the count that keeps the ids of our replies apart, since some servers repeat theirs."""

    def __init__(self, router: Router, store: ResponseStore, first_number: int = 0) -> None:
        self.router = router
        self._store = store
        self._numbers = itertools.count(first_number)

    def read(self, http: web.Request, route: Route, data: bytes) -> ServedTurn:
        """Read a request. Raises a Refusal for one that is no JSON, or rests on a turn of ours that is forgotten."""
        wire = route.wire
        body = parse_body(data)
        named = route.with_deployment(body)
        site = http.headers.get("x-s1a-site") or None
        try:
            for_provider, whole = self._store.resolve(named) if wire.REFERS_TO_REPLIES else (named, named)
            chat, lost = wire.to_chat(whole)
            return ServedTurn(
                http, data, body, whole, ChatRequest(wire, for_provider, chat, lost, site, route.envelope)
            )
        except WireError as error:
            unread = ChatRequest(wire, named, {}, (str(error),), site, route.envelope)
            return ServedTurn(http, data, body, named, unread, str(error))

    def resolved(self, route: Route, body: dict[str, Any]) -> dict[str, Any]:
        """Return the body of a request that is no turn, without the ids that its provider doesn't know."""
        if route.items_field is None:
            return body
        given = {"previous_response_id": body.get("previous_response_id"), "input": body.get(route.items_field)}
        try:
            sent = self._store.resolve(given)[0]
        except WireError:
            return body
        if sent is given:
            return body
        rest = {key: value for key, value in body.items() if key != "previous_response_id" or key in sent}
        return rest | {route.items_field: sent["input"]}

    async def answer(self, turn: ServedTurn) -> Reply:
        plan = await self.plan(turn)
        if isinstance(plan, Move):
            taken = await self.router.reply(plan, turn.request)
            turn.record = taken.record
            return self._own_reply(turn, taken.completion, ids.DECIDED)
        wire = turn.request.wire
        try:
            reply = await self.pass_on(turn, plan)
        finally:  # also after a client has left, which it may do as soon as it has a stream's last event
            if (said := turn.said) and said.wire is wire and (whole := whole_reply(said)):
                self._keep(turn, whole)
        assert said is not None and said.wire is not None
        if said.ok and said.wire is not wire:
            return self._translated(turn, said.wire, said)
        return self._encoded(turn) if turn.reply and turn.body.get("stream") and not said.is_stream else reply

    async def plan(self, turn: ServedTurn) -> Plan:
        return await self.router.plan(turn.request)

    @abstractmethod
    async def pass_on(self, turn: ServedTurn, plan: Delegate) -> Reply:
        """Send the request to the chat model, and set the turn's `said`. A stream may be sent on as it arrives."""

    def _translated(self, turn: ServedTurn, wire: Wire, said: Response) -> Reply:
        """Answer for a provider that lacks the client's wire."""
        if holds_error(said.json):  # on the client's wire, that is never under a 200
            return Reply(json.dumps(said.json).encode(), {"content-type": "application/json"}, 502)
        try:
            return self._own_reply(turn, wire.to_completion(said.json), ids.OWN)
        except WireError:
            raise Refusal(502, "the chat provider's reply is no whole chat completion") from None

    def _own_reply(self, turn: ServedTurn, completion: dict[str, Any], mark: str) -> Reply:
        numbered = {**completion, "id": f"{completion.get('id')} {next(self._numbers)}"}
        self._keep(turn, turn.request.wire.from_completion(numbered, turn.body, mark))
        return self._encoded(turn)

    def _keep(self, turn: ServedTurn, reply: dict[str, Any]) -> None:
        turn.reply = reply
        if turn.request.wire.REFERS_TO_REPLIES and not turn.problem:
            with suppress(WireError), laid_out_as("a reply"):
                self._store.keep(turn.whole, reply)

    def _encoded(self, turn: ServedTurn) -> Reply:
        assert turn.reply is not None
        if not turn.body.get("stream"):
            return Reply(json.dumps(turn.reply).encode(), {"content-type": "application/json"})
        return Reply("".join(turn.request.wire.events(turn.reply, turn.body)).encode(), {"content-type": EVENTS})


def whole_reply(said: Response) -> dict[str, Any] | None:
    return said.json if said.ok and isinstance(said.json, dict) and not holds_error(said.json) else None


def reply_message(wire: Wire | None, reply: Any) -> dict[str, Any] | None:
    try:
        return dict(wire.to_completion(reply)["choices"][0]["message"]) if wire else None
    except WireError:
        return None
