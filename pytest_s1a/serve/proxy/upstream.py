"""A chat provider: a client's request goes there with our key, and the reply comes back as it was sent."""

from __future__ import annotations

import re
import urllib.request
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from pytest_s1a.http.clients import tls_context
from pytest_s1a.http.endpoints import Endpoint, is_loopback
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.http.post import MAX_STREAM_BYTES
from pytest_s1a.serve.protocol import MAX_BODY_BYTES, Refusal
from pytest_s1a.serve.routes import Route
from pytest_s1a.serve.server import body_chunks
from pytest_s1a.wires.wire import Envelope

_CACHED_URLS = 64
_CONNECT_SECONDS = 10.0
_PATIENCE_SECONDS = 600.0  # as long as OpenAI's SDKs wait; a client that gives up sooner cancels its call
# These and the wire's own, since a header can name another account, key, route or, at some gateways, provider.
_REQUEST_HEADERS = (
    *("accept", "content-type", "content-encoding", "user-agent"),
    *("idempotency-key", "x-client-request-id"),
)
# Those of one connection, those about the provider's own address, and ours.
_UNSENT_HEADERS = re.compile(
    r"connection|keep-alive|transfer-encoding|trailer|upgrade|proxy-.*|content-length|content-encoding"
    r"|set-cookie|alt-svc|strict-transport-security|access-control-.*|x-s1a-.*",
    re.IGNORECASE,
)

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


class Sessions:
    """A pool of connections for each origin, beside the transport's client, which reads whole JSON replies and costs
    more a request. It outlasts a reload, so no call in flight is cut off."""

    def __init__(self) -> None:
        self._by_origin: dict[str, aiohttp.ClientSession] = {}

    def to(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        if endpoint.origin not in self._by_origin:
            parts = urlsplit(str(URL(endpoint.url)))
            proxies = {} if is_loopback(endpoint.url) else urllib.request.getproxies()
            is_direct = not proxies or urllib.request.proxy_bypass(parts.netloc)
            self._by_origin[endpoint.origin] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=tls_context() if parts.scheme == "https" else True),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_PATIENCE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=None if is_direct else proxies.get(parts.scheme) or proxies.get("all"),
            )
        return self._by_origin[endpoint.origin]

    async def close(self) -> None:
        for session in self._by_origin.values():
            await session.close()


class Upstream:
    def __init__(self, endpoint: Endpoint, mask: KeyMask, sessions: Sessions) -> None:
        self._origin = endpoint.origin
        self._mask = mask
        self._headers = endpoint.request_headers
        self._session = sessions.to(endpoint)
        self._url = lru_cache(_CACHED_URLS)(partial(_url, replace(endpoint, url=str(URL(endpoint.url)))))  # encoded

    async def send(self, request: web.Request, route: Route, body: bytes | None = None) -> aiohttp.ClientResponse:
        """Send a request on. Without `body`, its own is passed on as it arrives."""
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        if body is not None:
            headers["content-type"] = "application/json"
            headers.pop("content-encoding", None)
        elif request.content_length is not None:
            headers["content-length"] = str(request.content_length)
        try:
            reply = await self._session.request(
                request.method,
                self._url(route.path, route.envelope.prefix, route.envelope.query, route.is_turn),
                data=body_chunks(request) if body is None and request.body_exists else body,
                headers={**headers, **route.envelope.headers, **self._headers},
                allow_redirects=False,
            )
        except aiohttp.ClientError as error:
            raise self._failure(error) from None
        if 300 <= reply.status < 400:  # the client would take its own key there, and we ours
            reply.close()
            raise Refusal(
                502, f"{self._origin} sent a redirect, which is never followed. Set the final URL", "redirect"
            )
        return reply

    async def read(self, reply: aiohttp.ClientResponse) -> bytes:
        data = bytearray()
        try:
            while chunk := await reply.content.readany():
                data += chunk
                if len(data) > MAX_BODY_BYTES:
                    raise Refusal(502, f"the reply is over the limit of {MAX_BODY_BYTES // 2**20} MB", "too_large")
        except aiohttp.ClientError as error:
            raise self._failure(error) from None
        return self._mask.in_bytes(bytes(data))

    def headers_of(self, reply: aiohttp.ClientResponse) -> CIMultiDict[str]:
        kept = ((name, value) for name, value in reply.headers.items() if not _UNSENT_HEADERS.fullmatch(name))
        return CIMultiDict((name, self._mask(value)) for name, value in kept)

    async def pass_on(
        self,
        request: web.Request,
        reply: aiohttp.ClientResponse,
        headers: Mapping[str, str],
        copy: bytearray | None = None,
    ) -> web.StreamResponse:
        """Send the reply as it arrives. `copy` gets it too, up to a limit."""
        response = web.StreamResponse(status=reply.status, headers=self.headers_of(reply))
        held = b""
        response.headers.update(headers)
        try:
            await response.prepare(request)
            while chunk := await reply.content.readany():
                ready, held = self._mask.split(held + chunk)
                if copy is not None and len(copy) < MAX_STREAM_BYTES:
                    copy += ready
                await response.write(ready)
            await response.write(held)
        except (aiohttp.ClientError, ConnectionError):
            if request.transport is not None:  # a proper end would pass a reply that broke off for a whole one
                request.transport.close()
        return response

    def _failure(self, error: aiohttp.ClientError) -> Refusal:
        """Word a failure anew, since its own text may hold the URL's query."""
        if isinstance(error.__cause__, Refusal):  # of the client's body
            return error.__cause__
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return Refusal(502, f"{self._origin} can't be reached ({type(error).__name__})", "ConnectError")
        status = 504 if isinstance(error, TimeoutError) else 502
        return Refusal(status, f"{self._origin} gave no whole reply ({type(error).__name__})", type(error).__name__)


def _url(endpoint: Endpoint, path: str, prefix: str, query: str, is_turn: bool) -> URL:
    return URL(endpoint.url_for(path, Envelope(query=query, prefix=prefix), sets_model=is_turn), encoded=True)
