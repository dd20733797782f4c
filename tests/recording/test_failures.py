"""What a failure means for the episode and for the run."""

import json
import time

import pytest

from tests.servers import Raw, picking

CASE = """
import pytest
from pytest_s1a import Scenario, View

class Say:
    def __init__(self, seed):
        self.seed, self.said = seed, None
    def observe(self):
        return View(self.seed, {} if self.said else {"yes": None, "no": None}, float(self.said == "yes"))
    def act(self, key):
        self.said = key

@pytest.mark.s1a(Scenario("say", rules="Say yes.", episodes=30))
def test_say(play, slot_model, seed):
    play(slot_model, Say(seed))
"""
yes = picking(lambda state, question: "yes")


@pytest.fixture
def project(project, jev_server):
    project.write("test_say.py", CASE)
    project.use_jev(jev_server)
    jev_server.respond = yes
    return project


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Raw(429, {"error": {"message": "You are out.", "code": "insufficient_quota"}}), "Add credit"),
        (Raw(400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}]), "Check the key"),
        (Raw(403, {"error": {"message": "This project has no access to the model."}}), "Check the key"),
        (Raw(200, {"error": {"code": 402, "message": "No funds."}}), "Add credit"),
    ],
)
def test_when_nothing_will_work_the_run_stops_and_saves_no_baseline(project, jev_server, reply, advice):
    jev_server.respond = lambda request: yes(request) if len(jev_server.requests) <= 3 else reply
    run = project.run("--model=jev", "--benchmark-save=main")
    assert (run.ret, len(jev_server.requests)) == (1, 4) and advice in run.text
    assert not list(project.path.glob(".benchmarks/*/*.json"))


def test_a_firewall_refuses_one_text_and_the_run_goes_on(project, jev_server):
    jev_server.respond = lambda request: Raw(403, "<html>No</html>") if request["state"] == "1" else yes(request)
    run = project.run("--model=jev", "--s1a-episodes=3")
    assert run.outcomes == {"passed": 2, "failed": 1} and "Check the key" not in run.text


def test_many_failures_of_one_kind_stop_the_run_and_print_once(project, jev_server):
    jev_server.respond = lambda request: Raw(400, {"error": f"request r{len(jev_server.requests)} is no good"})
    run = project.run("--model=jev")
    assert len(jev_server.requests) == 10 and run.outcomes == {"failed": 10}
    assert "9 episodes failed like this one" in run.text and "10 requests in a row failed alike" in run.text
    assert "r5 is no good" not in run.text


def test_a_wait_that_outlasts_the_episode_is_an_error_at_once(project, jev_server):
    jev_server.respond = lambda request: Raw(429, "", {"retry-after": "50"})
    (episode,) = project.run("--model=jev", "--s1a-episodes=1", "--s1a-timeout=40").episodes
    assert (episode.error_kind, episode.unanswered, len(episode.calls)) == ("model", ("0",), 1)


def test_a_retried_refusal_leaves_the_dollars_known(project, jev_server):
    project.add_model("jev", usd_per_million_input=1)
    busy = Raw(429, "", {"retry-after": "0"})
    jev_server.respond = lambda request: yes(request) if jev_server.requests[1:] else busy
    assert project.run("--model=jev", "--s1a-episodes=1").row("jev")["cost_usd"] == pytest.approx(100e-6)


def test_a_request_that_hangs_is_tried_again_and_its_time_counts(project, jev_server):
    jev_server.respond = lambda request: (jev_server.requests[1:] or time.sleep(5), yes(request))[1]
    for _ in ("live", "replay"):
        (episode,) = project.run("--model=jev", "--s1a-episodes=1", "--s1a-timeout=1").episodes
        assert (episode.status, episode.score, len(episode.calls)) == ("done", 1, 2) and episode.seconds > 1.4


def test_a_hang_that_is_not_retried_is_an_error_and_leaves_the_cassette_when_it_can(project, jev_server):
    project.add_model("jev", retries=0)
    jev_server.delay, arguments = 5, ("--model=jev", "--s1a-episodes=1", "--s1a-timeout=0.5")
    for mode in ("auto", "replay"):
        (episode,) = project.run(*arguments, f"--s1a-http={mode}").episodes
        assert "a request got no reply" in episode.error and episode.unanswered == ("0",)
    jev_server.delay = 0
    assert project.run(*arguments).episodes[0].score == 1


def test_a_hybrids_cassette_does_not_keep_a_hang(project, jev_server, chat_server):
    project.use_chat(chat_server)
    project.add_model("llm", retries=0)
    project.add_model("hybrid", kind="jev", escalate_below=1)
    chat_server.delay, arguments = 5, ("--model=hybrid", "--s1a-episodes=1", "--s1a-timeout=1")
    assert project.run(*arguments).episodes[0].error_kind == "model"
    chat_server.delay = 0
    assert project.run(*arguments).episodes[0].score == 1 and len(jev_server.requests) == 1


@pytest.mark.parametrize("workers", [0, 2])
def test_a_changed_prompt_fails_every_episode_and_says_so_once(project, workers):
    project.run("--model=jev", "--s1a-episodes=12")
    project.write("test_say.py", CASE.replace("Say yes.", "Say it."))
    run = project.run("--model=jev", "--s1a-episodes=12", "--s1a-http=replay", f"-n{workers}")
    assert run.outcomes == {"failed": 12} and "12 episodes failed like this one" in run.text
    assert run.text.count('+ "Say it."') <= 3 and len(run.text.splitlines()) < 60


def test_an_interrupted_recording_takes_up_where_it_stopped(project, jev_server):
    project.run("--model=jev")
    no = picking(lambda state, question: "no")
    jev_server.requests.clear()
    jev_server.respond = lambda request: no(request) if len(jev_server.requests) <= 20 else Raw(401)
    assert project.run("--model=jev", "--s1a-http=record").ret == 1
    jev_server.requests.clear()
    jev_server.respond = no
    run = project.run("--model=jev", "--s1a-http=record")
    assert [json.loads(request["state"]) for request in jev_server.requests] == list(range(20, 30))
    assert run.row("jev")["score"] == 0 and "taking up an interrupted recording" in run.text
    assert not list(project.path.rglob("*.journal"))
    project.run("--model=jev", "--s1a-http=record")
    assert len(jev_server.requests) == 40
