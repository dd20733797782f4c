"""`evaluate` with several calls in flight."""

import asyncio
import io
import itertools
import math
import threading
import time
from functools import partial

import pytest

from pytest_s1a.http.post import Response
from pytest_s1a.recording import overlap, runtime
from pytest_s1a.recording.clock import Clock
from pytest_s1a.recording.congestion import Congestion
from pytest_s1a.runners import progress
from tests.servers import Raw, chat_reply, first_option, picking

CASES = """
import pytest
from pytest_s1a import Case, Question, Scenario

PARITY = Question("choice", "Odd or even?", {"odd": None, "even": None})


@pytest.mark.s1a(Scenario("parity", episodes=1))
def test_parity(evaluate, slot_model):
    evaluate(slot_model, [Case(str(n), {"number": n}, PARITY, "odd" if n % 2 else "even") for n in range(48)])
"""

right = picking(lambda state, question: "odd" if state["number"] % 2 else "even")


def odd(request):
    return chat_reply(("answer", {"key": "odd"}))


class Busy:
    """Refuses what is beyond `room` requests at once. Every fourth case is slow, so answers come out of order."""

    def __init__(self, room):
        self.room, self.now, self.most, self.refused, self.lock = room, 0, 0, 0, threading.Lock()

    def __call__(self, request):
        with self.lock:
            if self.now >= self.room:
                self.refused += 1
                return Raw(429, {"error": "slow down"}, {"retry-after-ms": "150"})
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.03 if request["state"]["number"] % 4 else 0.09)
        with self.lock:
            self.now -= 1
        return right(request)


@pytest.fixture
def server(project, jev_server):
    project.write("test_parity.py", CASES)
    project.use_jev(jev_server)
    return jev_server


def test_calls_overlap_and_the_model_looks_no_faster(project, server):
    server.respond = busy = Busy(100)
    live = project.run("--model=jev", "--s1a-concurrency=8").episodes[0]
    project.go_offline()
    replays = [project.run("--model=jev", f"--s1a-concurrency={n}").episodes[0] for n in (1, 8)]
    assert 4 <= busy.most <= 8 and len(server.requests) == 48
    assert all(call.waited == call.seconds for call in live.calls)
    for episode in (live, *replays):
        assert episode.score == 1 and episode.seconds >= 36 * 0.03 + 12 * 0.09
        assert episode.metrics["decisions_per_second"] <= 1 / 0.045
        assert [step.state["number"] for step in episode.trajectory] == list(range(48))
        assert all(call.seconds >= 0.09 for call in episode.calls if call.step % 4 == 0)
        assert sorted(call.step for call in episode.calls) == list(range(48))


@pytest.mark.parametrize(
    ("model", "seconds_to_refuse", "refusal"),
    [("jev", 0, None), ("jev", 0.09, None), ("jev", 0.09, {"error": {"code": 429}}), ("safe", 0.09, None)],
    ids=["at once", "slowly", "inside a 200", "with a fallback"],
)
def test_refusals_that_overlap_causes_cost_no_case_and_no_time(
    project, server, chat_server, model, seconds_to_refuse, refusal
):
    busy = Busy(3)

    def respond(request):
        if not isinstance(reply := busy(request), Raw):
            return reply
        time.sleep(seconds_to_refuse)
        return refusal or reply

    server.respond = respond
    project.use_chat(chat_server)
    project.add_model("safe", extends="jev", on_error="chat")
    live = project.run(f"--model={model}", "--s1a-concurrency=32").episodes[0]
    project.go_offline()
    replay = project.run(f"--model={model}").episodes[0]
    assert 0 < busy.refused < 48 and not chat_server.requests
    assert [call.waited for call in live.calls] == [call.seconds for call in replay.calls]
    for episode in (live, replay):
        assert episode.score == 1 and len(episode.calls) == 48 and episode.queued
        assert f"rate limit refused {busy.refused} calls" in " ".join(episode.notes)


def spent_after(answers, seconds=math.inf):
    """A server whose allowance runs out for so long, and which asks for no pause."""
    seen, ends = itertools.count(), []

    def respond(request):
        if next(seen) >= answers:
            ends.append(time.monotonic() + seconds)
            if time.monotonic() < ends[0]:
                return Raw(429, {"error": "slow down"}, {"retry-after": "0"})
        time.sleep(0.05)
        return right(request)

    return respond


def test_it_waits_out_a_spent_allowance_beyond_the_retries_and_sends_no_storm(project, server):
    server.respond = spent_after(12, 1.5)
    assert project.run("--model=jev", "--s1a-concurrency=8").row("jev")["score"] == 1
    assert 48 < len(server.requests) < 48 + 60


def test_an_allowance_that_never_comes_back_fails_the_run(project, server, monkeypatch):
    monkeypatch.setattr(overlap, "_PATIENCE_SECONDS", 0.2)
    server.respond = spent_after(12)
    run = project.run("--model=jev", "--s1a-concurrency=4")
    assert run.ret == 1 and "HTTP 429" in run.text


