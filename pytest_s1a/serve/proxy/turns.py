"""One turn at the proxy. What the router leaves as it came goes to the provider as bytes, and comes back as bytes."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from aiohttp import web

from pytest_s1a.core.errors import S1AError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.record import RESENT, ModelUse, TurnRecord
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Delegate, Move, Plan
from pytest_s1a.http import post as http
from pytest_s1a.http.failures import RequestFailed, lacks_route
from pytest_s1a.models.hosted import quirks
from pytest_s1a.models.hosted.app_request import app_request, chat_form, with_overrides
from pytest_s1a.models.hosted.chat_requests import server_name
from pytest_s1a.serve.app_turns import AppTurn
from pytest_s1a.serve.openai_http import CHAT_ROUTE, RESPONSES_ROUTE, Refusal, error_event, parse_body
from pytest_s1a.serve.proxy.review import Review, ServedTurn
from pytest_s1a.serve.proxy.upstream import PATIENCE_SECONDS, Upstream, break_off
from pytest_s1a.serve.response_store import ResponseStore
from pytest_s1a.wires.errors import WireError, laid_out_as

_PLACEHOLDERS = (quirks.WANTS_SIGNATURES, quirks.WANTS_REASONING)  # for a decided turn earlier in the conversation

log = logging.getLogger("pytest_s1a")


@dataclass
class _Exchange:
    request: web.Request
    path: str
    data: bytes
    served: ServedTurn
    discarded: ModelUse | None = None


class ProxyTurns:
    def __init__(
        self, router: Router, upstream: Upstream, store: ResponseStore, review: Review, *, shadow: bool
    ) -> None:
        self._router, self._upstream, self._store, self._review = router, upstream, store, review
        self._shadow = shadow
        self._model, self._run = router.client.chat_model("the proxy"), router.client.transport.run
        self.counts: Counter[str] = Counter()  # by reason
        # The client says how long it waits. A benchmark's deadline would cut off a long answer that it had before.
        router.client.transport.least_chat_deadline = PATIENCE_SECONDS

    async def serve(self, request: web.Request, path: str, data: bytes) -> web.StreamResponse:
        turn = AppTurn(parse_body(data), self._store, responses=path == RESPONSES_ROUTE, is_served=True)
        served = ServedTurn(turn, len(data), self._review.draw(), request.headers.get("x-s1a-conversation"))
        try:
            return await self._answer(_Exchange(request, path, data, served))
        except Refusal as refusal:
            refusal.headers = _headers(served.record) if served.record else {}
            raise
        finally:
            if served.record is not None:
                self.counts["failed" if served.record.error else served.record.reason] += 1
                self._router.observe(served.record)
            self._review.add(served)

    async def _answer(self, exchange: _Exchange) -> web.StreamResponse:
        served, router = exchange.served, self._router.observed_by(exchange.served.keep)
        try:
            plan = Delegate("shadow") if self._shadow else await router.plan(served.turn.to_decide)
        except S1AError as error:  # with on_error = "raise"
            raise Refusal(502, self._problem(error), "decision_failed") from None
        if isinstance(plan, Move) or not plan.is_unchanged:
            try:
                return await self._through_router(exchange, plan)
            except Exception as error:
                if not isinstance(error, S1AError | WireError):  # its text may quote the request
                    log.error("a turn ended in %s, and is sent again as it came", type(error).__name__)
            # The provider's error, if it has one for the request as it came, is the one that the client knows.
            exchange.discarded, served.turn.app.reply = served.record.chat if served.record else None, None
            plan = _resent(plan)
        return await self._forward(exchange, plan)

    async def _through_router(self, exchange: _Exchange, plan: Plan) -> web.StreamResponse:
        """As at the endpoint of `run_app`. It raises only while nothing has been sent."""
        served, turn = exchange.served, exchange.served.turn
        served.record = replace(self._router.preview(plan), error="cancelled")

        async def answer() -> dict[str, Any]:
            app_request.set(turn.app)
            completion = await self._router.observed_by(served.keep).answer(plan, turn.request)
            served.reply = turn.reply_with(plan, completion, uuid4().int)
            return served.reply

        turn.start(answer)
        try:
            await turn.has_begun()
            if not turn.sent:
                return web.json_response(turn.task.result(), headers=_headers(served.record))
            response = web.StreamResponse(headers=_headers(served.record))
            response.content_type = http.EVENTS
            with suppress(ConnectionError):
                await response.prepare(exchange.request)
                async for event in turn.events():
                    await response.write(event.encode(errors="replace"))
                if (error := turn.task.exception()) is not None:
                    await self._end_failed_stream(exchange, response, error)
            return response
        finally:
            turn.task.cancel()
            await asyncio.gather(turn.task, return_exceptions=True)  # for its record
            turn.held.clear()

    async def _end_failed_stream(self, exchange: _Exchange, response: web.StreamResponse, error: BaseException) -> None:
        """As the provider ended it, be that with an error or its content filter, unless it was we who refused it."""
        is_providers = isinstance(error, RequestFailed | SetupError)
        rest = exchange.served.turn.rest_as_sent() if is_providers else [error_event(self._problem(error))]
        await response.write("".join(rest).encode(errors="replace"))
        if isinstance(error, RequestFailed) and error.response.failure:
            break_off(exchange.request)

    async def _forward(self, exchange: _Exchange, plan: Delegate) -> web.StreamResponse:
        """A Responses request goes as Chat Completions to a provider that has turned out to lack its route."""
        turn, upstream, start = exchange.served.turn, self._upstream, time.perf_counter()
        streamed, status, translates = bytearray(), 0, self._must_translate(turn)
        try:
            while True:
                body = self._for_provider(turn, translates=translates)
                data = exchange.data if body is turn.body else json.dumps(body).encode()
                async with await upstream.send(
                    exchange.request, CHAT_ROUTE if translates else exchange.path, data
                ) as reply:
                    if reply.ok and reply.content_type == http.EVENTS and not translates:
                        status, headers = reply.status, _headers(self._router.preview(plan))
                        return await upstream.pass_on(exchange.request, reply, headers, streamed)
                    data = await upstream.read(reply)
                text, kind = data.decode("utf-8-sig", "replace"), {"content-type": reply.content_type}
                said = http.Response(time.perf_counter() - start, reply.status, text, kind)
                if not translates and self._may_translate(turn) and lacks_route(said) and not _is_api_error(said):
                    translates = True
                elif reply.ok or not self._learns_from(said, turn, body):
                    break
        except (Refusal, asyncio.CancelledError) as error:
            if not status:
                cause = error.code if isinstance(error, Refusal) else "cancelled"
                self._record(exchange, plan, None, time.perf_counter() - start, cause)
            raise
        finally:
            if status:  # also after a client has left, which it may do as soon as it has the last event
                text, kind = streamed.decode(errors="replace"), {"content-type": http.EVENTS}
                self._note(exchange, plan, http.Response(time.perf_counter() - start, status, text, kind))
        response = web.Response(status=reply.status, body=data, headers=upstream.headers_of(reply))
        response.headers.update(_headers(self._note(exchange, plan, said)))
        if translates and said.ok:
            self._run.learn(self._server(turn), quirks.NO_RESPONSES)
            self._translate_reply(exchange.served, plan, said, response)
        return response

    def _translate_reply(self, served: ServedTurn, plan: Delegate, said: http.Response, response: web.Response) -> None:
        turn, reply = served.turn, said.json()
        response.content_type = "application/json"
        if isinstance(reply, dict) and reply.get("error"):  # on Responses, that is never under a 200
            response.set_status(502)
            response.body = json.dumps(reply).encode()
            return
        try:
            served.reply = turn.reply_with(plan, reply, uuid4().int)
        except (WireError, TypeError):
            served.record = served.record and replace(served.record, error="unfinished")
            raise Refusal(502, "the chat provider's reply is no whole chat completion") from None
        response.body = ("".join(turn.sent) or json.dumps(served.reply)).encode(errors="replace")
        if turn.sent:
            response.content_type = http.EVENTS

    def _note(self, exchange: _Exchange, plan: Delegate, said: http.Response) -> TurnRecord:
        reply, error = said.json() if said.ok else None, None
        if not isinstance(reply, dict) or reply.get("error"):
            reply, error = None, "unfinished" if said.ok else str(said.status)
        elif reply.get("status") in ("completed", "incomplete"):
            with suppress(WireError), laid_out_as("a Responses reply"):
                exchange.served.turn.keep(reply)
        return self._record(exchange, plan, reply, said.seconds, error)

    def _record(
        self, exchange: _Exchange, plan: Delegate, reply: dict[str, Any] | None, seconds: float, error: str | None
    ) -> TurnRecord:
        record = self._router.forwarded(plan, reply, seconds=seconds, error=error, discarded=exchange.discarded)
        exchange.served.reply, exchange.served.record = reply, record
        return record

    def _for_provider(self, turn: AppTurn, *, translates: bool) -> dict[str, Any]:
        """The client's own body, unless the settings or a decided turn in its conversation change it."""
        settings, responses = self._router.client.chat_settings, turn.app.responses
        if translates:
            body = chat_form(turn.request, self._model, settings)
        elif responses is not None:
            return with_overrides(responses, self._model, settings, responses=True)
        else:
            body = with_overrides(turn.body, self._model, settings, responses=False)
        known = self._quirks(turn)
        return quirks.adapted(body, known, forced=False) if known and turn.app.is_translated_whole else body

    def _learns_from(self, said: http.Response, turn: AppTurn, sent: dict[str, Any]) -> bool:
        """Whether the provider has refused a decided turn for lack of what only its own turns have."""
        if self._shadow or not turn.app.is_translated_whole or "messages" not in sent:
            return False
        quirk = quirks.quirk_in_refusal(said, {})
        if quirk not in _PLACEHOLDERS or quirks.adapted(sent, [quirk], forced=False) == sent:
            return False
        self._run.learn(self._server(turn), quirk)
        return True

    def _may_translate(self, turn: AppTurn) -> bool:
        return turn.app.responses is not None and turn.app.is_translated_whole

    def _must_translate(self, turn: AppTurn) -> bool:
        return self._may_translate(turn) and quirks.NO_RESPONSES in self._quirks(turn)

    def _quirks(self, turn: AppTurn) -> list[str]:
        return self._run.quirks(self._server(turn))

    def _server(self, turn: AppTurn) -> str:
        return server_name(self._router.client.transport, self._model or turn.body.get("model"))

    def _problem(self, error: BaseException) -> str:
        return printable(
            self._upstream.mask.text(str(error) if isinstance(error, S1AError) else repr(type(error))), 300
        )


def _resent(plan: Plan) -> Delegate:
    """The decision has been paid and waited for all the same."""
    if isinstance(plan, Delegate) and plan.hint:  # an escalation or a fallback, which it stays
        return replace(plan, hint="")
    return Delegate(RESENT, certainty=plan.certainty, calls=plan.calls, seconds=plan.seconds)


def _is_api_error(said: http.Response) -> bool:
    """A route that says which of its arguments it can't find is there."""
    reply = said.json()
    return isinstance(reply, dict) and isinstance(reply.get("error"), dict) and bool(reply["error"].get("param"))


def _headers(record: TurnRecord) -> dict[str, str]:
    """Those of a stream go out before the chat model has finished, and so lack its time and cost."""
    is_final = record.chat is not None or record.answered_by == "decision"
    figures = {
        "x-s1a-probability": record.probability,
        "x-s1a-seconds": record.seconds if is_final else None,
        "x-s1a-cost-usd": record.cost_usd,
    }
    known = {name: f"{value:.6g}" for name, value in figures.items() if value is not None}
    return {"x-s1a-answered-by": record.answered_by, "x-s1a-reason": record.reason, **known}
