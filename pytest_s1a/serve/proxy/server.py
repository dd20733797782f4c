"""The proxy's HTTP server: its routes, its health, its reloads and its end."""

from __future__ import annotations

import asyncio
import json
import logging
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.http.transport import DECISION
from pytest_s1a.serve.protocol import Refusal, parse_body
from pytest_s1a.serve.proxy import metrics
from pytest_s1a.serve.proxy.access import check_access
from pytest_s1a.serve.proxy.connections import MAX_CALLS, Connection, Connections
from pytest_s1a.serve.proxy.review import Review
from pytest_s1a.serve.proxy.turn_log import TurnLog
from pytest_s1a.serve.proxy.turns import ProxyTurns
from pytest_s1a.serve.proxy.upstream import Sessions, Upstream
from pytest_s1a.serve.proxy.warnings import Warnings
from pytest_s1a.serve.proxy.watch import Watches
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
    check: float | None = None
    share: float = 1.0  # of conversations
    drain_seconds: float = 30.0
    response_bytes: int = DEFAULT_BYTES
    most_calls: int = MAX_CALLS  # in flight


class Proxy(Server):
    """Make it on the event loop that serves."""

    def __init__(self, router: ServingRouter, options: ProxyOptions) -> None:
        super().__init__()
        self._options = options
        self._keys = set(filter(None, [options.key]))
        self._log = TurnLog(options.log, KeyMask(self._keys).in_bytes) if options.log else None
        self._review = Review(self._log, shadow=options.shadow)
        self.watches = Watches(share=options.share, check=options.check, shadow=options.shadow, has_log=bool(self._log))
        self._sessions = Sessions()
        self._store = ResponseStore(options.response_bytes)
        self._counts: Counter[str] = Counter()
        self._reloads = {"done": 0, "refused": 0}
        self._reloading = asyncio.Lock()
        self._turns = self._turns_for(router)
        self._connections = Connections(self._new_handler, 2 * options.most_calls)
        self._refused = 0
        self._warnings = Warnings()
        self._stopping = asyncio.Event()
        self._deadline = 0.0
        metrics.observe_sites(lambda: {"sites": self._sites()})

    async def reload(self, load: Callable[[], ServingRouter]) -> ServingRouter | None:
        """Serve what `load` gives from the next request on, and return it. If it fails, nothing changes."""
        async with self._reloading:
            try:
                router = await asyncio.to_thread(load)
                await router.client.transport.connect()
                self._turns = self._turns_for(router)
            except Exception as error:
                cause = printable(str(error), 600) if isinstance(error, S1AError) else f"{type(error).__name__}."
                logging.getLogger("pytest_s1a").warning("the old settings stay, since the new ones fail: %s", cause)
                self._reloads["refused"] += 1
                return None
            self._reloads["done"] += 1
            return router

    def _turns_for(self, router: ServingRouter) -> ProxyTurns:
        transport = router.client.transport
        providers = (name for name in transport.models if name != DECISION)
        upstreams = {name: Upstream(transport.endpoints[name], transport.mask, self._sessions) for name in providers}
        self._keys.update(key for endpoint in transport.endpoints.values() for key in endpoint.keys)
        if self._log:
            self._log.mask = KeyMask(self._keys).in_bytes
        self.watches.update(router.client.settings)
        return ProxyTurns(router, upstreams, self._store, self._review, self.watches, self._counts)

    def stop(self) -> None:
        """Stop serving. The first call lets what is in flight finish, and a second doesn't."""
        wait = 0.0 if self._stopping.is_set() else self._options.drain_seconds
        self._deadline = asyncio.get_running_loop().time() + wait
        self._stopping.set()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> int:
        """Serve until it is stopped, and return how many calls had to be cut off."""
        try:
            await self._turns.router.client.transport.connect()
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
            await self._sessions.close()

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
        if request.raw_path == "/metrics" and request.method == "GET":
            page, content_type = metrics.scraped(self._figures(), request.headers.get("accept", ""))
            return web.Response(body=page, headers={"content-type": content_type})
        self._check_room()
        route = route_of(request)
        data = await read_body(request) if route.is_turn else None
        turns = self._turns  # the whole request goes by one reading of the settings
        if (upstream := turns.upstreams.get(route.envelope.target)) is None:
            lacks = turns.router.client.transport.endpoints[route.envelope.target].lacks
            raise Refusal(404, f"this proxy has no provider for such requests. Set {lacks} for it", "no_provider")
        if data is not None:
            return await turns.serve(request, route, data)
        if request.method == "TRACE":
            raise Refusal(501, "this proxy doesn't pass on TRACE. Send it to the provider itself")
        if route.path.startswith("/responses/") and ids.is_own(route.path.split("/")[2]):
            raise Refusal(404, "this response was made by s1a, so the provider doesn't have it. Keep your own copy")
        if request.method == "POST" and route.items_field and request.body_exists:
            body = parse_body(data := await read_body(request))
            data = data if (sent := turns.resolved(route, body)) is body else json.dumps(sent).encode()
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
        health: dict[str, Any] = {"status": "draining" if is_stopping else "ok"}
        with suppress(Refusal):
            check_access(request.method, request.headers, self._options.key)
            health |= self._figures()
        return web.json_response(health, status=503 if is_stopping else 200)

    def _figures(self) -> dict[str, Any]:
        client = self._turns.router.client
        return {
            "model": client.settings.name,
            "breaker_open": client.fallback is not None and client.fallback.breaker.is_open,
            "in_flight": self.in_flight - 1,
            "refused": self._refused,
            "turns": self._counts,
            "sites": self._sites(),
            "turns_without_site": self.watches.without_site,
            "reviews": {"waiting": self._review.waiting, **self._review.counts},
            "reloads": self._reloads,
            "response_bytes": self._store.size,
        }

    def _sites(self) -> dict[str, Any]:
        """OpenTelemetry calls this on a thread of its own."""
        return {watch.name: watch.to_json() for watch in list(self.watches.by_key.values())}
