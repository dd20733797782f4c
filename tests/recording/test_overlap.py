"""Calls that overlap: their replay equals their recording, and the cost limit holds."""

import asyncio
import contextlib
import json
import random
import threading
import time

import httpx
import pytest

from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.questions import Question
from pytest_s1a.http import post as http
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording import runtime, skipping
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.recording.clock import OutOfTime
from pytest_s1a.recording.cost_limit import CostLimit
from tests.servers import first_option, picking

QUESTION = {"q": Question("choice", None, {"a": None, "b": None})}


def play(folder, url, mode, agent, limit=None):
    """What `agent(ask, clock)` returns, and the episode's seconds."""
    selector = CassetteSelector(CassetteStore(folder, shown_from=folder), mode, RowKey("s", "", "jev"), 0, str)
    client = RecordedClient(Models.find(Registry({"jev": {"url": url, "retries": 0}}), "jev"), selector=selector)

    async def ask(state):
        return (await client.ask(state, QUESTION)).answers["q"].key

    async def episode():
        await client.transport.connect()
        try:
            async with client.clock.running(limit):
                result = await agent(ask, client.clock)
        except OutOfTime:
            result = "timeout"
        client.connection.traffic.seal("timeout" if result == "timeout" else "done", limit, {})
        return result, client.clock.now()

    return runtime.run(episode())


@pytest.fixture
def slow(jev_server):
    """Takes as many seconds as the state says."""
    jev_server.respond = lambda request: (time.sleep(request["state"][0]), first_option(request))[1]
    return jev_server


def test_four_calls_at_once_take_the_time_of_one_and_keep_to_a_timeout(tmp_path, slow):
    async def agent(ask, clock):
        return await asyncio.gather(*(ask([0.5, number]) for number in range(4)))

    (live, live_seconds), (replayed, seconds) = (play(tmp_path, slow.url, m, agent, 1.9) for m in ("record", "replay"))
    assert live == replayed == ["a"] * 4 and seconds == pytest.approx(live_seconds, abs=0.25)


def test_a_call_from_a_thread_that_comes_late_still_overlaps(tmp_path, slow):
    async def agent(ask, clock):
        loop, late = asyncio.get_running_loop(), asyncio.Event()
        threading.Timer(0.1, loop.call_soon_threadsafe, [late.set]).start()

        async def second():
            await late.wait()
            await ask([0.6, "second"])

        await asyncio.gather(ask([0.6, "first"]), second())

    (_, live), (_, replayed) = (play(tmp_path, slow.url, mode, agent) for mode in ("record", "replay"))
    assert replayed == pytest.approx(live, abs=0.25)


def test_equal_requests_that_overlap_get_their_own_answers(tmp_path, jev_server):
    def respond(request):
        is_first = len(jev_server.requests) == 1
        time.sleep(0.4 * is_first)
        return picking(lambda state, question: "a" if is_first else "b")(request)

    async def agent(ask, clock):
        first = asyncio.create_task(ask("same"))
        await asyncio.sleep(0.2)
        return [await ask("same"), await first]

    jev_server.respond = respond
    assert [play(tmp_path, jev_server.url, mode, agent)[0] for mode in ("record", "replay")] == [["b", "a"]] * 2


@pytest.mark.parametrize("seed", range(40))
def test_any_schedule_replays_as_it_was_recorded(tmp_path, monkeypatch, seed):
    """Minutes of calls, sleeps and timeouts, in chains and at once. So that recording takes none, the live server's
    latency passes on the loop's own time; the tests above use a real one."""
    draw = random.Random(seed)

    def schedule(depth):
        kind = draw.choice(["call", "call", "sleep", "give up"] + ["chain", "together"] * 2 * depth)
        parts = [schedule(depth - 1) for _ in range(draw.randint(2, 3))] if kind in ("chain", "together") else None
        return kind, parts or draw.randint(1, 9) * 2.0, draw.random()

    def duration(node):
        kind, content, _ = node
        if kind in ("chain", "together"):
            return (sum if kind == "chain" else max)(map(duration, content))
        return content / 2 if kind == "give up" else content

    async def agent(ask, clock):
        ends = {}

        async def run(node):
            kind, content, name = node
            if kind == "together":
                await asyncio.gather(*map(run, content))
            elif kind == "chain":
                for part in content:
                    await run(part)
            elif kind == "sleep":
                await skipping.sleep(content)
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ask([content, name]), content / 2 if kind == "give up" else None)
            ends[name] = round(clock.now())

        await run(plan)
        return ends

    async def post(endpoint, sent, deadline):
        request = json.loads(sent.body)
        await skipping.sleep(request["state"][0])
        return http.Response(request["state"][0], 200, json.dumps(first_option(request)))

    plan = "together", [schedule(2) for _ in range(3)], 0
    with monkeypatch.context() as recording:
        recording.setattr("pytest_s1a.http.transport.post", post)
        recording.setattr(skipping, "real_time", contextlib.nullcontext)
        live, _ = play(tmp_path, "http://127.0.0.1:1", "record", agent)
    if list(tmp_path.rglob("*.json")):
        assert play(tmp_path, "http://127.0.0.1:1", "replay", agent)[0] == live
    assert live[0] == duration(plan)


def test_calls_in_flight_do_not_overshoot_the_cost_limit(jev_server):
    jev_server.delay = 0.05
    limit = CostLimit(5, flag="--max", advice="", tell=print)
    registry = Registry({"jev": {"url": jev_server.url, "usd_per_million_input": 10_000}})  # a dollar a call

    async def many():
        asks = (RecordedClient(Models.find(registry, "jev"), cost_limit=limit).ask("x", QUESTION) for _ in range(32))
        return await asyncio.gather(*asks, return_exceptions=True)

    refused = [result for result in runtime.run(many()) if isinstance(result, SetupError)]
    assert (len(jev_server.requests), len(refused)) == (5, 27)


def test_an_async_tool_beside_a_call_is_waited_for(tmp_path, jev_server, chat_server):
    jev_server.delay, chat_server.delay, chat_server.respond = 1.5, 0.1, dict

    async def tool():
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            return (await client.post(chat_server.url, json={})).status_code

    async def agent(ask, clock):
        return await asyncio.gather(ask("x"), asyncio.wait_for(tool(), 1.2))

    assert [play(tmp_path, jev_server.url, mode, agent)[0] for mode in ("record", "replay")] == [["a", 200]] * 2
