"""The HTTP server that the proxy and the endpoint of `run_app` are both made of."""

from __future__ import annotations

import asyncio
import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator

from aiohttp import web
from opentelemetry import context, propagate

from pytest_s1a.serve.protocol import Refusal, check_size, unpacked
from pytest_s1a.serve.routes import wire_of_client

BACKLOG = 2048
STALL_SECONDS = 30.0  # without a byte of a body that has begun
_CUT_OFF_SECONDS = 0.1  # aiohttp takes 0 for no limit

log = logging.getLogger("pytest_s1a")
# aiohttp logs the line of a request that it can't parse, which may be the one with the key.
_silent = logging.Logger("silent", logging.CRITICAL + 1)


class Server(ABC):
    """It answers an error on the wire of the request, and cancels the handler of a client that leaves."""

    def __init__(self) -> None:
        self.in_flight = 0
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._respond)
        app.on_response_prepare.append(self._prepare)
        self._runner = web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=_CUT_OFF_SECONDS,
            auto_decompress=False,
            access_log=None,
            logger=_silent,
        )

    @abstractmethod
    async def route(self, request: web.Request) -> web.StreamResponse:
        """Answer a request, or raise a Refusal."""

    @abstractmethod
    def keeps_connections(self) -> bool:
        """Tell whether a connection stays open after the reply that is about to be sent."""

    async def _prepare(self, request: web.Request, response: web.StreamResponse) -> None:
        if not self.keeps_connections():
            response.force_close()
            response.headers["connection"] = "close"

    async def _respond(self, request: web.Request) -> web.StreamResponse:
        self.in_flight += 1
        # The turn's span goes under the client's own.
        token = context.attach(propagate.extract(request.headers)) if "traceparent" in request.headers else None
        try:
            try:
                response = await self.route(request)
            except Refusal as refusal:
                response = _error(request, refusal)
            except Exception as error:  # its text may quote the request
                place = traceback.extract_tb(error.__traceback__)[-1]
                log.error("a request ended in %s at %s:%s", type(error).__name__, place.filename, place.lineno)
                response = _error(request, Refusal(500, f"the server failed with {type(error).__name__}"))
            # Here, so that a reply counts as in flight until a slow client has it.
            await response.prepare(request)
            await response.write_eof()
        except ConnectionError:
            pass
        finally:
            self.in_flight -= 1
            if token is not None:
                context.detach(token)
        return response


async def read_body(request: web.Request) -> bytes:
    check_size(request.content_length or 0)
    data = bytearray()
    async for chunk in body_chunks(request):
        data += chunk
        check_size(len(data))
    return unpacked(bytes(data), request.headers.get("content-encoding", "identity").strip().lower())


async def body_chunks(request: web.Request) -> AsyncIterator[bytes]:
    while not request.content.at_eof():
        if chunk := request.content.read_nowait():  # a small body is there already, and needs no timer
            yield chunk
            continue
        try:
            async with asyncio.timeout(STALL_SECONDS):
                chunk = await request.content.readany()
        except TimeoutError:
            raise Refusal(408, f"no more of the request's body came for {STALL_SECONDS:g} s") from None
        yield chunk


def _error(request: web.Request, refusal: Refusal) -> web.Response:
    body = refusal.body(wire_of_client(request))
    return web.json_response(body, status=refusal.status, headers=refusal.headers)