def test_a_limit_that_refuses_lone_requests_still_shows_as_fallbacks(project, server, chat_server):
    server.respond, chat_server.respond = spent_after(12), odd
    project.use_chat(chat_server)
    project.add_model("safe", extends="jev", on_error="chat")
    assert "36 turns fell back" in project.run("--model=safe", "--s1a-concurrency=8").text


def test_cases_that_are_alike_replay_each_with_its_own_retries(project, server):
    failed = itertools.count()

    def respond(request):
        time.sleep(0.05)
        fails = request["state"]["number"] == 7 and next(failed) in (0, 1, 3, 4)
        return Raw(503, {}, {"retry-after-ms": "100"}) if fails else right(request)

    server.respond = respond
    project.write("test_parity.py", CASES.replace('{"number": n}', '{"number": 7 * (n % 2)}').replace("48", "6"))
    live = project.run("--model=jev", "--s1a-concurrency=8").episodes[0]
    project.go_offline()
    for episode in (live, *(project.run("--model=jev", f"--s1a-concurrency={n}").episodes[0] for n in (1, 8))):
        assert episode.score == 1
        assert [call.step for call in episode.calls if call.error] == [1, 1, 3, 3]


def test_a_server_that_queues_gives_no_speed_up_live_or_in_replay(project, server, chat_server):
    one_at_a_time = threading.Lock()

    def respond(request):
        with one_at_a_time:
            time.sleep(0.05)
        return odd(request)

    chat_server.respond = respond
    project.use_chat(chat_server)
    live = project.run("--model=llm,jev", "--s1a-concurrency=32")
    project.go_offline()
    project.write("test_parity.py", CASES.replace("range(48)", "range(47, 9, -1)"))
    for run in (live, project.run("--model=llm,jev")):
        assert run.row("jev")["versus"]["speedup"] is None
        assert "queues calls" in " ".join(run.row("llm")["notes"])


def test_quick_failures_make_no_model_look_fast(project, server, chat_server):
    def respond(request):
        if request["state"]["number"] % 3:
            return Raw(422, {"error": "no"})
        time.sleep(0.1)
        return right(request)

    server.respond = respond
    chat_server.respond = odd
    project.use_chat(chat_server)
    project.write("test_parity.py", CASES.replace("48", "12"))
    row = project.run("--model=llm,jev").row("jev")
    assert row["decision_ms_p50"] >= 100 and row["metrics"]["p50_ms"] >= 100
    assert row["versus"]["speedup"] is None


def test_one_at_a_time_is_the_default(project, server):
    server.respond = busy = Busy(100)
    project.write("test_parity.py", CASES.replace("48", "6"))
    assert project.run("--model=jev").ret == 0 and busy.most == 1


def test_all_calls_are_in_flight_soon_after_the_first_answer(project, server):
    arrivals = []
    everyone = threading.Barrier(16, timeout=5)

    def respond(request):
        arrivals.append(request["state"]["number"])
        time.sleep(0.05)
        if request["state"]["number"]:
            everyone.wait()  # no further answer comes until then
        else:
            assert arrivals == [0]
        return first_option(request)

    server.respond = respond
    project.write("test_parity.py", CASES.replace("48", "17"))
    assert project.run("--model=jev", "--s1a-concurrency=16").ret == 0 and not everyone.broken


@pytest.mark.parametrize(
    ("long_seconds", "options", "is_told"), [(0, (), True), (30, (), False), (0, ("--s1a-concurrency=2",), False)]
)
def test_a_long_serial_run_points_to_the_flag(project, server, monkeypatch, long_seconds, options, is_told):
    monkeypatch.setattr(progress, "LONG_SECONDS", long_seconds)
    project.write("test_parity.py", CASES.replace("48", "3"))
    assert ("calls go one at a time" in project.run("--model=jev,first", *options).text) == is_told


@pytest.mark.parametrize(("total", "is_told"), [(1, False), (10**9, True)])
def test_the_advice_comes_at_the_start_of_what_will_be_long(monkeypatch, total, is_told):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    terminal = io.StringIO()
    with progress.progress(terminal, "asking", total, "go faster") as advance:
        advance()
    assert ("go faster" in terminal.getvalue()) == is_told


@pytest.mark.parametrize(
    ("seconds", "together", "is_told"),
    [
        ([0.1, 0.1, 0.8, 0.8, 0.8], True, True),
        ([9, 0.1, 0.8, 0.8], True, True),
        ([0.3, 0.4, 0.5], True, False),
        ([0.1, 0.1, 0.8, 0.8, 0.8], False, False),
    ],
)
def test_calls_that_slow_down_in_flight_are_a_sign_of_a_queue(seconds, together, is_told):
    queue, congestion = overlap.ServerQueue(Clock()), Congestion()

    async def call(taken):
        post = partial(asyncio.sleep, 0, Response(taken, 200))
        congestion.add("chat", await queue.send(post, may_retry=True))

    async def call_all():
        for batch in [seconds[:1], seconds[1:]] if together else [[one] for one in seconds]:
            await asyncio.gather(*map(call, batch))

    runtime.run(call_all())
    assert bool(congestion.notes()) == is_told
