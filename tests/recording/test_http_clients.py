"""Connections: how they are shared, and that the environment's proxy is used."""

import asyncio

from pytest_s1a.http import clients as http_clients
from pytest_s1a.http import post as http
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.http.transport import Request
from tests.servers import Raw


async def post_many(url, count):
    replies = await asyncio.gather(
        *(http.post(Endpoint(url, "toy"), Request("decision", "{}", ""), 5) for _ in range(count))
    )
    assert all(reply.ok for reply in replies)


def test_connections_are_used_again_and_closed_after_a_burst(monkeypatch):
    connections, closed = [], asyncio.Queue()

    async def serve(reader, writer):
        connections.append(writer)
        while data := await reader.read(9999):
            if data.endswith(b"{}"):
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
        writer.close()
        closed.put_nowait(writer)

    async def burst():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(10):
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            for count in (4, 4, 1):
                await post_many(url, count)
            assert len(connections) == 4 and closed.empty()
            monkeypatch.setattr(http_clients, "KEEP_ALIVE_SECONDS", 0)
            await post_many(url, 1)
            for _ in range(3):
                await closed.get()
            async with http_clients.borrowed(url) as last:
                await last.aclose()
            await closed.get()

    asyncio.run(burst())


def test_every_call_in_flight_takes_the_proxy_and_no_cookie(jev_server, monkeypatch):
    jev_server.respond = lambda request: Raw(200, {}, {"set-cookie": "session=1"})
    monkeypatch.setenv("http_proxy", jev_server.origin)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(http_clients, "is_loopback", lambda url: False)

    async def twice():
        for _ in range(2):
            await post_many(jev_server.url, 3)

    asyncio.run(twice())
    assert jev_server.paths == [jev_server.url] * 6  # a proxy is asked for the whole URL
    assert not any("cookie" in headers for headers in jev_server.headers)
