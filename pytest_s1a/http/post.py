"""One POST with a deadline and a size limit, and when to try it again."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number
from pytest_s1a.http.clients import borrowed
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.wires.errors import ReplyFailed
from pytest_s1a.wires.wire import Wire

if TYPE_CHECKING:
    import httpx

    from pytest_s1a.http.transport import Request

MAX_REPLY_BYTES = 8 * 2**20  # the largest real reply, 255 options for each of many questions, is far under 1 MB
MAX_STREAM_BYTES = 32 * 2**20  # a stream takes some 300 bytes a token, and a long answer has 64,000
MAX_PAUSE_SECONDS = 60.0  # a server that asks for a longer one isn't retried
CANCELLED = "cancelled before the reply came"

EVENTS = "text/event-stream"
TIMED_OUT = "no whole reply within"
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_FIRST_PAUSE_SECONDS = 0.5
_KEPT_HEADERS = (
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-typesafe-request-id",
    "x-envoy-upstream-service-time",
)

_answered: set[str] = set()  # origins


@dataclass(frozen=True)
class Response:
    """What came of one request. With no whole response, `status` is 0 and `failure` says why."""

    seconds: float
    status: int = 0
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    failure: str | None = None
    pause: float = 0.0  # the wait before it, if it was a retry
    unqueued: float = 0.0  # if other independent requests were at the server too: the seconds of its run's first ones
    refusals: int = 0  # the 429s before it that such requests brought about, which aren't kept
    wire: Wire | None = field(default=None, compare=False)  # of a chat model's
    other_route: str = field(default="", compare=False)  # of a request that is no turn

    def __post_init__(self) -> None:
        # To the microsecond, as a cassette keeps them, so that a recording and its replay report the same times.
        object.__setattr__(self, "seconds", round(self.seconds, 6))
        object.__setattr__(self, "pause", round(self.pause, 6))

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_stream(self) -> bool:
        return EVENTS in self.headers.get("content-type", "")

    @property
    def asks_to_wait(self) -> bool:
        return _retry_after(self.headers) is not None

    @cached_property
    def json(self) -> Any:
        """The parsed body, or the reply that a stream adds up to. None if it isn't whole."""
        try:
            if self.wire is None or not self.is_stream or self.body.startswith("{"):
                return json.loads(self.body)
            return self.wire.from_stream(self.body)
        except ReplyFailed as failure:
            return {"error": failure.error}
        except (ValueError, RecursionError):
            return None

    def complaint(self) -> str:
        """Say why this isn't an answer, in the server's own words where it has any."""
        if self.failure is not None:
            return self.failure
        if 300 <= self.status < 400:
            return f"HTTP {self.status}, a redirect, which is never followed; give the final URL"
        detail = self.json
        detail = detail[0] if isinstance(detail, list) and detail else detail  # Gemini wraps its errors
        raw = detail
        for key in ("error", "metadata", "raw"):  # where OpenRouter keeps the provider's own words
            raw = raw.get(key) if isinstance(raw, dict) else None
        for key in ("detail", "error", "message", "error_type"):
            if isinstance(detail, dict) and detail.get(key):
                detail = detail[key]
        if detail is None:
            detail = "an HTML page" if self.body.lstrip().startswith("<") else f"no whole JSON: {self.body[:80]!r}"
        return f"HTTP {self.status}: {printable(f'{detail}: {raw}' if raw else str(detail), 300)}"

    def retry_pause(self, retries_made: int) -> float | None:
        """Return how long to wait before the next try, or None if the server asks for too long."""
        asked = _retry_after(self.headers)
        if asked is None:
            return min(_FIRST_PAUSE_SECONDS * 2.0**retries_made, MAX_PAUSE_SECONDS)
        return max(asked, 0.0) if asked <= MAX_PAUSE_SECONDS else None


class Relay(Protocol):
    """It gets each event of a stream as it arrives. Once it has begun to pass them on, no retry is made."""

    def relay(self, event: str) -> None: ...

    def has_begun(self) -> bool: ...


async def post(endpoint: Endpoint, request: Request, deadline: float) -> Response:
    """Send one try of a request, and return whatever came of it."""
    import httpx

    url = endpoint.url_for(request.route, request.envelope)
    headers = {"content-type": "application/json", **request.envelope.headers, **endpoint.request_headers}
    content = request.body.encode()
    try:
        async with borrowed(endpoint.url) as client, asyncio.timeout(deadline):
            start = time.perf_counter()
            async with client.stream("POST", url, content=content, headers=headers) as r:
                data = await _read(r, endpoint.mask, request)
                seconds = time.perf_counter() - start
    except TimeoutError:
        return Response(time.perf_counter() - start, failure=f"{TIMED_OUT} {deadline:g} s")
    except (httpx.HTTPError, httpx.InvalidURL, OverflowError) as error:
        cause = printable(endpoint.mask.in_error(f"{type(error).__name__}: {error}".removesuffix(": ")), 200)
        return Response(time.perf_counter() - start, failure=cause)
    kept = {name: endpoint.mask(r.headers[name]) for name in _KEPT_HEADERS if name in r.headers}
    if "retry-after" in kept and (wait := _retry_after({"retry-after": kept["retry-after"]})) is not None:
        kept["retry-after"] = f"{wait:g}"  # a date would mean another wait on the day of the replay
    _answered.add(endpoint.origin)
    mask = endpoint.mask if r.is_success else endpoint.mask.in_error
    return Response(
        seconds,
        r.status_code,
        mask(data.decode("utf-8-sig", "replace")),
        kept,
        wire=request.wire,
        other_route=request.other_route,
    )


def has_answered(origin: str) -> bool:
    return origin in _answered


def relay_again(recorded: Response, relay: Relay) -> None:
    if recorded.ok and recorded.is_stream:
        _relay_events(bytearray(recorded.body.encode()), 0, KeyMask(()), relay)


def _relay_events(data: bytearray, sent: int, mask: KeyMask, relay: Relay) -> int:
    """Relay the whole events after `sent`, and return where they end. A chunk may end inside a character or a key."""
    while end := _EVENT_END.search(data, sent):
        relay.relay(mask(data[sent : end.end()].decode(errors="replace")))
        sent = end.end()
    return sent


async def _read(response: httpx.Response, mask: KeyMask, request: Request) -> bytes:
    relay = request.relay
    is_stream = EVENTS in response.headers.get("content-type", "")
    most = MAX_STREAM_BYTES if is_stream or request.other_route else MAX_REPLY_BYTES  # embeddings are large
    data = bytearray()
    sent = 0
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > most:
            raise OverflowError(f"the reply is larger than the limit of {most // 2**20} MB")
        if relay is not None and is_stream and response.is_success:
            sent = _relay_events(data, sent, mask, relay)
    return bytes(data)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            if is_number(seconds := float(headers[name]) * unit):
                return seconds
        except (KeyError, ValueError):
            continue
    try:
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
