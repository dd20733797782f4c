"""The proxy's HTTP server: its routes, its health, and its end."""

from __future__ import annotations

import asyncio
import logging
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web
from opentelemetry import context, propagate

from pytest_s1a.decide.router import Router
from pytest_s1a.serve.openai_http import TURN_ROUTES, Refusal, check_size, error_json
from pytest_s1a.serve.proxy.access import check_access
from pytest_s1a.serve.proxy.review import Review
from pytest_s1a.serve.proxy.turn_log import TurnLog
from pytest_s1a.serve.proxy.turns import ProxyTurns
from pytest_s1a.serve.proxy.upstream import KeyMask, Upstream, check_target
from pytest_s1a.serve.response_store import DEFAULT_BYTES, ResponseStore
from pytest_s1a.wires import ids

_BACKLOG = 2048
_POLL_SECONDS = 0.02
_CUT_OFF_SECONDS = 0.1  # aiohttp takes 0 for no limit

log = logging.getLogger("pytest_s1a")
# aiohttp logs the line of a request that it can't parse, which may be the one with the key.
_silent = logging.Logger("silent", logging.CRITICAL + 1)


@dataclass(frozen=True)
class ProxyOptions:
    key: str | None = field(default=None, repr=False)  # the clients'
    shadow: bool = False
    log: Path | None = None
    check: float = 0.0
    drain_seconds: float = 30.0
    response_bytes: int = DEFAULT_BYTES


class Proxy:
    """Make it on the event loop that serves."""

    def __init__(self, router: Router, options: ProxyOptions) -> None:
        self._router, self._options = router, options
        endpoints = router.client.connection.endpoints
        turn_log = TurnLog(options.log, KeyMask(endpoints.values(), options.key)) if options.log else None
        self._review = Review(router, turn_log, shadow=options.shadow, share=options.check)
        self._upstream = Upstream(endpoints["chat"], KeyMask(endpoints.values()))
        self._store = ResponseStore(options.response_bytes)
        self._turns = ProxyTurns(router, self._upstream, self._store, self._review, shadow=options.shadow)
        self._in_flight = 0
        self._stopping = asyncio.Event()
        self._deadline = 0.0

    def stop(self) -> None:
        """The first call lets what is in flight finish, and a second doesn't."""
        wait = 0.0 if self._stopping.is_set() else self._options.drain_seconds
        self._deadline = asyncio.get_running_loop().time() + wait
        self._stopping.set()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> int:
        """Until it is stopped. Returns how many calls had to be cut off."""
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._respond)
        app.on_response_prepare.append(self._close_if_stopping)
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=_CUT_OFF_SECONDS,
            auto_decompress=False,
            access_log=None,
            logger=_silent,
        )
        await runner.setup()
        try:
            await self._router.client.connection.connect()
            site = web.SockSite(runner, listener, backlog=_BACKLOG)
            await site.start()
            on_ready()
            await self._stopping.wait()
            await site.stop()
            await asyncio.sleep(_POLL_SECONDS)  # for a request that has been accepted, and not yet read
            while (self._in_flight or self._review.waiting) and asyncio.get_running_loop().time() < self._deadline:
                await asyncio.sleep(_POLL_SECONDS)
            return self._in_flight
        finally:
            await runner.cleanup()
            await self._review.close()
            await self._upstream.close()

    async def _close_if_stopping(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._stopping.is_set():
            response.force_close()
            response.headers["connection"] = "close"

    async def _respond(self, request: web.Request) -> web.StreamResponse:
        self._in_flight += 1
        # The turn's span goes under the client's own.
        token = context.attach(propagate.extract(request.headers)) if "traceparent" in request.headers else None
        try:
            try:
                response = await self._route(request)
            except Refusal as refusal:
                response = _error(refusal)
            except Exception as error:  # its text may quote the request
                place = traceback.extract_tb(error.__traceback__)[-1]
                log.error("a request ended in %s at %s:%s", type(error).__name__, place.filename, place.lineno)
                response = _error(Refusal(500, f"the proxy failed with {type(error).__name__}"))
            # Here, so that a reply counts as in flight until a slow client has it.
            await response.prepare(request)
            await response.write_eof()
        except ConnectionError:
            pass
        finally:
            self._in_flight -= 1
            if token is not None:
                context.detach(token)
        return response

    async def _route(self, request: web.Request) -> web.StreamResponse:
        if request.raw_path == "/health" and request.method in ("GET", "HEAD"):
            return self._health(request)
        check_access(request.method, request.headers, self._options.key)
        path = check_target(request.raw_path)
        if request.method == "POST" and path in TURN_ROUTES:
            return await self._turns.serve(request, path, await _read(request))
        if request.method == "TRACE" or request.headers.get("upgrade", "").lower() == "websocket":
            raise Refusal(501, "this proxy passes on neither WebSockets nor TRACE. Send those to the provider itself")
        if path.startswith("/v1/responses/") and ids.is_own(path.split("/")[3]):
            raise Refusal(404, "this response was made by s1a, so the provider doesn't have it. Keep your own copy")
        async with await self._upstream.send(request, path) as reply:
            return await self._upstream.pass_on(request, reply, {})

    def _health(self, request: web.Request) -> web.Response:
        """A load balancer has no key, and gets the status alone. A model that is down doesn't change the status:
        every proxy would be taken out at once."""
        is_stopping, fallback = self._stopping.is_set(), self._router.client.fallback
        health: dict[str, Any] = {"status": "draining" if is_stopping else "ok"}
        with suppress(Refusal):
            check_access(request.method, request.headers, self._options.key)
            health |= {
                "model": self._router.client.settings.name,
                "breaker_open": fallback is not None and fallback.breaker.is_open,
                "in_flight": self._in_flight - 1,
                "turns": self._turns.counts,
                "reviews": {"waiting": self._review.waiting, **self._review.counts},
                "response_bytes": self._store.size,
            }
        return web.json_response(health, status=503 if is_stopping else 200)


async def _read(request: web.Request) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "a compressed request can't be decided. Send it as it is")
    check_size(request.content_length or 0)
    data = bytearray()
    while chunk := await request.content.readany():
        data += chunk
        check_size(len(data))
    return bytes(data)


def _error(refusal: Refusal) -> web.Response:
    body = error_json(refusal.message, refusal.code, refusal.status)
    return web.json_response(body, status=refusal.status, headers=refusal.headers)
