"""The proxy's HTTP server: its routes, its health, and its end."""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.http.transport import DECISION
from pytest_s1a.serve.protocol import Refusal, parse_body
from pytest_s1a.serve.proxy.access import check_access
from pytest_s1a.serve.proxy.connections import MAX_CALLS, Connection, Connections
from pytest_s1a.serve.proxy.review import Review
from pytest_s1a.serve.proxy.turn_log import TurnLog
from pytest_s1a.serve.proxy.turns import ProxyTurns
from pytest_s1a.serve.proxy.upstream import Upstream
from pytest_s1a.serve.proxy.warnings import Warnings
from pytest_s1a.serve.response_store import DEFAULT_BYTES, ResponseStore
from pytest_s1a.serve.routes import route_of
from pytest_s1a.serve.server import BACKLOG, Server, read_body
from pytest_s1a.wires import ids

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class ProxyOptions:
    key: str | None = field(default=None, repr=False)  # the clients'
    shadow: bool = False
    log: Path | None = None
    check: float = 0.0
    drain_seconds: float = 30.0
    response_bytes: int = DEFAULT_BYTES
    most_calls: int = MAX_CALLS  # in flight


class Proxy(Server):
    """Make it on the event loop that serves."""

    def __init__(self, router: ServingRouter, options: ProxyOptions) -> None:
        super().__init__()
        self._router = router
        self._options = options
        transport = router.client.transport
        keys = [key for endpoint in transport.endpoints.values() for key in endpoint.keys]
        turn_log = TurnLog(options.log, KeyMask(filter(None, [*keys, options.key])).in_bytes) if options.log else None
        self._review = Review(router, turn_log, shadow=options.shadow, share=options.check)
        self._upstreams = {
            name: Upstream(transport.endpoints[name], transport.mask) for name in transport.models if name != DECISION
        }
        self._store = ResponseStore(options.response_bytes)
        self._turns = ProxyTurns(router, self._upstreams, self._store, self._review, shadow=options.shadow)
        self._connections = Connections(self._new_handler, 2 * options.most_calls)
        self._refused = 0
        self._warnings = Warnings()
        self._stopping = asyncio.Event()
        self._deadline = 0.0

    def stop(self) -> None:
        """Stop serving. The first call lets what is in flight finish, and a second doesn't."""
        wait = 0.0 if self._stopping.is_set() else self._options.drain_seconds
        self._deadline = asyncio.get_running_loop().time() + wait
        self._stopping.set()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> int:
        """Serve until it is stopped, and return how many calls had to be cut off."""
        try:
            await self._router.client.transport.connect()
            await self._runner.setup()
            with listener:
                listener.listen(BACKLOG)
                accepting = asyncio.create_task(self._connections.accept(listener))
                on_ready()
                await self._stopping.wait()
                accepting.cancel()
                await asyncio.wait([accepting])
            await asyncio.sleep(_POLL_SECONDS)  # for a request that has been accepted, and not yet read
            while (self.in_flight or self._review.waiting) and asyncio.get_running_loop().time() < self._deadline:
                await asyncio.sleep(_POLL_SECONDS)
            return self.in_flight
        finally:
            await self._runner.cleanup()
            await self._review.close()
            for upstream in self._upstreams.values():
                await upstream.close()

    def keeps_connections(self) -> bool:
        """Idle connections may take half of the room, so that a new client is always answered."""
        return not self._stopping.is_set() and self._connections.count <= self._options.most_calls

    def _new_handler(self) -> asyncio.Protocol:
        assert self._runner.server is not None
        return self._runner.server()

    async def _respond(self, request: web.Request) -> web.StreamResponse:
        connection = request.transport and request.transport.get_protocol()
        with connection.answering() if isinstance(connection, Connection) else nullcontext():  # unless it has left
            return await super()._respond(request)

    async def route(self, request: web.Request) -> web.StreamResponse:
        if request.raw_path == "/health" and request.method in ("GET", "HEAD"):
            return self._health(request)
        check_access(request.method, request.headers, self._options.key)
        self._check_room()
        route = route_of(request)
        if (upstream := self._upstreams.get(route.envelope.target)) is None:
            lacks = self._router.client.transport.endpoints[route.envelope.target].lacks
            raise Refusal(404, f"this proxy has no provider for such requests. Set {lacks} for it", "no_provider")
        if route.is_turn:
            return await self._turns.serve(request, route, await read_body(request))
        if request.method == "TRACE":
            raise Refusal(501, "this proxy doesn't pass on TRACE. Send it to the provider itself")
        if route.path.startswith("/responses/") and ids.is_own(route.path.split("/")[2]):
            raise Refusal(404, "this response was made by s1a, so the provider doesn't have it. Keep your own copy")
        data = None
        if request.method == "POST" and route.items_field and request.body_exists:
            body = parse_body(data := await read_body(request))
            data = data if (sent := self._turns.resolved(route, body)) is body else json.dumps(sent).encode()
        async with await upstream.send(request, route, data) as reply:
            return await upstream.pass_on(request, reply, {})

    def _check_room(self) -> None:
        if self.in_flight <= self._options.most_calls:
            return
        self._refused += 1
        problem = f"this proxy has its most calls in flight, {self._options.most_calls}"
        advice = "Run more proxies" + (", or raise ulimit -n" if self._options.most_calls < MAX_CALLS else "")
        self._warnings.warn("full", f"{problem}; {self._refused} refused so far. {advice}.")
        refusal = Refusal(503, f"{problem}. Try again", "proxy_full")
        refusal.headers["retry-after"] = "1"
        raise refusal

    def _health(self, request: web.Request) -> web.Response:
        """Report the proxy's state. A load balancer has no key, and gets the status alone.

        A model that is down doesn't change the status: every proxy would be taken out at once.
        """
        is_stopping = self._stopping.is_set()
        fallback = self._router.client.fallback
        health: dict[str, Any] = {"status": "draining" if is_stopping else "ok"}
        with suppress(Refusal):
            check_access(request.method, request.headers, self._options.key)
            health |= {
                "model": self._router.client.settings.name,
                "breaker_open": fallback is not None and fallback.breaker.is_open,
                "in_flight": self.in_flight - 1,
                "refused": self._refused,
                "turns": self._turns.counts,
                "reviews": {"waiting": self._review.waiting, **self._review.counts},
                "response_bytes": self._store.size,
            }
        return web.json_response(health, status=503 if is_stopping else 200)
