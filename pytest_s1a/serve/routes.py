"""What a client's request is for: which provider, and which of its routes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from aiohttp import web

from pytest_s1a.core.text import printable
from pytest_s1a.http.endpoints import AZURE
from pytest_s1a.serve.protocol import Refusal
from pytest_s1a.wires import CHAT_COMPLETIONS, WIRES
from pytest_s1a.wires.wire import Envelope, Json, Wire

_SAFE_PATH = re.compile(r"(/[\w.~:@+=,%-]+)+/?", re.ASCII)
# What some server on the way would read as a step up, once it has decoded the path.
_LEAVES_PATH = re.compile(r"(^|/)\.+(/|$)|[^!-~]|[\\%;?#]")
# Azure's client adds /openai to the address that it is given. Vercel's for Anthropic takes /v1 to be a part of that.
_BASE = re.compile(r"(/v1)?/openai(?P<azure>/v1|/deployments/[^/]+|)(?=/)|/v1(?=/)|(?=/messages(/|$))")


@dataclass(frozen=True)
class Route:
    path: str  # below the provider's base URL
    wire: Wire  # of its provider
    envelope: Envelope
    is_turn: bool

    @property
    def items_field(self) -> str | None:
        """The field in which a request that is no turn can hold items of earlier turns, and with them our ids."""
        if self.path in ("/responses/compact", "/responses/input_tokens"):
            return "input"
        return "items" if re.fullmatch(r"/conversations(/[^/]+/items)?", self.path) else None

    def with_deployment(self, body: Json) -> Json:
        """Return a body that names its model as the provider will take it: at Azure, the path's counts."""
        name = self.envelope.deployment
        return body | {"model": name} if name and body.get("model") != name else body


def route_of(request: web.Request) -> Route:
    """Read a request's route. Raises a Refusal for one that wouldn't stay under a provider's base URL."""
    whole, _, query = request.raw_path.partition("?")
    if request.headers.get("upgrade", "").lower() == "websocket":  # on a 426 a client goes over to HTTP at once
        raise Refusal(426, "WebSockets aren't served. Use HTTP")
    base = _BASE.match(whole.rstrip("/"))
    if base is None or not _SAFE_PATH.fullmatch(whole) or _LEAVES_PATH.search(unquote(whole)):
        raise Refusal(
            404,
            f"{printable(whole, 80)} isn't served. The base URL is this server's address, with /v1 for OpenAI's client",
        )
    path = whole[base.end() :].rstrip("/")
    wire = wire_of_client(request)
    headers = {name: request.headers[name] for name in wire.HEADERS if name in request.headers}
    envelope = Envelope(wire.PROVIDER if base["azure"] is None else AZURE, headers, query, base["azure"] or "")
    return Route(path, wire, envelope, request.method == "POST" and path == wire.ROUTE)


def wire_of_client(request: web.Request) -> Wire:
    """Return the wire of a request's route. On one that providers share, such as /models, its headers tell."""
    whole = request.rel_url.raw_path
    path = whole[base.end() :] if (base := _BASE.match(whole)) else ""
    by_route = (wire for wire in WIRES if f"{path}/".startswith(f"{wire.ROUTE}/"))
    by_header = (wire for wire in WIRES if any(name in request.headers for name in wire.HEADERS))
    return next(by_route, None) or next(by_header, CHAT_COMPLETIONS)
