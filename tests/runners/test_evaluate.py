"""`evaluate` on a user's own cases."""

import io
import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import Question
from pytest_s1a.analysis.statistics import percentile
from pytest_s1a.runners import progress
from pytest_s1a.runners.case_protocol import orders, planned_calls
from tests.servers import Raw, chat_reply, picking

TEST = """
import pytest
from pytest_s1a import Scenario, read_cases

OWN = Scenario("own", episodes=1, data="cases.csv", rule=lambda state, question: state.split()[-1].upper())


@pytest.mark.s1a(OWN)
def test_own(evaluate, slot_model, s1a_data):
    assert evaluate(slot_model, read_cases(s1a_data)).finished
"""
# Each state ends in its answer, for the servers to read.
CASES = """id,state,question,options,expected,group,type
a1,easy red,Which colour?,red|green|blue|grey,red,a,
a2,also easy red,Which colour?,red|green|blue|grey,red,a,
a3,hard red,Which colour?,red|green|blue|grey,red,a,
b,hard true,Is it urgent?,,yes,,
c,easy 1,How large?,small|large,large,,score
"""


def unsure_and_wrong_when_hard(state, question):
    key = state.split()[-1]
    return ({"red": "blue", "true": "false"}[key], 0.6) if "hard" in state else (key, 0.95)


def knowing(request):
    key = json.loads(request["messages"][-1]["content"])["state"].split()[-1]
    return chat_reply(("answer", {"key": True if key == "true" else key}))


@pytest.fixture
def project(project, jev_server, chat_server):
    project.write("test_own.py", TEST)
    project.write("cases.csv", CASES)
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    jev_server.respond, chat_server.respond = picking(unsure_and_wrong_when_hard), knowing
    return project


def test_one_pass_in_which_paraphrases_are_one_sample(project, jev_server):
    jev, rule = project.run("--model=jev,rule").episodes
    assert len(jev_server.requests) == jev.steps == 5
    assert jev.samples == pytest.approx({"a": 2 / 3, "b": 0, "c": 1})
    assert jev.score == pytest.approx(5 / 9) == jev.trajectory[-1].score
    assert (jev.metrics["correct"], jev.metrics["invariant"], jev.metrics["accuracy.type.noul"]) == (3, None, 0)
    assert rule.score == 1
    assert (jev.conditions.directions["invariant"], jev.conditions.directions["brier"]) == ("higher", "lower")


def test_the_dry_run_counts_the_calls_that_the_full_protocol_makes(project, jev_server):
    jev_server.respond = picking(lambda state, question: next(iter(Question.from_wire(question).options)))
    assert project.run("--model=jev", "--s1a-set=protocol=full").ret == 0
    assert len(jev_server.requests) == planned_calls(project.path / "cases.csv", {"protocol": "full"}) == 2 + 15 + 12


def test_an_escalation_sends_the_very_request_of_the_chat_arm(project, jev_server, chat_server):
    project.add_model("hybrid", kind="jev", url=jev_server.url, escalate_below=0.8)
    chat, hybrid = project.run("--model=llm,hybrid", "--s1a-set=rules=Be careful.").episodes

    assert chat_server.bodies[5:] == chat_server.bodies[2:4]
    assert (chat.score, chat.metrics["brier"], chat.metrics["ece"], chat.metrics["score_mae"]) == (1, None, None, 0)
    assert (hybrid.score, [step.by for step in hybrid.trajectory].count("chat")) == (1, 2)
    assert [call.purpose for call in hybrid.calls if call.role == "chat"] == ["escalation"] * 2
    assert sum(hybrid.rounds) == pytest.approx(sum(call.seconds for call in hybrid.calls))
    assert hybrid.metrics["ece"] == pytest.approx((2 * 0.6 + 3 * 0.05) / 5)
    assert all(b"Be careful.\\" in body for body in jev_server.bodies + chat_server.bodies)


