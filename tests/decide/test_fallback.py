"""on_error = "chat" in a router that serves, between two loopback servers."""

import asyncio
import gc
import logging
import statistics
import threading
import time
import tracemalloc

import pytest

from pytest_s1a.cli.proxy import proxy_models
from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.decide.turn import ANSWER
from pytest_s1a.models.breaker import FAILURES_TO_OPEN, Breaker
from pytest_s1a.models.client import Models
from pytest_s1a.models.local import forward
from pytest_s1a.models.local.baselines import First
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.run_state import FAILURES_TO_STOP, RunState
from tests.decide.routing import FLAG, TEXT, asking, on_chat, record, tool
from tests.servers import Raw, chat_reply, jev_reply

REQUEST = asking(tool("look", record()), said="My secret plan.")
PRICES = {"jev": {"usd_per_million_input": 1}, "llm": {"usd_per_million_input": 2, "usd_per_million_output": 10}}
DECISION_USD, CHAT_USD = 100e-6, 2200e-6


def serving(added=None, mapping=None, **settings):
    name = next(iter(added or ["jev"]))
    tables = {**PRICES, name: {**PRICES["jev"], "on_error": "chat", **settings}}
    return ServingRouter(Models.find(Registry(tables, added), name), mapping)


async def turn(router, request=REQUEST):
    return (await router.reply(await router.plan(on_chat(request)), on_chat(request))).record


def take(router, count=1, request=REQUEST):
    async def in_order():
        return [await turn(router, request) for _ in range(count)]

    return asyncio.run(in_order())


def hang_up(handler):
    handler.connection.close()


@pytest.mark.parametrize(
    ("reply", "cause", "error"),
    [
        (Raw(503, {"error": "down"}), "server_error", "503"),
        (Raw(401, {"error": "invalid api key"}), "refused", "401"),
        (Raw(429, {"error": "slow down"}, {"retry-after": "30"}), "refused", "429"),
        (Raw(422, {"detail": "My secret plan."}), "refused", "422"),
        (Raw(200, "<html>"), "invalid", "200"),
        (jev_reply({"next": {"type": "choice", "choice": "My secret plan."}}), "invalid", "invalid"),
        (Raw(body=hang_up), "unreachable", None),
    ],
)
def test_a_failed_decision_is_tried_once_and_goes_to_the_chat_model_as_it_came(routing, caplog, reply, cause, error):
    routing.jev.respond = lambda request: reply

    [made] = take(serving())

    assert (made.answered_by, made.reason, made.cause, made.probability) == ("chat", "fallback", cause, None)
    assert error in (None, made.decision.error) and made.chat.cost_usd == pytest.approx(CHAT_USD)
    assert len(routing.jev.requests) == 1
    assert routing.chat.requests == [{**REQUEST, "model": "loopback-chat"}]
    assert f"fell back to the chat model: 1 {cause}" in caplog.text
    assert "secret" not in caplog.text + str(made)


def test_a_server_that_never_was_there_is_a_fallback_too(routing):
    routing.jev.close()
    [made] = take(serving())
    assert (made.cause, made.decision.error, made.cost_usd) == ("unreachable", "ConnectError", pytest.approx(CHAT_USD))


def test_the_deadline_is_the_turns_and_not_each_requests(routing):
    routing.jev.delay = 0.3
    [made] = take(serving(fallback_after=0.5), request=asking(tool("look", record(close=FLAG))))

    assert (made.cause, len(routing.jev.requests)) == ("late", 2)
    assert made.seconds >= made.decision.seconds >= 0.49
    assert made.cost_usd is None  # the request that was given up may be billed


def test_it_raises_by_default_and_the_settings_outrank_the_callers_default(routing):
    routing.jev.respond = lambda request: Raw(503)
    for router in (
        ServingRouter(Models.find(Registry({"jev": {"retries": 0}}), "jev")),
        ServingRouter(proxy_models(Registry({"jev": {"retries": 0, "on_error": "raise"}}), "jev")),
    ):
        with pytest.raises(ModelError, match="HTTP 503"):
            take(router)
    assert not routing.chat.requests
    assert take(ServingRouter(proxy_models(Registry({}), "jev")))[0].reason == "fallback"


def test_falling_back_needs_a_chat_model_from_the_start(routing, project):
    project.delenv("S1A_CHAT_MODEL")
    with pytest.raises(SetupError, match="S1A_CHAT_MODEL"):
        serving()


