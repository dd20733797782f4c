"""`evaluate` with several calls in flight."""

import threading
import time

import pytest

from tests.servers import Raw, picking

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
    for episode in (live, *replays):
        assert episode.score == 1 and episode.seconds >= 36 * 0.03 + 12 * 0.09
        assert episode.metrics["decisions_per_second"] <= 1 / 0.045
        assert [step.state["number"] for step in episode.trajectory] == list(range(48))
        assert all(call.seconds >= 0.09 for call in episode.calls if call.step % 4 == 0)
        assert sorted(call.step for call in episode.calls) == list(range(48))


def test_it_backs_off_on_429(project, server):
    server.respond = busy = Busy(3)
    assert project.run("--model=jev", "--s1a-concurrency=32").row("jev")["score"] == 1
    assert 0 < busy.refused <= 12


def test_one_at_a_time_is_the_default(project, server):
    server.respond = busy = Busy(100)
    project.write("test_parity.py", CASES.replace("48", "6"))
    assert project.run("--model=jev").ret == 0 and busy.most == 1
