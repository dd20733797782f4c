"""The trials of `make limits` that run `s1a proxy`. Each has a client, which asserts what it should get."""

import asyncio
import gzip
import json
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import aiohttp
import httpx

from pytest_s1a.decide.requests import MAX_CHARACTERS
from pytest_s1a.serve.protocol import MAX_BODY_BYTES
from pytest_s1a.serve.proxy.connections import HEADER_SECONDS
from tests.models.local import tiny_encoder
from tests.proxy.running import CHAT, PLAIN, ticket, until
from tools.soak import processes

HEALTH_SECONDS = 2  # a load balancer's usual patience
SLOW_SECONDS = 5
_PROXY = """
import resource, sys
from pytest_s1a.cli.main import main
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
sys.exit(main(["proxy", *sys.argv[1:]]))
"""


def proxies():
    encoder = tiny_encoder.write(Path("tiny").absolute())
    port = processes.free_port()
    origin = f"http://127.0.0.1:{port}"

    def trial(name, client):
        arguments = ("-c", _PROXY, "--model=embed", f"--port={port}", "--log=turns.jsonl")
        return f"proxy: {name}", arguments, None, partial(_beside_health, client, origin)

    def provider(seconds):
        chat_port = processes.free_port()
        Path("pyproject.toml").write_text(
            f'[tool.s1a.models.embed]\nmodel = "{encoder}"\n[tool.s1a.models.llm]\nurl = "http://127.0.0.1:{chat_port}/v1"'
        )
        return processes.models(chat_port, Path.cwd(), seconds)

    with provider(0):
        for name, size, status in (
            ("the longest message that is decided", MAX_CHARACTERS - 100, 200),
            ("a message of 10 MB", 10 * 2**20, 200),
            ("a message of 25 MB", 25 * 2**20, 200),
            ("the largest request", MAX_BODY_BYTES - 1000, 200),
            ("too large a request", MAX_BODY_BYTES, 413),
        ):
            yield trial(name, partial(_long_message, size, status))
        yield trial("a gzipped gigabyte", _packed_gigabyte)
        yield trial("300 requests that are half sent", _half_sent)
    with provider(SLOW_SECONDS):
        yield trial("600 slow calls with 1,024 open files", lambda origin: asyncio.run(_slow_calls(origin)))


def _beside_health(client, origin):
    """Run a client while /health is asked over and over, and return how long that took at most."""
    with httpx.Client(base_url=origin, trust_env=False, timeout=300) as http, ThreadPoolExecutor() as pool:
        until(partial(processes.listens, http.base_url.port), 120)
        running = pool.submit(client, origin)
        waits = []
        while not running.done():
            waits.append(http.get("/health").elapsed.total_seconds())
            time.sleep(0.02)
        running.result()
        assert http.post(CHAT, json=ticket()).headers["x-s1a-reason"] == "decided", "it decides no more"
    assert max(waits) < HEALTH_SECONDS, f"/health took {max(waits):.1f} s"
    return f"/health within {max(waits):.2f} s"


def _long_message(size, status, origin):
    body = json.dumps(ticket(("my parcel is late " * (size // 18 + 1))[:size])).encode()
    reply = httpx.post(origin + CHAT, content=body, headers=processes.HEADERS, trust_env=False, timeout=300)
    assert reply.status_code == status, reply.text


def _packed_gigabyte(origin):
    headers = processes.HEADERS | {"content-encoding": "gzip"}
    body = gzip.compress(b" " * 2**24, 1) * 64
    assert httpx.post(origin + CHAT, content=body, headers=headers, trust_env=False, timeout=300).status_code == 413


def _half_sent(origin):
    with ExitStack() as stack:
        address = "127.0.0.1", httpx.URL(origin).port
        clients = [stack.enter_context(socket.create_connection(address, HEADER_SECONDS + 5)) for _ in range(300)]
        for client in clients:
            client.sendall(f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n".encode())
        assert [client.recv(1) for client in clients] == [b""] * len(clients)


async def _slow_calls(origin):
    async def call():
        start = time.monotonic()
        async with session.post(origin + CHAT, json=PLAIN) as reply:
            await reply.read()
        return reply.status, time.monotonic() - start < SLOW_SECONDS

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        found = Counter(await asyncio.gather(*(call() for _ in range(600))))
    assert found.keys() == {(200, False), (503, True)}, f"by status, and whether they were quick: {found}"
