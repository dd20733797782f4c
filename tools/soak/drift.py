"""An audited site under load: it drifts, stops, is learnt again and is rolled out, amid reloads both good and bad."""

import asyncio
import itertools
import random
import signal
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from tools.overhead.contest import Row
from tools.overhead.logs import tickets
from tools.soak import audited, processes
from tools.soak.clients import GIVE_UP_SECONDS, PAUSE_SECONDS

CHAT_SECONDS = 0.6
RELOAD_SECONDS = 1
MOVED = {"billing": "returns"}  # a fifth of the tickets, which is ten times the margin
SINCE_THE_STOP = 500  # calls for the next audit
MORE_MB = 30  # after a reload every second; a model that was never freed would take more
_MOST_SECONDS = 300  # to wait for anything
_TEXTS = 100_000


class Turn(NamedTuple):
    phase: str
    reason: str | None
    is_changed: bool = False
    failure: str | None = None


class Traffic:
    def __init__(self, session):
        self._session = session
        self._tickets = itertools.cycle(tickets(_TEXTS)[audited.LEARNT :])
        self.phase = "healthy"
        self.turns = []

    async def client(self, seed):
        rng = random.Random(seed)
        while True:
            await asyncio.sleep(rng.uniform(0, 2 * PAUSE_SECONDS))
            self.turns.append(await self._ask(self.phase, *next(self._tickets)))

    def of(self, phase, *reasons):
        return [turn for turn in self.turns if turn.phase == phase and (turn.reason in reasons or not reasons)]

    async def health(self):
        async with self._session.get("/health") as reply:
            return await reply.json()

    async def _ask(self, phase, text, queue):
        try:
            async with self._session.post("/v1/chat/completions", json=audited.request_for(text)) as reply:
                reply.raise_for_status()
                given = (await reply.json())["choices"][0]["message"]["content"]
        except Exception as error:
            return Turn(phase, None, failure=repr(error))
        right = queue if phase == "healthy" else MOVED.get(queue, queue)
        return Turn(phase, reply.headers["x-s1a-reason"], given != right)


class Reloads:
    """Every third finds no settings."""

    def __init__(self, folder, proxy, traffic):
        self._link = Path(folder, "live")
        self._proxy = proxy
        self._traffic = traffic
        self.target = "hybrid"
        self.sent = Counter()
        self.reported = {}
        self.mb = []

    async def run(self):
        for number in itertools.count(1):
            await asyncio.sleep(RELOAD_SECONDS)
            outcome = "done" if number % 3 else "refused"
            (new := self._link.with_name("next")).symlink_to(self.target if number % 3 else "missing")
            new.replace(self._link)
            self._proxy.send_signal(signal.SIGHUP)
            while sum((await self._traffic.health())["reloads"].values()) < number:
                await asyncio.sleep(0.05)
            self.reported = (await self._traffic.health())["reloads"]
            self.sent[outcome] += 1
            self.mb.append(psutil.Process(self._proxy.pid).memory_info().rss / 2**20)


async def until(holds):
    async with asyncio.timeout(_MOST_SECONDS):
        while not holds():
            await asyncio.sleep(0.1)


async def live(folder, chat_port, traffic, reloads, seconds):
    await asyncio.sleep(seconds)
    traffic.phase = "changing"  # for the calls in flight, either answer is right
    await asyncio.sleep(CHAT_SECONDS)
    async with aiohttp.ClientSession() as session:
        await session.post(f"http://127.0.0.1:{chat_port}/moved", json=MOVED)
    traffic.phase = "drifting"
    await until(lambda: traffic.of("drifting", "drifted"))
    traffic.phase = "stopped"
    await until(lambda: len(traffic.of("stopped")) >= SINCE_THE_STOP)
    flags = (f"--limit={SINCE_THE_STOP}", "--against=hybrid", "--write=second")
    await asyncio.to_thread(audited.audit, folder, "shadow.jsonl", "served.jsonl", *flags)
    traffic.phase = "reloading"
    reloads.target = "second"
    await until(lambda: traffic.of("reloading", "decided"))
    traffic.phase = "learnt again"
    await asyncio.sleep(seconds)


async def rows(clients, seconds):
    """`seconds` are those before the drift, and again after the new model has come."""
    chat_port = processes.free_port()
    port = processes.free_port()
    with tempfile.TemporaryDirectory() as folder, processes.models(chat_port, folder, CHAT_SECONDS):
        audited.first_audit(folder)
        Path(folder, "live").symlink_to("hybrid")
        with (
            Path(folder, "stderr").open("w+") as said,
            audited.proxy(port, folder, chat_port, "--project=live", "--log=served.jsonl", stderr=said) as proxy,
        ):
            options = {"headers": processes.HEADERS, "timeout": aiohttp.ClientTimeout(GIVE_UP_SECONDS)}
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", **options) as session:
                traffic = Traffic(session)
                reloads = Reloads(folder, proxy, traffic)
                start = time.monotonic()
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(traffic.client(seed)) for seed in range(clients)]
                    tasks.append(group.create_task(reloads.run()))
                    await live(folder, chat_port, traffic, reloads, seconds)
                    for task in tasks:
                        task.cancel()
            print(f"drift: {len(traffic.turns):,} requests in {time.monotonic() - start:.0f} s,", dict(reloads.sent))
            said.seek(0)
            return list(_rows(traffic, reloads, said.read()))


def _rows(traffic, reloads, said):
    failures = Counter(turn.failure for turn in traffic.turns if turn.failure)
    for failure, count in failures.most_common(5):
        print(f"{count} times: {failure}")
    yield Row("drift: failed requests", failures.total(), at_most=0)
    yield Row("drift: reloads that ended otherwise than meant", (reloads.sent - Counter(reloads.reported)).total(), 0)
    yield Row("drift: times that it said so", said.count("has drifted"), at_most=1, at_least=1)
    yield Row("drift: turns until the stop", len(traffic.of("drifting")) - len(traffic.of("drifting", "drifted")))
    yield Row("drift: turns decided while it was stopped", len(traffic.of("stopped", "decided")), at_most=0)
    for phase in ("healthy", "learnt again"):
        turns = traffic.of(phase)
        asked = len(turns) - len(traffic.of(phase, "busy"))
        yield Row(
            f"drift: {phase}: share decided, unless busy", len(traffic.of(phase, "decided")) / asked, at_least=0.8
        )
        yield Row(f"drift: {phase}: share changed", statistics.fmean(turn.is_changed for turn in turns), at_most=0.02)
    third = len(reloads.mb) // 3
    early, late = (statistics.median(part) for part in (reloads.mb[third:-third], reloads.mb[-third:]))
    print(f"drift: memory: {early:.0f} MB in the second third of the reloads, {late:.0f} MB in the last")
    yield Row("drift: more MB at the end", late - early, at_most=MORE_MB)
