"""An httpx client for each request in flight.

A shared client's pool polls every connection on every request, and hands an idle one to several requests at once. With
64 in flight that took ten times the CPU, all of it counted as the model's latency.
"""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pytest_s1a.core.errors import SetupError
from pytest_s1a.http.endpoints import Endpoint, is_loopback, live_models, origin_of

if TYPE_CHECKING:
    import ssl

    import httpx

KEEP_ALIVE_SECONDS = 60.0
_QUERY = re.compile(r"(/(systemone|completions|decisions|responses|messages|embeddings)[/\w]*)\?\S+")


class _Idle(NamedTuple):
    client: httpx.AsyncClient
    since: float


_idle: dict[tuple[asyncio.AbstractEventLoop, str], deque[_Idle]] = {}  # by origin, the latest last


def warm_up(endpoints: Mapping[str, Endpoint]) -> None:
    """Make each endpoint's first client, which takes a tenth of a second, before the clock starts."""
    for name in live_models(endpoints):
        _idle_for(endpoints[name].url)


@asynccontextmanager
async def borrowed(url: str) -> AsyncIterator[httpx.AsyncClient]:
    idle = _idle_for(url)
    client = idle.pop().client
    try:
        # What a burst has left would keep its sockets open for good.
        while idle and idle[0].since < time.monotonic() - KEEP_ALIVE_SECONDS:
            await idle.popleft().client.aclose()
        yield client
    finally:
        client.cookies.clear()
        idle.append(_Idle(client, time.monotonic()))


def _idle_for(url: str) -> deque[_Idle]:
    """Return the idle clients for an origin, at least one."""
    place = asyncio.get_running_loop(), origin_of(url)
    if place not in _idle:
        for closed in [other for other in _idle if other[0].is_closed()]:
            del _idle[closed]
    idle = _idle.setdefault(place, deque())
    if not idle:
        idle.append(_Idle(_new_client(url), time.monotonic()))
    return idle


def _new_client(url: str) -> httpx.AsyncClient:
    import httpx

    logging.getLogger("httpx").addFilter(_without_query)
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS)
    # A proxy from the environment can't reach this machine's loopback.
    return httpx.AsyncClient(timeout=None, limits=limits, verify=tls_context(), trust_env=not is_loopback(url))


@cache
def tls_context() -> ssl.SSLContext:
    import httpx

    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise SetupError(f"the certificates can't be loaded: {error}. Check SSL_CERT_FILE and SSL_CERT_DIR.") from None


def _without_query(record: logging.LogRecord) -> bool:
    """Take the query out of the URLs that httpx logs, since some gateways take their key there."""
    record.msg = _QUERY.sub(r"\1", record.getMessage())
    record.args = ()
    return True