def test_the_breaker_opens_probes_with_one_turn_and_closes(routing, caplog):
    router, now, healthy = serving(), [0.0], routing.jev.respond
    router.client.fallback.breaker = Breaker(lambda: now[0])
    routing.jev.respond = lambda request: Raw(503)

    made = take(router, 12)
    assert [one.reason for one in made] == ["fallback"] * 5 + ["breaker_open"] * 7
    assert len(routing.jev.requests) == 5 and made[-1].cost_usd == pytest.approx(CHAT_USD)

    async def at_once():
        return await asyncio.gather(*(turn(router) for _ in range(4)))

    now[0], routing.jev.respond, routing.jev.delay = 2.0, healthy, 0.05
    assert [one.reason for one in asyncio.run(at_once())] == ["decided"] + ["breaker_open"] * 3
    assert {one.reason for one in asyncio.run(at_once())} == {"decided"}
    lines = [one.getMessage() for one in caplog.records if one.name == "pytest_s1a" and one.levelno == logging.WARNING]
    assert len(lines) == 3 and "5 turns in a row" in lines[1] and "decides again" in lines[2]


def test_a_second_request_that_always_fails_opens_the_breaker(routing):
    healthy = routing.jev.respond
    routing.jev.respond = lambda request: healthy(request) if "next" in request["questions"] else Raw(500)
    made = take(serving(), FAILURES_TO_OPEN + 1, asking(tool("look", record(close=FLAG))))
    assert made[-1].reason == "breaker_open"


def test_a_probe_whose_client_goes_away_leaves_room_for_the_next(routing):
    router, now, healthy = serving(), [0.0], routing.jev.respond
    router.client.fallback.breaker = Breaker(lambda: now[0])
    routing.jev.respond = lambda request: Raw(503)
    take(router, FAILURES_TO_OPEN)
    now[0], routing.jev.respond, routing.jev.delay = 2.0, healthy, 0.2

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(turn(router), 0.05))

    assert router.client.fallback.breaker.is_open
    assert take(router)[0].reason == "decided"


def test_a_hung_model_in_this_process_holds_neither_the_loop_nor_a_growing_queue(routing):
    release, passes = threading.Event(), []

    class Hanging(First):
        def decide(self, state, questions):
            passes.append(release.wait(30))
            return super().decide(state, questions)

    router, now = serving({"hanging": lambda settings: Hanging()}, fallback_after=0.1), [0.0]
    router.client.fallback.breaker = Breaker(lambda: now[0])
    before = set(threading.enumerate())
    try:
        causes = []
        for _ in range(20):
            now[0] += 60
            causes += [one.cause for one in take(router)]
            time.sleep(0.01)
        assert set(causes) == {"late"} and forward._threads(1)._jobs.qsize() <= 1
        assert sum(thread.name == "s1a-model" for thread in set(threading.enumerate()) - before) <= 1
    finally:
        release.set()
    assert asyncio.run(forward.becomes_free(5)) and len(passes) == 1
    now[0] += 60
    assert take(router)[0].reason == "decided"


def test_a_busy_model_decides_what_it_can_and_the_rest_is_passed_at_once(routing, caplog):
    class Slow(First):
        def decide(self, state, questions):
            time.sleep(0.02)
            return super().decide(state, questions)

    router = serving({"slow": lambda settings: Slow()}, fallback_after=0.4)

    async def bursts():
        """It meets the first one cold, with no idea of how long a pass takes."""
        return [await asyncio.gather(*(router.plan(on_chat(REQUEST)) for _ in range(64))) for _ in range(3)]

    found = [list(map(router.record, burst)) for burst in asyncio.run(bursts())]
    assert [{one.reason for one in burst} for burst in found] == [{"decided", "busy"}] * 3
    passed = [one for one in found[-1] if one.reason == "busy"]
    assert statistics.median(one.decision.seconds for one in passed) == 0 and passed[-1].cost_usd == 0
    assert "in a row" not in caplog.text and "busy. To decide them too" in caplog.text


def test_a_model_that_is_too_slow_for_one_turn_is_failing_and_not_busy(routing):
    class Slow(First):
        def decide(self, state, questions):
            time.sleep(0.1)
            return super().decide(state, questions)

    router, causes = serving({"slower": lambda settings: Slow()}, fallback_after=0.02), []
    for _ in range(FAILURES_TO_OPEN + 1):
        assert asyncio.run(forward.becomes_free(5))
        causes += [one.cause for one in take(router)]
    assert causes == ["late"] * FAILURES_TO_OPEN + ["breaker_open"]


@pytest.mark.parametrize("error", [RuntimeError("My secret plan."), TimeoutError(), SetupError("no weights")])
def test_an_exception_in_this_process_is_a_fallback(routing, caplog, error):
    class Broken:
        def decide(self, state, questions):
            raise error

    [made] = take(serving({"broken": lambda settings: Broken()}))
    assert (made.cause, made.decision.error) == ("exception", type(error).__name__)
    assert "secret" not in caplog.text


