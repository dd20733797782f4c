"""`evaluate` with several calls in flight."""

import io
import threading
import time

import pytest

from pytest_s1a.core.episode import Call
from pytest_s1a.runners import concurrency, progress
from tests.servers import Raw, first_option, picking

CASES = """
import pytest
from pytest_s1a import Case, Question, Scenario

PARITY = Question("choice", "Odd or even?", {"odd": None, "even": None})


@pytest.mark.s1a(Scenario("parity", episodes=1))
def test_parity(evaluate, slot_model):
    evaluate(slot_model, [Case(str(n), {"number": n}, PARITY, "odd" if n % 2 else "even") for n in range(48)])
"""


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
        return picking(lambda state, question: "odd" if state["number"] % 2 else "even")(request)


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


@pytest.mark.parametrize("seconds_to_refuse", [0, 0.09])
def test_it_backs_off_on_429_and_loses_no_case(project, server, seconds_to_refuse):
    busy = Busy(3)

    def respond(request):
        time.sleep(seconds_to_refuse * isinstance(reply := busy(request), Raw))
        return reply

    server.respond = respond
    assert project.run("--model=jev", "--s1a-concurrency=32").row("jev")["score"] == 1
    assert 0 < busy.refused < 48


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
    ("seconds", "is_told"), [([0.1, 0.1, 0.8, 0.8, 0.8], True), ([9, 0.1, 0.8, 0.8], True), ([0.3, 0.4, 0.5], False)]
)
def test_calls_that_slow_down_in_flight_are_a_sign_of_a_queue(seconds, is_told):
    notes = concurrency._signs_of_a_queue([Call("chat", "decision", "live", one, one) for one in seconds])
    assert bool(notes) == is_told
