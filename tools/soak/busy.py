"""More turns than `embed` can decide: it decides as many as it can, and the rest go to the chat model at once."""

import asyncio
import statistics
import tempfile
import time
from collections import Counter
from uuid import uuid4

import aiohttp

from tests.proxy.running import ticket
from tools.overhead.contest import Row
from tools.soak import processes

CHAT_SECONDS = 0.6
SECONDS = 20
_TEXT = "I was charged twice for one parcel, and nobody answers. " * 72  # 4 KB


async def rows(clients):
    chat_port = processes.free_port()
    port = processes.free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        processes.models(chat_port, folder, CHAT_SECONDS),
        processes.proxy(port, folder, chat_port, 1, "--model=embed"),
    ):
        alone = await _turns(port, 1, SECONDS / 4)
        crowded = await _turns(port, clients, SECONDS)
    reasons = Counter(reason for reason, _ in crowded)
    print(f"embed with {clients} clients:", dict(reasons), f"and alone {len(alone) * 4 / SECONDS:.0f} turns a second")
    passed = [seconds - CHAT_SECONDS for reason, seconds in crowded if reason == "busy"]
    return [
        Row("embed: turns neither decided nor busy", reasons.total() - reasons["decided"] - reasons["busy"], at_most=0),
        Row("embed: decisions a second, against one client's", reasons["decided"] / (4 * len(alone)), at_least=0.5),
        Row("embed: median seconds added to a busy turn", statistics.median(passed or [0]), at_most=0.25),
    ]


async def _turns(port, clients, seconds):
    """Return each turn's reason and seconds, for clients that never pause."""
    found = []
    end = time.monotonic() + seconds

    async def client():
        while (start := time.monotonic()) < end:
            async with session.post("/v1/chat/completions", json=ticket(f"{_TEXT}{uuid4()}")) as reply:
                await reply.read()
            found.append((reply.headers.get("x-s1a-reason"), time.monotonic() - start))

    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=processes.HEADERS) as session:
        await asyncio.gather(*(client() for _ in range(clients)))
    return found
