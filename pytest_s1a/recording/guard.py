"""The guard against calls that go round an episode's endpoint, to a model's own address.

It sees what this process sends through httpx, httpx2, aiohttp and http.client, on which requests and urllib rest.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection  # by this name, since vcrpy puts a class of its own into that module
from importlib import import_module
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import aiohttp

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.text import printable
from pytest_s1a.http.endpoints import is_loopback
from pytest_s1a.recording.transport import is_own_call

_MODEL_ROUTE = re.compile(
    r"/(completions|responses(/compact|/input_tokens)?|messages(/count_tokens)?|embeddings|systemone|decisions)/?$"
)


def httpx_packages() -> Iterator[Any]:
    for name in ("httpx", "httpx2"):
        with suppress(ImportError):
            yield import_module(name)


class Guard:
    """Make it on the thread of the event loop that serves `endpoint`. `models` are the models' addresses."""

    def __init__(self, endpoint: str, models: Iterable[str]) -> None:
        self.stopped: HarnessError | None = None  # the first call, whether or not its caller has caught the error
        self._endpoint = _server_of(endpoint)
        self._models = set(map(_server_of, models))
        self._loop_thread = threading.current_thread()

    def is_for_a_model(self, url: str) -> bool:
        """Tell whether a call is our own, or to the endpoint, or one that should have gone there."""
        return is_own_call.get() or _server_of(url) == self._endpoint or self._goes_round(url)

    @contextmanager
    def watching(self) -> Iterator[None]:
        def of_httpx(transport: Any, request: Any) -> str:
            return str(request.url)

        def of_aiohttp(connector: Any, request: Any, *_: Any) -> str:
            return str(request.url)

        places: list[tuple[Any, str, Callable[..., str], bool]] = [
            (HTTPConnection, "putrequest", _of_http_client, True),
            (aiohttp.BaseConnector, "connect", of_aiohttp, False),
        ]
        for package in httpx_packages():
            places.append((package.HTTPTransport, "handle_request", of_httpx, True))
            places.append((package.AsyncHTTPTransport, "handle_async_request", of_httpx, False))
        with ExitStack() as stack:
            for owner, name, url_of, blocks in places:
                stack.enter_context(patch.object(owner, name, self._checked(getattr(owner, name), url_of, blocks)))
            yield

    def _checked(self, send: Callable[..., Any], url_of: Callable[..., str], blocks: bool) -> Callable[..., Any]:
        def checked(*args: Any, **options: Any) -> Any:
            if not is_own_call.get():
                self._check(url_of(*args), blocks)
            return send(*args, **options)

        return checked

    def _check(self, url: str, blocks: bool) -> None:
        if self._goes_round(url):
            parts = urlsplit(url)
            where = printable(f"{parts.netloc.rpartition('@')[2]}{parts.path}", 120)
            problem = (
                f"a call to {where} went round the endpoint, where it would be neither recorded nor counted, and was "
                "stopped. The usual cause is a client that was built at import: build it inside the call, and let it "
                "take its address and key from the environment."
            )
        elif blocks and threading.current_thread() is self._loop_thread and _server_of(url) == self._endpoint:
            problem = (
                "a tool or an async function made a blocking call to a model, on the event loop that has to answer "
                "it. Give it an async client, or await asyncio.to_thread()."
            )
        else:
            return
        self.stopped = self.stopped or HarnessError(problem)
        raise HarnessError(problem)

    def _goes_round(self, url: str) -> bool:
        return _server_of(url) in self._models and _MODEL_ROUTE.search(urlsplit(url).path) is not None


def _server_of(url: str) -> tuple[str | None, int]:
    parts = urlsplit(url)
    return "localhost" if is_loopback(url) else parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _of_http_client(connection: Any, method: str = "", url: str = "", *_: Any) -> str:
    if not url.startswith("/"):  # a whole address, for a proxy
        return url
    host = connection._tunnel_host or connection.host
    port = connection._tunnel_port or connection.port
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{url}"
