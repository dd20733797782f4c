"""Turns that `s1a proxy` decides, beside its learnt model alone and beside a turn that it passes on.

The proxy runs as it does by default, checks included. The clients share its cores, so they are bare sockets.
"""

import asyncio
import json
import re
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil

from tools.overhead import contest
from tools.overhead.contest import Row
from tools.overhead.logs import tickets
from tools.soak import audited, processes

SECONDS = 3.0
CLIENTS = 32
TEXTS = 2000
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def measure():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        audited.first_audit(folder)
        stack.enter_context(processes.models(provider := processes.free_port(), folder))
        proxy = stack.enter_context(audited.proxy(ours := processes.free_port(), folder, provider, "--project=hybrid"))
        new = tickets(audited.LEARNT + TEXTS)[audited.LEARNT :]
        # It warms the proxy up, takes its site beyond being new, and leaves the texts that are decided.
        kept = [ticket for ticket, (_, reply) in zip(new, asyncio.run(each(ours, new)), strict=True) if decided(reply)]
        Path(folder, "texts.json").write_text(json.dumps([text for text, _ in kept]))
        bare = partial(
            contest.run, "learnt_model", f"{folder}/hybrid", f"{folder}/texts.json", SECONDS, env=audited.HUB
        )
        process = psutil.Process(proxy.pid)
        runs = contest.in_turns(
            {
                "model": bare,
                "one": partial(load, ours, kept, 1, process),
                "many": partial(load, ours, kept, CLIENTS, process),
                "passed": partial(load, ours, kept, 1, process, "Summarise."),
                "direct": partial(load, provider, kept, 1, process, "Summarise."),
            }
        )
    model, one, many, passed, direct = (
        {figure: median(run[figure] for run in results) for figure in ("ms", "rate", "cpu_ms")}
        for results in runs.values()
    )
    yield Row("turns a second, the model alone", model["rate"])
    yield Row("decided turns a second", many["rate"])
    yield Row("decided turns a second, against the model alone", many["rate"] / model["rate"], at_least=0.8)
    yield Row("CPU ms a turn, the model alone", model["cpu_ms"])
    yield Row("CPU ms a decided turn", many["cpu_ms"])
    yield Row("CPU ms a passed turn", passed["cpu_ms"])
    yield Row("ms a turn, the model alone", model["ms"])
    yield Row("a decided turn, ms beyond the model's", beyond := one["ms"] - model["ms"])
    yield Row("a passed turn, added ms", added := passed["ms"] - direct["ms"])
    yield Row("a decided turn's time beyond the model's, against a passed turn's", beyond / added, at_most=1)


def decided(reply):
    return b"x-s1a-reason: decided" in reply


def load(port, kept, clients, proxy, system=audited.LABELLING):
    """Return the median time, the rate and the proxy's CPU time, from clients that ask again at once."""
    requests = cycle([(encoded(text, system), queue) for text, queue in kept])
    replies = []

    async def client(end):
        connection = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < end:
            request, queue = next(requests)
            replies.append((*await ask(connection, request), queue))
        connection[1].close()

    async def run():
        await asyncio.gather(*(client(started + SECONDS) for _ in range(clients)))

    cpu = sum(proxy.cpu_times()[:2])
    started = time.perf_counter()
    asyncio.run(run())
    seconds = time.perf_counter() - started
    cpu = sum(proxy.cpu_times()[:2]) - cpu
    counted = [one for one in replies if system != audited.LABELLING or decided(one[1])]
    if system == audited.LABELLING and sum(queue.encode() in reply for _, reply, queue in counted) <= 0.9 * len(
        counted
    ):
        raise RuntimeError("no turn was decided, or a tenth of them wrongly")
    ms = median(one[0] for one in counted) * 1000
    return {"ms": ms, "rate": len(counted) / seconds, "cpu_ms": cpu / len(counted) * 1000}


async def each(port, rows):
    connection = await asyncio.open_connection("127.0.0.1", port)
    found = [await ask(connection, encoded(text, audited.LABELLING)) for text, _ in rows]
    connection[1].close()
    return found


def encoded(text, system):
    body = json.dumps(audited.request_for(text, system)).encode()
    headers = {"host": "127.0.0.1", **processes.HEADERS, "content-length": len(body)}
    lines = ["POST /v1/chat/completions HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + body


async def ask(connection, request):
    reader, writer = connection
    started = time.perf_counter()
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    reply = head + await reader.readexactly(int(_LENGTH.search(head)[1]))
    seconds = time.perf_counter() - started
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"the server answered {reply[:500]}")
    return seconds, reply
