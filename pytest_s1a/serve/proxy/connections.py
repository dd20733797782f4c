"""The proxy's connections: no more than it has file descriptors for, and none that never sends its request."""

from __future__ import annotations

import asyncio
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pytest_s1a.serve.proxy.warnings import Warnings

MAX_CALLS = 4096  # in flight; one process has no time for more
HEADER_SECONDS = 10.0
# A call has a connection to its client and to each model. The fourth is for a client that is idle or being refused.
_FILES_A_CALL = 4
_OWN_FILES = 96  # for the log, the models' files, and the checks in the background
_RETRY_SECONDS = 0.1


def room_for_calls() -> int:
    """Raise this process's limit of open files as far as is needed and allowed, and return how many calls fit."""
    if sys.platform == "win32":
        return MAX_CALLS
    import resource

    wanted = MAX_CALLS * _FILES_A_CALL + _OWN_FILES
    files, allowed = (wanted if one < 0 else min(one, wanted) for one in resource.getrlimit(resource.RLIMIT_NOFILE))
    if files < allowed:
        with suppress(ValueError, OSError):  # macOS allows less than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            files = allowed
    return max((files - _OWN_FILES) // _FILES_A_CALL, 1)


class Connections:
    """It accepts connections for `handler`'s protocol. Beyond `most`, they wait in the listener's backlog.

    asyncio's own server accepts without a limit, and logs a traceback for each connection that it has no file for.
    """

    def __init__(self, handler: Callable[[], asyncio.Protocol], most: int) -> None:
        self.count = 0
        self._handler = handler
        self._room = asyncio.Semaphore(most)
        self._warnings = Warnings()
        self._starting: set[asyncio.Task[None]] = set()

    async def accept(self, listener: socket.socket) -> None:
        """Accept from a listening socket until cancelled."""
        listener.setblocking(False)
        while True:
            await self._room.acquire()
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                self._room.release()
                self._warnings.warn("accept", f"a connection can't be accepted: {error.strerror}")
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.count += 1
                self._starting.add(task := asyncio.create_task(self._start(client)))
                task.add_done_callback(self._starting.discard)

    async def _start(self, client: socket.socket) -> None:
        connection = Connection(self._handler(), self._closed)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, client)

    def _closed(self) -> None:
        self.count -= 1
        self._room.release()


class Connection(asyncio.Protocol):
    """It passes everything to the server's own protocol, and hangs up unless a request's headers come in time.

    That time runs from the connection's start, and for a later request from its first byte.
    """

    def __init__(self, handler: asyncio.Protocol, on_close: Callable[[], None]) -> None:
        self._handler = handler
        self._on_close = on_close
        self._timer: asyncio.TimerHandle | None = None
        self._waiting_since: float | None = None  # for a request's headers
        self._is_answering = False

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._waiting_since = None
        self._is_answering = True
        try:
            yield
        finally:
            self._is_answering = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._start_timer()
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._start_timer()
        self._handler.data_received(data)

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._on_close()
        self._handler.connection_lost(error)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def _start_timer(self) -> None:
        """One timer serves many requests, since to set and cancel one for each is costly."""
        if self._waiting_since is None and not self._is_answering:
            self._waiting_since = time.monotonic()
            self._timer = self._timer or asyncio.get_running_loop().call_later(HEADER_SECONDS, self._check_time)

    def _check_time(self) -> None:
        self._timer = None
        if self._waiting_since is None:
            return
        if (left := self._waiting_since + HEADER_SECONDS - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check_time)
        else:
            self._transport.abort()
