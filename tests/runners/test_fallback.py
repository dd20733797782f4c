"""Fallbacks in a benchmark: counted, shown, replayed, and never taken for the model's own score."""

import json
import time

import pytest

from tests.environments import LADDER
from tests.project import PARITY, parity_of
from tests.runners import test_app, test_evaluate
from tests.runners.apps import lighting
from tests.runners.own_agents import deciding, ledger, write_notes, writing
from tests.servers import Raw, acting, picking

GATE = ("--s1a-against=llm", "--s1a-compare-fail=score:0.3")


@pytest.fixture
def project(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.add_model("safe", kind="jev", on_error="chat", fallback_after=0.5, usd_per_million_input=1)
    return project


def story(episode):
    """All that a replay has to repeat."""
    calls = [(call.role, call.purpose, call.error, call.cost_usd, call.seconds) for call in episode.calls]
    return episode.status, episode.samples, episode.trajectory, sorted(calls, key=str)


def test_an_outage_has_the_chat_models_score_and_passes_for_nothing(project, jev_server, chat_server):
    project.write("test_parity.py", PARITY)
    jev_server.respond, chat_server.respond = lambda request: Raw(503), acting(lambda view: parity_of(view["state"]))

    run = project.run("--model=llm,safe", *GATE, "--s1a-html=report.html", "--benchmark-save=base")

    row = run.row("safe")
    assert (row["score"], row["errors"], row["unanswered"], len(jev_server.requests)) == (1, 0, 20, 20)
    assert (row["fallbacks"], row["fallback_causes"], run.row("llm")["fallbacks"]) == (20, {"server_error": 20}, 0)
    [check] = run.json["gate"]
    assert (run.ret, check["verdict"]) == (1, "invalid") and "20 by falling back" in check["reason"]
    assert "not saved as a baseline" in run.text
    for text in (" ".join(run.text.split()), (project.path / "report.html").read_text(encoding="utf-8")):
        assert "no verdict on safe" in text and "fell back to the chat model on 20 of 20 samples" in text
        assert "20 turns fell back to the chat model (20 server error)" in text


def test_a_late_decision_takes_its_time_and_replays_on_any_worker(project, jev_server, chat_server):
    project.write("test_parity.py", PARITY)
    healthy = picking(parity_of)

    def slow_at_first(request):
        time.sleep(1 if len(jev_server.requests) == 1 else 0)
        return healthy(request)

    jev_server.respond, chat_server.respond = slow_at_first, acting(lambda view: parity_of(view["state"]))
    arguments = "--model=safe", "--s1a-episodes=3"
    recorded = project.run(*arguments)
    project.go_offline()
    replayed = project.run(*arguments, "--s1a-http=replay", "-n2")

    assert list(map(story, replayed.episodes)) == list(map(story, recorded.episodes))
    assert replayed.row("safe")["fallback_causes"] == {"late": 1} and replayed.row("safe")["cost_usd"] is None
    assert replayed.episodes[0].seconds >= 0.5 and replayed.episodes[0].trajectory[0].by == "chat"
    assert (len(jev_server.requests), len(chat_server.requests)) == (3, 1)


def test_an_open_breaker_replays_at_any_concurrency_and_hides_no_stale_cassette(project, jev_server, chat_server):
    project.write("test_own.py", test_evaluate.TEST)
    rows = [f"{n},case {n} red,Which colour?,red|blue,red" for n in range(12)]
    cases = project.write("cases.csv", "\n".join(["id,state,question,options,expected", *rows]))
    healthy, chat_server.respond = jev_server.respond, test_evaluate.knowing
    jev_server.respond = lambda request: healthy(request) if len(jev_server.requests) <= 2 else Raw(401)

    recorded = project.run("--model=safe")
    assert recorded.row("safe")["fallback_causes"] == {"refused": 5, "breaker_open": 5}
    assert (len(jev_server.requests), recorded.row("safe")["calls"], recorded.row("safe")["unanswered"]) == (7, 17, 10)
    assert recorded.episodes[0].trajectory[-1].note == "fell back: breaker_open"
    project.go_offline()
    for concurrency in (1, 8):
        replayed = project.run("--model=safe", f"--s1a-concurrency={concurrency}")
        assert story(replayed.episodes[0]) == story(recorded.episodes[0])
        assert replayed.row("safe")["unanswered"] == 10

    cases.write_text(cases.read_text().replace("case 11", "another"))
    stale = project.run("--model=safe")
    assert stale.ret == 1 and stale.episodes[0].error_kind == "harness"


def test_a_missing_cassette_is_no_fallback(project, chat_server):
    project.write("test_parity.py", PARITY)
    run = project.run("--model=safe", "--s1a-http=replay", "--s1a-episodes=1")
    assert run.ret != 0 and "no cassette" in run.text and not chat_server.requests


def test_released_cassettes_serve_a_model_that_now_falls_back_unless_they_are_too_slow(project, jev_server):
    project.write("test_parity.py", PARITY)
    project.add_model("jev", retries=2)
    jev_server.delay, arguments = 0.05, ("--model=jev", "--s1a-episodes=1")
    [recorded] = project.run(*arguments).episodes
    project.go_offline()

    project.configure('on_error = "chat"')
    assert story(project.run(*arguments).episodes[0]) == story(recorded)
    project.configure("fallback_after = 0.01")
    assert project.run(*arguments).episodes[0].error_kind == "harness"


SLOW_AT_FIRST = """
import os, time
from pytest_s1a.models.local.baselines import First

class Slow(First):
    def decide(self, state, questions):
        time.sleep(0.4 * (state.split()[1] == os.environ["SLOW_ON"]))
        return super().decide(state, questions)

def pytest_s1a_models():
    return {"slow": lambda settings: Slow()}
"""


def test_a_model_in_this_process_is_late_in_a_replay_where_it_was_late_when_recorded(project, chat_server):
    project.write("conftest.py", SLOW_AT_FIRST)
    project.write("test_own.py", test_evaluate.TEST)
    rows = [f"{n},case {n} red,Which colour?,blue|red,red" for n in range(2)]
    project.write("cases.csv", "\n".join(["id,state,question,options,expected", *rows]))
    project.add_model("slow", on_error="chat", fallback_after=0.25)
    chat_server.respond = test_evaluate.knowing

    project.setenv("SLOW_ON", "1")
    [recorded] = project.run("--model=slow").episodes
    project.go_offline()
    project.setenv("SLOW_ON", "0")
    [replayed] = project.run("--model=slow").episodes

    assert [step.note for step in recorded.trajectory] == [None, "fell back: late"]
    assert (replayed.status, replayed.trajectory) == ("done", recorded.trajectory)
    assert replayed.calls[1].seconds == recorded.calls[1].seconds


def test_an_agents_turn_falls_back_with_the_request_that_the_chat_arm_sends(project, jev_server, chat_server):
    write_notes(project)
    healthy, chat_server.respond = deciding("look"), writing
    jev_server.respond = lambda request: Raw(500) if len(jev_server.requests) == 1 else healthy(request)

    run = project.run("--model=safe,llm")

    episode = next(one for one in run.episodes if one.model == "safe")
    assert (ledger(episode), run.row("safe")["fallbacks"]) == (["ask", "fallback", "ask", "answer"], 1)
    assert (episode.trajectory[0].by, episode.trajectory[0].note) == ("chat", "fell back: server_error")
    assert episode.metrics["decided_share"] == 0
    assert chat_server.bodies.count(chat_server.bodies[0]) == 2 and b's1a"' not in b"".join(chat_server.bodies)


def test_an_apps_turn_falls_back(project, jev_server, chat_server):
    project.write("test_app.py", test_app.APP.format(app="app = lambda endpoint: say(tools=TOOLS)"))
    jev_server.respond, chat_server.respond = lambda request: Raw(503), lighting
    row = project.run("--model=safe").row("safe")
    assert (row["score"], row["fallbacks"], row["metrics"]["decided_share"]) == (1, 1, 0)


def test_a_probe_is_of_the_decision_model_alone(project, jev_server, chat_server, capsys):
    from pytest_s1a.cli.main import main

    project.write("cases.csv", test_evaluate.CASES)
    jev_server.respond, chat_server.respond = lambda request: Raw(400), test_evaluate.knowing
    assert main(["probe", "cases.csv", "--model=safe"]) != 0
    assert json.loads(capsys.readouterr().out)["correct"] == 0 and not chat_server.requests


def test_a_fallback_late_in_a_game_shows_the_chat_model_the_whole_transcript(project, jev_server, chat_server):
    project.write("test_ladder.py", LADDER)
    healthy = jev_server.respond
    jev_server.respond = lambda request: Raw(503) if len(jev_server.requests) == 5 else healthy(request)
    project.run("--model=safe")
    assert [one["role"] for one in chat_server.requests[0]["messages"]] == [
        "system",
        "user",
        *["assistant", "tool"] * 4,
    ]
