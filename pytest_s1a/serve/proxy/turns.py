"""The proxy's turns. What is passed on goes to the provider as bytes, and comes back as bytes."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections import Counter
from dataclasses import replace

from aiohttp import web

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.decide.turn import Delegate, Plan
from pytest_s1a.http.post import EVENTS, Response
from pytest_s1a.http.transport import Attempt
from pytest_s1a.models.hosted.forms import Form
from pytest_s1a.serve.protocol import Refusal
from pytest_s1a.serve.proxy.review import Review
from pytest_s1a.serve.proxy.upstream import Upstream
from pytest_s1a.serve.response_store import ResponseStore
from pytest_s1a.serve.turns import Reply, ServedTurn, TurnHandler, whole_reply
from pytest_s1a.wires.wire import Wire

_STREAM = web.RequestKey("stream", web.StreamResponse)  # the response, once the provider's stream is going into it


class ProxyTurns(TurnHandler):
    """In `shadow`, every turn is passed on."""

    def __init__(
        self, router: ServingRouter, upstream: Upstream, store: ResponseStore, review: Review, *, shadow: bool
    ) -> None:
        super().__init__(router, store, secrets.randbits(64))
        self.counts: Counter[str] = Counter()  # by reason
        self._upstream = upstream
        self._review = review
        self._shadow = shadow

    async def serve(self, request: web.Request, wire: Wire, data: bytes) -> web.StreamResponse:
        turn = self.read(request, wire, data)
        is_sampled = self._review.draw()
        try:
            reply = await self.answer(turn)
        except Refusal as refusal:
            refusal.headers = _headers(turn.record) if turn.record else {}
            raise
        finally:
            if turn.record is not None:
                self.counts["failed" if turn.record.error else turn.record.reason] += 1
                self._review.add(turn, is_sampled=is_sampled)
        if _STREAM in request:
            return request[_STREAM]
        assert turn.record is not None
        response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        response.headers.update(_headers(turn.record))
        return response

    async def plan(self, turn: ServedTurn) -> Plan:
        try:
            return Delegate("shadow") if self._shadow else await super().plan(turn)
        except S1AError as error:  # with on_error = "raise"
            problem = printable(self.router.client.transport.mask(str(error)), 300)
            raise Refusal(502, problem, "decision_failed") from None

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
        upstream = self._upstream
        data = turn.data if form.body is turn.body else json.dumps(form.body).encode()
        received = bytearray()
        async with await upstream.send(turn.http, f"/v1{form.wire.ROUTE}", data) as reply:
            said = Response(0.0, reply.status, "", {"content-type": reply.content_type}, wire=form.wire)
            if reply.ok and reply.content_type == EVENTS and form.wire is turn.request.wire:
                headers = _headers(replace(self.router.record(plan), cost_usd=None))
                try:
                    turn.http[_STREAM] = await upstream.pass_on(turn.http, reply, headers, received)
                finally:
                    turn.said = replace(said, body=received.decode(errors="replace"))
                return Reply(b"")
            data = await upstream.read(reply)
        turn.said = replace(said, body=data.decode("utf-8-sig", "replace"))
        return Reply(data, upstream.headers_of(reply), reply.status)

    def _record(self, turn: ServedTurn, plan: Delegate, seconds: float, error: str) -> None:
        """Make the turn's record. `error` stands in it unless the provider's reply is whole."""
        said = turn.said or Response(seconds, failure=error)
        failure = None if whole_reply(said) else error
        attempt = Attempt(said, Call("chat", plan.purpose, "live", seconds, seconds))
        call = self.router.client.transport.account(turn.request.wire.PROVIDER, attempt, failure)
        turn.record = self.router.observe(self.router.record(plan, (call,), seconds, failure))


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
