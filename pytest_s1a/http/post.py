"""One POST with a deadline and a size limit, and when to try it again."""

from __future__ import annotations

import asyncio
import json
import re
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from pytest_s1a import wires
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number
from pytest_s1a.http.clients import borrowed
from pytest_s1a.http.endpoints import Endpoint

if TYPE_CHECKING:
    import httpx

MAX_REPLY_BYTES = 8 * 2**20  # the largest real reply, 255 options for each of many questions, is far under 1 MB
MAX_STREAM_BYTES = 32 * 2**20  # a stream takes some 300 bytes a token, and a long answer has 64,000
MAX_PAUSE_SECONDS = 60.0  # a server that asks for a longer one isn't retried
CANCELLED = "cancelled before the reply came"
Relay = Callable[[str], None]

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

    def json(self) -> Any:
        """The parsed body, or the reply that a stream adds up to. None if it isn't whole."""
        try:
            if not self.is_stream or self.body.startswith("{"):
                return json.loads(self.body)
            is_responses = re.search(r'"type": ?"response\.', self.body)
            return (wires.response_from_stream if is_responses else wires.completion_from_stream)(self.body)
        except wires.ReplyFailed as failure:
            return {"error": failure.error}
        except (ValueError, RecursionError):
            return None

    def complaint(self) -> str:
        """Why this isn't an answer, in the server's own words where it has any."""
        if self.failure is not None:
            return self.failure
        if 300 <= self.status < 400:
            return f"HTTP {self.status}, a redirect, which is never followed; give the final URL"
        detail = self.json()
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
        """How long to wait before the next try, or None if the server asks for too long."""
        asked = _retry_after(self.headers)
        if asked is None:
            return min(_FIRST_PAUSE_SECONDS * 2.0**retries_made, MAX_PAUSE_SECONDS)
        return max(asked, 0.0) if asked <= MAX_PAUSE_SECONDS else None


async def post(endpoint: Endpoint, body: str, deadline: float, relay: Relay | None = None) -> Response:
    """`relay` gets each event of a stream as it arrives."""
    async with borrowed(endpoint.url) as client:
        return await _post(client, endpoint, body, deadline, relay)


async def _post(
    client: httpx.AsyncClient, endpoint: Endpoint, body: str, deadline: float, relay: Relay | None
) -> Response:
    import httpx

    headers = {"content-type": "application/json", "accept-encoding": "gzip"}
    if endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    content = body.encode()
    start = time.perf_counter()
    try:
        async with (
            asyncio.timeout(deadline),
            client.stream("POST", endpoint.url, content=content, headers={**headers, **endpoint.headers}) as r,
        ):
            is_relayed = relay is not None and r.is_success and EVENTS in r.headers.get("content-type", "")
            data = await _read(r, _whole_events(endpoint, relay) if relay and is_relayed else None)
            seconds = time.perf_counter() - start
    except TimeoutError:
        return Response(time.perf_counter() - start, failure=f"{TIMED_OUT} {deadline:g} s")
    except (httpx.HTTPError, httpx.InvalidURL, zlib.error, OverflowError) as error:
        cause = printable(endpoint.mask(f"{type(error).__name__}: {error}".removesuffix(": ")), 200)
        return Response(time.perf_counter() - start, failure=cause)
    kept = {name: endpoint.mask(r.headers[name], thoroughly=False) for name in _KEPT_HEADERS if name in r.headers}
    if "retry-after" in kept and (wait := _retry_after({"retry-after": kept["retry-after"]})) is not None:
        kept["retry-after"] = f"{wait:g}"  # a date would mean another wait on the day of the replay
    _answered.add(endpoint.origin)
    text = endpoint.mask(data.decode("utf-8-sig", "replace"), thoroughly=not r.is_success)
    return Response(seconds, r.status_code, text, kept)


def has_answered(origin: str) -> bool:
    return origin in _answered


def relay_again(recorded: Response, endpoint: Endpoint, relay: Relay) -> None:
    if recorded.ok and recorded.is_stream:
        _whole_events(endpoint, relay)(bytearray(recorded.body.encode()))


def _whole_events(endpoint: Endpoint, relay: Relay) -> Callable[[bytearray], None]:
    """A chunk may end inside a character, or inside a key."""
    sent = 0

    def pass_on(data: bytearray) -> None:
        nonlocal sent
        while end := _EVENT_END.search(data, sent):
            relay(endpoint.mask(data[sent : end.end()].decode(errors="replace"), thoroughly=False))
            sent = end.end()

    return pass_on


async def _read(response: httpx.Response, on_data: Callable[[bytearray], None] | None) -> bytes:
    # Unpacked here, since httpx would inflate a small, dense chunk to any size.
    packed = response.headers.get("content-encoding", "").lower() == "gzip"
    unpack = zlib.decompressobj(zlib.MAX_WBITS | 16)
    most = MAX_STREAM_BYTES if EVENTS in response.headers.get("content-type", "") else MAX_REPLY_BYTES
    data = bytearray()
    async for chunk in response.aiter_raw():
        data += unpack.decompress(chunk, most + 1) if packed else chunk
        if max(len(data), response.num_bytes_downloaded) > most:
            raise OverflowError(f"the reply is larger than the limit of {most // 2**20} MB")
        if on_data is not None:
            on_data(data)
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
