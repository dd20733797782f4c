"""The proxy's turns. What is passed on goes to the provider as bytes, and comes back as bytes."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from aiohttp import web

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.serving import ServingRouter, record_of
from pytest_s1a.decide.turn import Delegate, Plan
from pytest_s1a.http.post import EVENTS, Response
from pytest_s1a.http.transport import Attempt
from pytest_s1a.models.hosted.forms import Form
from pytest_s1a.serve.protocol import Refusal
from pytest_s1a.serve.proxy.review import Review
from pytest_s1a.serve.proxy.upstream import Upstream
from pytest_s1a.serve.proxy.warnings import Warnings
from pytest_s1a.serve.proxy.watch import Draw, Watches
from pytest_s1a.serve.response_store import ResponseStore
from pytest_s1a.serve.routes import Route
from pytest_s1a.serve.turns import Reply, ServedTurn, TurnHandler, reply_message, whole_reply

_STREAM = web.RequestKey("stream", web.StreamResponse)  # the response, once the provider's stream is going into it
_DRAW = web.RequestKey("draw", Draw)
_NO_ROOM = (
    "the chat model gets turns on Responses, because the last hour's decided ones fill the memory for "
    "previous_response_id. Raise --response-memory, or set it to 0 if no client refers to earlier responses."
)


class ProxyTurns(TurnHandler):
    """The handler for one reading of the settings. `counts` has the turns by their reason."""

    router: ServingRouter

    def __init__(
        self,
        router: ServingRouter,
        upstreams: Mapping[str, Upstream],
        store: ResponseStore,
        review: Review,
        watches: Watches,
        counts: Counter[str],
    ) -> None:
        super().__init__(router, store, secrets.randbits(64))
        self.upstreams = upstreams
        self._counts = counts
        self._review = review
        self._watches = watches
        self._warnings = Warnings()

    async def serve(self, request: web.Request, route: Route, data: bytes) -> web.StreamResponse:
        turn = self.read(request, route, data)
        draw = request[_DRAW] = self._watches.draw(self.router, turn)
        self._review.admit(draw)
        try:
            reply = await self.answer(turn)
        except Refusal as refusal:
            refusal.headers = _headers(turn.record) if turn.record else {}
            raise
        finally:
            del request[_DRAW]  # it refers to the request, and only the garbage collector would free the two
            if turn.record is not None:
                self._counts["failed" if turn.record.error else turn.record.reason] += 1
                self._review.add(draw, turn.record)
        if _STREAM in request:
            return request[_STREAM]
        assert turn.record is not None
        response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        response.headers.update(_headers(turn.record))
        return response

    async def plan(self, turn: ServedTurn) -> Plan:
        draw = turn.http[_DRAW]
        if draw.withheld:
            return Delegate(draw.withheld)
        if not self.router.client.decides:
            return Delegate("decision")
        is_kept = draw.may_be_decided and turn.request.wire.REFERS_TO_REPLIES and not turn.request.lost
        if is_kept and not self._store.has_room(turn.whole):
            self._warnings.warn("no_room", _NO_ROOM)
            return Delegate("no_room")
        try:
            plan = await self.router.plan_at(draw.turn, draw.site)
        except BaseException as error:  # with on_error = "raise", or from a client that has left
            turn.record = record_of(error)
            if not isinstance(error, S1AError):
                raise
            problem = printable(self.router.client.transport.mask(str(error)), 300)
            raise Refusal(502, problem, "decision_failed") from None
        draw.note_plan(plan)
        return plan

    async def pass_on(self, turn: ServedTurn, plan: Delegate) -> Reply:
        forms = self.router.client.forms(turn.request, plan.purpose)
        form = forms.first()
        start = time.perf_counter()
        error = "unfinished"
        try:
            while True:
                reply = await self._exchange(turn, plan, form)
                assert turn.said is not None
                if turn.said.ok:
                    forms.taken()
                    return reply
                error = str(turn.said.status)
                if (following := forms.after_refusal(turn.said)) is None:
                    return reply
                form, turn.said, error = following, None, "unfinished"
        except (Refusal, asyncio.CancelledError) as failure:
            error = error if turn.said else failure.code or error if isinstance(failure, Refusal) else "cancelled"
            raise
        finally:
            self._record(turn, plan, time.perf_counter() - start, error)

    async def _exchange(self, turn: ServedTurn, plan: Delegate, form: Form) -> Reply:
        """Send one form of the request. A stream on the client's own wire goes on to it as it arrives."""
        upstream = self.upstreams[turn.request.target]
        route = Route(form.wire.ROUTE, form.wire, turn.request.envelope, is_turn=True)
        data = turn.data if form.body is turn.body else json.dumps(form.body).encode()
        received = bytearray()
        async with await upstream.send(turn.http, route, data) as reply:
            said = partial(Response, 0.0, reply.status, headers={"content-type": reply.content_type}, wire=form.wire)
            if reply.ok and reply.content_type == EVENTS and form.wire is turn.request.wire:
                headers = _headers(replace(self.router.record(plan), cost_usd=None))
                try:
                    turn.http[_STREAM] = await upstream.pass_on(turn.http, reply, headers, received)
                finally:
                    turn.said = said(body=received.decode(errors="replace"))
                return Reply(b"")
            data = await upstream.read(reply)
        turn.said = said(body=data.decode("utf-8-sig", "replace"))
        return Reply(data, upstream.headers_of(reply), reply.status)

    def _record(self, turn: ServedTurn, plan: Delegate, seconds: float, error: str) -> None:
        """Make the turn's record. `error` stands in it unless the provider's reply is whole."""
        said = turn.said or Response(seconds, failure=error)
        is_whole = whole_reply(said) and (said.wire is turn.request.wire or reply_message(said.wire, said.json))
        failure = None if is_whole else error
        attempt = Attempt(said, Call("chat", plan.purpose, "live", seconds, seconds))
        call = self.router.client.transport.account(turn.request.target, attempt, failure)
        turn.record = self.router.observe(self.router.record(plan, (call,), seconds, failure, turn.request.target))


def _headers(record: TurnRecord) -> dict[str, str]:
    """Return our headers. Those of a stream go out before the chat model has finished, and lack its time and cost."""
    is_final = record.chat is not None or record.answered_by == "decision"
    figures = {
        "x-s1a-probability": record.probability,
        "x-s1a-seconds": record.seconds if is_final else None,
        "x-s1a-cost-usd": record.cost_usd,
    }
    known = {name: f"{value:.6g}" for name, value in figures.items() if value is not None}
    return {"x-s1a-answered-by": record.answered_by, "x-s1a-reason": record.reason, **known}
