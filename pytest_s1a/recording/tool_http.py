"""An app's other HTTP traffic in its episode's cassette. vcrpy intercepts it, whichever library sends it."""

from __future__ import annotations

import asyncio
import base64
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from http.client import responses
from typing import Any, TypeVar
from unittest.mock import patch

from vcr.cassette import Cassette
from vcr.filters import decode_response
from vcr.persisters.filesystem import CassetteNotFoundError

from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import digest
from pytest_s1a.http.post import CANCELLED, Response
from pytest_s1a.http.transport import TOOL_HTTP, encode
from pytest_s1a.recording import skipping
from pytest_s1a.recording.cassettes.traffic import Playback
from pytest_s1a.recording.credentials import Credentials
from pytest_s1a.recording.guard import Guard, httpx_packages
from pytest_s1a.recording.transport import RecordedTransport

T = TypeVar("T")

_IN_BASE64 = "x-s1a-base64"  # a header that says so of a body which is no text
_OF_THE_CONNECTION = ("content-length", "transfer-encoding", "connection", "keep-alive")
_IN_PROCESS = ("WSGITransport", "ASGITransport", "MockTransport")
_METHODS = ("handle_request", "handle_async_request")


class ToolHttp:
    """Make it on the episode's event loop. Requests may come on any thread."""

    def __init__(self, transport: RecordedTransport, guard: Guard) -> None:
        self.failure: S1AError | None = None  # the first, whether or not the tool has caught it
        self._transport = transport
        self._guard = guard
        self._credentials = Credentials(transport.mask)
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record or replay every call in the block, but those for models and those that stay in this process."""
        transports = [
            (kind, name, getattr(kind, name), kind.__name__.endswith("HTTPTransport"))
            for package in httpx_packages()
            for kind in map(vars(package).get, ("HTTPTransport", "AsyncHTTPTransport", *_IN_PROCESS))
            for name in _METHODS
            if kind is not None and name in vars(kind)
        ]
        with ExitStack() as stack:
            stack.enter_context(_Intercepted.use(path="", persister=_NoFile)).owner = self
            for kind, name, plain, leaves_process in transports:
                send = self._unless_for_a_model(getattr(kind, name), plain) if leaves_process else plain
                stack.enter_context(patch.object(kind, name, send))
            yield

    def _unless_for_a_model(self, intercepted: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
        """vcrpy reads a whole reply before it passes on a byte, even one that it doesn't record."""
        return lambda own, request: (intercepted if self.wants(str(request.url)) else plain)(own, request)

    def wants(self, url: str) -> bool:
        return not self._guard.is_for_a_model(url)

    def begin(self, request: Any) -> Playback:
        def begin() -> Playback:
            with self._transport.clock.paused():
                playback = self._transport.connection.traffic.begin(TOOL_HTTP, self._stored(request), None)
            if playback.recorded is not None:
                playback.keep(playback.recorded, answered=True)
                skipping.skip(playback.recorded.seconds)
            return playback

        try:
            playback = self._on_loop(begin)
        except S1AError as error:
            self.failure = self.failure or error
            raise
        if playback.recorded is not None and playback.recorded.failure == CANCELLED:
            raise TimeoutError("the recording ran out of time before this call")
        return playback

    def keep(self, playback: Playback, response: dict[str, Any], seconds: float) -> None:
        def keep() -> None:
            with self._transport.clock.paused():
                playback.keep(self._stored_response(decode_response(deepcopy(response)), seconds), answered=True)

        self._on_loop(keep)

    def _on_loop(self, work: Callable[[], T]) -> T:
        async def run() -> T:
            return work()

        is_here = threading.current_thread() is self._loop_thread
        return work() if is_here else asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def _stored(self, request: Any) -> str:
        """Return what a request is matched on. Its headers are never stored."""
        headers = self._credentials.out_of_headers((name, str(value)) for name, value in request.headers.items())
        body = request.body_bytes or b""
        body = body if isinstance(body, bytes) else str(body).encode()
        if boundary := re.search(r'boundary="?([^";]+)', headers.get("content-type", "")):
            body = body.replace(boundary[1].encode(), b"boundary")  # it is drawn anew each time
        text = None if boundary else _text_of(body)
        shown = f"sha256:{digest(body)}" if text is None else self._credentials.out_of_request(text)
        url = self._credentials.out_of_request(request.uri)
        return encode({"method": request.method, "url": url, "body": shown})

    def _stored_response(self, response: dict[str, Any], seconds: float) -> Response:
        given = ((name, value) for name, values in response["headers"].items() for value in values)
        headers = self._credentials.out_of_headers(pair for pair in given if pair[0].lower() not in _OF_THE_CONNECTION)
        body = response["body"].get("string") or b""
        if (text := _text_of(body)) is None:
            headers = {**headers, _IN_BASE64: "1"}
        stored = base64.b64encode(body).decode() if text is None else self._credentials.out_of_reply(text)
        return Response(seconds, response["status"]["code"], stored, headers)


class _NoFile:
    @staticmethod
    def load_cassette(*_: Any, **options: Any) -> None:
        raise CassetteNotFoundError


class _Intercepted(Cassette):  # type: ignore[misc]
    """What vcrpy's stubs ask of a cassette, answered from the episode's own."""

    owner: ToolHttp

    def filter_request(self, request: Any) -> Any:
        return request if self.owner.wants(request.uri) else None

    def can_play_response_for(self, request: Any) -> bool:
        if not self.owner.wants(request.uri):
            return False
        if not hasattr(request, "s1a_playback"):  # a stub may ask twice
            request.s1a_playback = self.owner.begin(request)
            request.s1a_start = time.perf_counter()
        return request.s1a_playback.recorded is not None

    def find_requests_with_most_matches(self, request: Any) -> list[tuple[Any]]:
        return [(request,)]  # aiohttp's stub follows a redirect with this

    def play_response(self, request: Any) -> dict[str, Any]:
        recorded: Response = request.s1a_playback.recorded
        body = base64.b64decode(recorded.body) if _IN_BASE64 in recorded.headers else recorded.body.encode()
        headers = {name: [value] for name, value in recorded.headers.items() if name != _IN_BASE64}
        return {
            "status": {"code": recorded.status, "message": responses.get(recorded.status, "")},
            "headers": headers | {"content-length": [str(len(body))]},
            "body": {"string": body},
        }

    def append(self, request: Any, response: dict[str, Any]) -> None:
        if self.owner.wants(request.uri) and not self.can_play_response_for(request):
            self.owner.keep(request.s1a_playback, response, time.perf_counter() - request.s1a_start)


def _text_of(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