@pytest.mark.parametrize("reply", [chat_reply(text="Red, I think."), chat_reply(("answer", {"key": "pink"}))])
def test_a_chat_answer_that_is_no_option_is_a_model_error(project, chat_server, reply):
    chat_server.respond = lambda request: reply if b'"easy red' in chat_server.bodies[-1] else knowing(request)
    [episode] = project.run("--model=llm").episodes
    assert (episode.metrics["correct"], episode.error_kind, episode.partial) == (4, "model", False)
    assert episode.unanswered == ()
    assert episode.error.startswith("case a1: the chat model chose none of the options")


def test_one_pass_retries_and_has_no_deadline(project, jev_server):
    answer, busy = jev_server.respond, Raw(503, headers={"retry-after-ms": "1"})
    jev_server.respond = lambda request: busy if len(jev_server.requests) == 2 else answer(request)
    [episode] = project.run("--model=jev", "--s1a-timeout=0.001").episodes
    assert (episode.status, episode.metrics["calls"], episode.metrics["correct"]) == ("done", 6, 3)


@pytest.mark.parametrize("model", ["jev", "llm"])
def test_the_full_protocol_never_retries_and_outlasts_two_failures(project, jev_server, chat_server, model):
    server = jev_server if model == "jev" else chat_server
    project.write("cases.csv", "state,question,expected\neasy true,Urgent?,yes\neasy false,Urgent?,no\n")
    answer = picking(lambda state, question: "true") if model == "jev" else lambda _: chat_reply(("answer", {"key": 1}))
    server.respond = lambda request: (
        Raw(503) if len(server.requests) in (3, 4, 6) else time.sleep(0.3) or answer(request)
    )
    [episode] = project.run(f"--model={model}", "--s1a-set=protocol=full").episodes
    assert (len(server.requests), episode.metrics["failures"], episode.partial) == (8, 3, False)
    assert (episode.status, episode.score, len(episode.calls)) == ("error", 0, 8)
    assert len(episode.rounds) == 3  # of six: the failures were quicker than the answers


def test_the_full_protocol_is_partial_when_time_runs_out(project, jev_server):
    jev_server.delay = 1
    [episode] = project.run("--model=jev", "--s1a-set=protocol=full", "--s1a-timeout=0.05").episodes
    assert (episode.unanswered, episode.partial, episode.steps) == (("a", "b", "c"), True, 0)
    assert episode.samples == {"a": 0, "b": 0, "c": 0}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("protocol=twice", 'auto, full or once, not "twice"'), ("precision=90", "a share from 0 to 1, not 90")],
)
def test_a_wrong_setting_stops_the_run_before_any_call(project, jev_server, setting, message):
    run = project.run("--model=jev", f"--s1a-set={setting}")
    assert (run.ret != 0, jev_server.requests) == (True, [])
    assert message in run.text


@pytest.mark.parametrize(
    ("cases", "message"),
    [("[]", "at least one Case"), ("s1a_data", "at least one Case"), ("read_cases(s1a_data) * 2", 'the id "a1"')],
)
def test_what_is_no_list_of_distinct_cases_fails_the_test(project, cases, message):
    project.write("test_own.py", TEST.replace("read_cases(s1a_data)", cases))
    run = project.run("--model=first")
    assert run.ret == 1
    assert message in run.text


@given(st.integers(2, 12))
def test_every_option_stands_in_every_place_equally_often(size):
    keys = [str(number) for number in range(size)]
    found = list(orders(Question("choice", None, dict.fromkeys(keys))))
    assert len(set(found)) == len(found) == (6 if size == 3 else size)
    assert all(sorted(place) == sorted(keys * (len(found) // size)) for place in zip(*found, strict=True))


@given(st.lists(st.floats(0, 100), min_size=1, max_size=250), st.sampled_from([50, 95]))
def test_percentiles_agree_with_numpy(values, percent):
    assert percentile(values, percent) == np.percentile(values, percent, method="inverted_cdf")


@pytest.mark.parametrize(("quiet_seconds", "shown"), [(0, True), (3600, False)])
def test_the_progress_bar_shows_only_on_a_long_run(monkeypatch, quiet_seconds, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    terminal = io.StringIO()
    with progress.progress(terminal, "own [bold]jev", 9) as advance:
        advance()
    assert ("own [bold]jev" in terminal.getvalue() and "1/9" in terminal.getvalue()) if shown else not terminal.tell()