def test_a_fault_in_the_mapping_fails_a_benchmark_and_no_users_request(routing):
    def mapping(state, options):
        return state["missing"]

    assert take(serving(mapping=mapping))[0].cause == "exception"
    with pytest.raises(KeyError):
        take(routing.router({"on_error": "chat"}, mapping=mapping))


def test_the_cost_limit_and_a_stopped_run_are_no_failure_of_the_model(routing):
    registry = Registry({"jev": {"on_error": "chat", "usd_per_million_input": 10_000}})
    limit, stopped = CostLimit(0.5, flag="--limit", advice="", tell=print), RunState()
    stopped.stop("it was stopped")
    for options, message in (({"cost_limit": limit}, "--limit is"), ({"run": stopped}, "it was stopped")):
        client = RecordedClient(Models.find(registry, "jev"), **options)
        with pytest.raises(SetupError, match=message):
            take(Router(client), 2)
        assert client.log.faults and not any(call.error for call in client.log.calls)


def test_failures_in_a_row_dont_stop_a_run_that_falls_back(routing):
    routing.jev.respond, run = lambda request: Raw(401), RunState(stops=True)
    for _ in range(FAILURES_TO_STOP + 1):
        client = RecordedClient(Models.find(Registry({"jev": {"on_error": "chat"}}), "jev"), run=run)
        assert take(Router(client))[0].cause == "refused" and not client.log.faults


@pytest.mark.parametrize(
    ("pick", "request_", "expected"),
    [
        ("look", REQUEST, ("decision", "decided", 0.9, DECISION_USD)),
        (("look", 0.6), REQUEST, ("chat", "escalated", 0.6, DECISION_USD + CHAT_USD)),
        (ANSWER, REQUEST, ("chat", "not_decidable", 0.9, DECISION_USD + CHAT_USD)),
        ("look", asking(tool("look", record(at=TEXT))), ("chat", "not_decidable", None, CHAT_USD)),
        ("look", asking(), ("chat", "not_decidable", None, CHAT_USD)),
    ],
)
def test_a_turn_says_who_answered_why_how_surely_and_at_what_cost(routing, pick, request_, expected):
    routing.picks["next"] = pick
    routing.chat.respond = lambda request: chat_reply(("look", {"at": "x"}), text="Well.")
    [made] = take(serving(escalate_below=0.8), request=request_)
    assert (made.answered_by, made.reason, made.probability, made.cost_usd) == pytest.approx(expected)
    assert made.seconds >= sum(use.seconds for use in (made.decision, made.chat) if use) > 0


def test_turns_that_overlap_keep_their_own_records(routing):
    healthy = routing.jev.respond
    routing.jev.respond = lambda request: Raw(500) if "odd" in str(request["state"]) else healthy(request)
    router, said = serving(), ["odd", "even"] * 4

    async def at_once():
        return await asyncio.gather(*(turn(router, asking(tool("look", record()), said=one)) for one in said))

    made = asyncio.run(at_once())
    assert [(one.reason, one.decision.input_tokens) for one in made] == [("fallback", None), ("decided", 100)] * 4


def test_settings_that_do_nothing_are_reported():
    registry = Registry(
        {
            "llm": {"on_error": "chat"},
            "random": {"on_error": "chat"},
            "jev": {"on_error": "raise", "fallback_after": 1},
            "laya": {"on_error": "retry"},
        }
    )
    assert all("on_error has no effect" in registry.settings(name).notes[0] for name in ("llm", "random"))
    assert "fallback_after has no effect" in registry.settings("jev").notes[0]
    with pytest.raises(SetupError, match='on_error must be "raise" or "chat"'):
        registry.settings("laya")


def test_memory_is_flat_whatever_the_requests_say(routing, monkeypatch):
    class Moody(First):
        async def decide(self, state, questions):
            if "7" in str(state):
                raise RuntimeError(state)
            return super().decide(state, questions)

    monkeypatch.setattr("pytest_s1a.models.client.RECENT_CALLS", 10)
    router = serving({"moody": lambda settings: Moody()})

    async def held_after(numbers):
        for number in numbers:
            request = on_chat(asking(tool(f"tool{number}", record()), said=f"Text {number}"))
            if (plan := await router.plan(request)).certainty is None:
                router.observe(router.record(plan, seconds=1))
            else:
                await router.reply(plan, request)
            await asyncio.sleep(0)  # the loop drops its cancelled timers
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async def growth():
        before = await held_after(range(300))
        return await held_after(range(300, 800)) - before

    tracemalloc.start()
    try:
        assert asyncio.run(growth()) < 10_000  # a kept string a turn would be more than twice that
    finally:
        tracemalloc.stop()
