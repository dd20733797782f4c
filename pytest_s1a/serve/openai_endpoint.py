"""Chat Completions and Responses over HTTP, with the router behind them."""

from __future__ import annotations

import asyncio
import contextvars
import json
import secrets
import socket
from collections.abc import AsyncIterator
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from pytest_s1a import wires
from pytest_s1a.core.text import printable
from pytest_s1a.serve import openai_http
from pytest_s1a.serve.app_turns import AppTurn, AppTurns
from pytest_s1a.serve.openai_http import RESPONSES_ROUTE, TURN_ROUTES, Refusal

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_ENDED = "the episode has ended: its budget or its time is spent, or a model has failed. The test's report says which."
# A pooled connection belongs to one event loop, and an app that keeps its client may start a new loop each episode.
_HEADERS = [("connection", "close")]


class OpenAIEndpoint:
    """It keeps its address and its key for the life of the process, since apps keep their clients.

    The key opens it only while `turns` is set.
    """

    def __init__(self) -> None:
        self.api_key = f"s1a-{secrets.token_urlsafe(24)}"
        self.turns: AppTurns | None = None
        self.refusals: list[str] = []
        # asyncio turns off Nagle's algorithm only for sockets that name their protocol; with it, a reply waits 40 ms.
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.listen()
        self.base_url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"
        self._serving: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if self._serving is not None and self._serving.get_loop() is asyncio.get_running_loop():
            return
        app = Starlette(routes=[Route("/{path:path}", self._respond, methods=_METHODS)])
        options: dict[str, Any] = {"lifespan": "off", "ws": "none", "log_config": None, "access_log": False}
        server = uvicorn.Server(uvicorn.Config(app, headers=_HEADERS, **options))
        # Without the episode's context: the test's thread is busy with the app, and can't run a rule or a mapping.
        self._serving = asyncio.create_task(server.serve([self._socket.dup()]), context=contextvars.Context())
        while not (server.started or self._serving.done()):
            await asyncio.sleep(0)

    async def _respond(self, request: Request) -> Response:
        try:
            turn = await self._start_turn(request)
        except Refusal as refusal:
            self.refusals.append(refusal.message)
            return _error(refusal.status, refusal.message, refusal.code)
        await turn.has_begun()
        if turn.sent:
            return StreamingResponse(_stream(turn), media_type="text/event-stream")
        if problem := _problem(turn):
            return _error(400, problem)
        turn.was_delivered = not await request.is_disconnected()
        return Response(json.dumps(turn.task.result()), media_type="application/json")

    async def _start_turn(self, request: Request) -> AppTurn:
        if not openai_http.has_key(request.headers, self.api_key):
            raise Refusal(401, "this endpoint takes only its own key: endpoint.api_key, which is in OPENAI_API_KEY")
        path = request.url.path.rstrip("/")
        if request.method != "POST" or path not in TURN_ROUTES:
            raise Refusal(
                404,
                f"{request.method} {printable(path, 80)} isn't served: this endpoint has POST "
                f"{' and '.join(TURN_ROUTES)}. Give the client for that route a base URL and a key of its own",
            )
        body = await _read_json(request)
        if self.turns is None:
            raise Refusal(401, "no episode is being played")
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        try:
            return self.turns.start(body, responses=path == RESPONSES_ROUTE, is_retry=is_retry)
        except wires.WireError as error:
            raise Refusal(400, str(error)) from None


async def _read_json(request: Request) -> dict[str, Any]:
    data, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async for chunk in request.stream():
            data += chunk
            openai_http.check_size(max(len(data), declared))
    except ClientDisconnect:
        data.clear()
    return openai_http.parse_body(data)


async def _stream(turn: AppTurn) -> AsyncIterator[str]:
    async for event in turn.events():
        yield event.encode(errors="replace").decode()
    if problem := _problem(turn):
        yield openai_http.error_event(problem)
    turn.was_delivered = True


def _problem(turn: AppTurn) -> str | None:
    if turn.task.cancelled():
        return _ENDED
    return None if (error := turn.task.exception()) is None else printable(str(error), 300)


def _error(status: int, message: str, code: str | None = None) -> Response:
    """No status that an SDK retries: the chat model's own retries have been made."""
    headers = {"x-should-retry": "false"}
    return Response(json.dumps(openai_http.error_json(message, code)), status, headers, media_type="application/json")
