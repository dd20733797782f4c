"""The loopback endpoint of `run_app`. What it passes on goes through the router's own client, to be recorded."""

from __future__ import annotations

import asyncio
import contextvars
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any

from aiohttp import web

from pytest_s1a.core.text import digest, printable
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Delegate
from pytest_s1a.http.post import EVENTS, Response
from pytest_s1a.serve.protocol import Refusal, has_key, parse_body
from pytest_s1a.serve.response_store import ResponseStore
from pytest_s1a.serve.routes import Route, route_of
from pytest_s1a.serve.server import BACKLOG, Server, read_body
from pytest_s1a.serve.turns import Reply, ServedTurn, TurnHandler
from pytest_s1a.wires import WIRES
from pytest_s1a.wires.chat import ONLY_USAGE
from pytest_s1a.wires.wire import Wire

EMBEDDINGS = "/embeddings"
COMPACTION = "/responses/compact"
_OTHER_ROUTES = (EMBEDDINGS, COMPACTION, "/responses/input_tokens", "/messages/count_tokens")
_ENDED = "the episode has ended: its budget or its time is spent, or a model has failed. The test's report says which."
_EPISODE_BYTES = 2**30  # an episode ends, and its score mustn't depend on what was forgotten


class _Progress:
    """A turn's reply as far as it has come. It outlives a connection, and any number of readers can follow it.

    A stream is held back from where the app would act on it, since the episode's budget may yet refuse it.
    """

    task: asyncio.Task[Reply]

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.was_delivered = False
        self.sent: list[str] = []
        self.held: list[str] = []
        self.news = asyncio.Event()

    def relay(self, event: str) -> None:
        if self.held or self.wire.ACTED_ON.search(event):
            self.held.append(event)
        elif self.sent or "data:" in event:  # a comment that keeps the line open mustn't rule out a retry
            self.sent.append(event)
            self.news.set()

    def has_begun(self) -> bool:
        if not self.sent:
            self.held.clear()  # of a try that failed
        return bool(self.sent)

    async def events(self) -> AsyncIterator[str]:
        """Yield what is sent before the turn has ended."""
        place = 0
        while place < len(self.sent) or not self.task.done():
            if place < len(self.sent):
                yield self.sent[place]
                place += 1
            else:
                self.news.clear()
                await self.news.wait()


class AppTurns(TurnHandler):
    """The calls of one episode of an app. `send` passes on those that are no turns."""

    def __init__(self, router: Router, send: Callable[[Route, dict[str, Any]], Awaitable[Response]]) -> None:
        super().__init__(router, ResponseStore(_EPISODE_BYTES))
        self._send = send
        self._undelivered: dict[str, _Progress] = {}  # by the digest of the request
        self._running: dict[asyncio.Task[Reply], _Progress] = {}

    def start(self, http: web.Request, route: Route, data: bytes) -> _Progress:
        """Begin a turn. An app that has given up waiting and tries again gets the one that is under way."""
        key = digest(data)
        self._undelivered = {key: one for key, one in self._undelivered.items() if not one.was_delivered}
        if http.headers.get("x-stainless-retry-count", "0") != "0" and key in self._undelivered:
            return self._undelivered[key]
        if not route.is_turn:
            answering = self._pass_other(route, self.resolved(route, route.with_deployment(parse_body(data))))
        elif (turn := self.read(http, route, data)).problem:
            raise Refusal(400, turn.problem)
        else:
            answering = self.answer(turn)
        progress = self._undelivered[key] = _Progress(route.wire)
        progress.task = asyncio.create_task(answering)
        progress.task.add_done_callback(lambda task: self._running.pop(task).news.set())
        self._running[progress.task] = progress
        return progress

    async def _pass_other(self, route: Route, body: dict[str, Any]) -> Reply:
        said = await self._send(route, body)
        return Reply(said.body.encode(errors="replace"), {"content-type": "application/json"})

    async def pass_on(self, turn: ServedTurn, plan: Delegate) -> Reply:
        task = asyncio.current_task()
        assert task is not None
        progress = self._running[task]
        request = turn.request
        priced = replace(request, body=request.wire.with_usage(request.body))
        said = turn.said = (await self.router.reply(plan, priced, progress)).response
        assert said is not None
        rest = said.body
        if said.is_stream and progress.sent + progress.held:
            rest = "".join(one for one in progress.held if priced.body is request.body or not ONLY_USAGE.search(one))
        return Reply(rest.encode(errors="replace"), {"content-type": EVENTS if said.is_stream else "application/json"})

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await self.finish()

    async def finish(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)


class AppServer(Server):
    """It keeps its address and its key for the life of the process, since apps keep their clients.

    The key opens it only while `turns` is set.
    """

    def __init__(self) -> None:
        super().__init__()
        self.api_key = f"s1a-{secrets.token_urlsafe(24)}"
        self.turns: AppTurns | None = None
        self.refusals: list[str] = []
        # asyncio turns off Nagle's algorithm only for sockets that name their protocol; with it, a reply waits 40 ms.
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._loop: asyncio.AbstractEventLoop | None = None

    async def start(self) -> None:
        if self._loop is not asyncio.get_running_loop():
            self._loop = asyncio.get_running_loop()
            # Without the episode's context: the test's thread is busy with the app, and can't run a rule or a mapping.
            await asyncio.create_task(self._listen(), context=contextvars.Context())

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket.dup(), backlog=BACKLOG).start()

    def keeps_connections(self) -> bool:
        # A pooled connection belongs to one event loop, and an app that keeps its client may start a new one.
        return False

    async def route(self, request: web.Request) -> web.StreamResponse:
        try:
            try:
                progress = await self._start_turn(request)
            except Refusal as refusal:
                if refusal.status != 426:  # the client goes on without a WebSocket
                    self.refusals.append(refusal.message)
                raise
            return await _follow(request, progress)
        except Refusal as refusal:
            refusal.headers["x-should-retry"] = "false"  # the chat model's own retries have been made
            raise

    async def _start_turn(self, request: web.Request) -> _Progress:
        if not has_key(request.headers, self.api_key):
            raise Refusal(
                401,
                "this endpoint takes only its own key: endpoint.api_key, which is in the environment",
            )
        route = route_of(request)
        if not route.is_turn and (request.method != "POST" or route.path not in _OTHER_ROUTES):
            raise Refusal(
                404,
                f"{request.method} {printable(request.path, 80)} isn't served: this endpoint has POST "
                f"{', '.join([*(wire.ROUTE for wire in WIRES), *_OTHER_ROUTES])}. "
                "Give the client for that route a base URL and a key of its own",
            )
        data = await read_body(request)
        if self.turns is None:
            raise Refusal(401, "no episode is being played")
        return self.turns.start(request, route, data)


async def _follow(request: web.Request, progress: _Progress) -> web.StreamResponse:
    stream = web.StreamResponse(headers={"content-type": EVENTS})
    async for event in progress.events():
        await stream.prepare(request)
        await stream.write(event.encode(errors="replace"))
    progress.was_delivered = True
    task = progress.task
    if task.cancelled() or task.exception():
        refusal = Refusal(400, _ENDED if task.cancelled() else printable(str(task.exception()), 300))
        if not stream.prepared:
            raise refusal
        await stream.write(refusal.event(progress.wire).encode())
    elif not stream.prepared:
        return web.Response(body=task.result().body, headers=task.result().headers)
    else:
        await stream.write(task.result().body)
    return stream
