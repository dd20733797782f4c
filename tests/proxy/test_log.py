"""Shadow, checks and the log, and what the audit makes of them."""

import json
import random
import sys
import threading

import pytest

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.serve.proxy import review, watch
from tests.audit.traffic import tickets, write_log
from tests.decide.test_fallback import CHAT_USD, PRICES
from tests.decide.test_telemetry import sdk  # noqa: F401
from tests.proxy.running import PLAIN, RESPONSES, read_log, ticket
from tests.proxy.test_turns import FLAT_TOOLS, after_the_tool, follow_up, who
from tests.servers import Raw, chat_reply, picking

always_billing = picking(lambda state, question: "billing")


@pytest.fixture
def log(project):
    return project.path / "turns.jsonl"


def answers(log):
    calls = [(call.message.get("tool_calls") or [None])[0] for call in read_logs(log)]
    return [call and json.loads(call["function"]["arguments"])["queue"] for call in calls]


def test_in_shadow_the_chat_model_answers_and_is_the_logs_truth(start, log, jev_server):
    jev_server.respond, proxy = always_billing, start(shadow=True, log=log)
    for body in (ticket("parcel"), ticket("money", stream=True), PLAIN):
        assert who(proxy.post(body, headers={"x-s1a-conversation": "c1"})) == ("chat", "shadow")
        health = proxy.settle()
    assert health["reviews"] == {"waiting": 0, "differed": 1, "agreed": 1, "not_compared": 1}
    assert answers(log) == ["shipping", "billing", None] and {call.conversation for call in read_logs(log)} == {"c1"}
    about = read_log(log)[0]["s1a"]
    assert "billing" in str(about["answer"]) and about["shadow_decision"]["probability"] == 0.9
    assert sys.platform == "win32" or log.stat().st_mode & 0o777 == 0o600


def test_a_hung_shadow_holds_up_no_request_and_its_drops_show(project, start, log, jev_server, monkeypatch, caplog):
    monkeypatch.setattr(review, "MAX_WAITING", 3)
    project.add_model("patient", extends="hybrid", fallback_after=20)
    released = threading.Event()
    jev_server.respond = lambda request: released.wait(20) and always_billing(request)
    proxy = start("patient", shadow=True, log=log)
    assert [proxy.post(ticket(text)).status_code for text, _ in tickets(8)] == [200] * 8
    assert proxy.health()["reviews"] == {"waiting": 3, "dropped": 5} and caplog.text.count("is full") == 1
    released.set()
    proxy.settle()
    assert [line["s1a"]["review"] for line in read_log(log)].count("dropped") == 5 and read_logs(log).calls == 8


def test_a_decided_answer_is_never_read_as_the_chat_models(start, log, jev_server, chat_server):
    proxy = start(log=log, check=1)
    proxy.post(after_the_tool())
    proxy.settle()
    jev_server.respond = always_billing
    assert "billing" in proxy.post(ticket("parcel")).text
    assert proxy.settle()["reviews"] == {"waiting": 0, "differed": 1}
    # Left to itself, this chat model calls the tool again where the decision model had it answer.
    assert answers(log) == ["shipping", "shipping"]
    chat_server.respond = lambda request: Raw(400)
    proxy.post(ticket("password"))
    assert proxy.settle()["reviews"]["failed"] == 1
    read = read_logs(log)
    assert (read.calls, read.left_out) == (2, {"unchecked": 1}) and "more answers may have changed" in read.notes[0]


@pytest.mark.parametrize(("finish", "refusal"), [("stop", "No."), ("content_filter", None), ("length", None)])
def test_a_check_that_the_chat_model_declines_is_a_changed_answer(start, log, chat_server, s1a, finish, refusal):
    declined = chat_reply()
    declined["choices"][0] = {"message": {"content": None, "refusal": refusal}, "finish_reason": finish}
    proxy = start(log=log, check=1)
    proxy.post(ticket("money")), proxy.settle()
    chat_server.respond = lambda request: declined
    assert who(proxy.post(ticket()))[0] == "decision"
    assert proxy.settle()["reviews"] == {"waiting": 0, "agreed": 1, "differed": 1}
    assert s1a("audit", log, "--model", "hybrid", "--format", "json").json["sites"][0]["agreement"] == 0.5


@pytest.mark.parametrize(
    ("reply", "outcome", "counted"),
    [
        (chat_reply(text="No."), "differed", {"s1a.check.cost": CHAT_USD}),
        (chat_reply() | {"choices": []}, "failed", {"s1a.check.cost": CHAT_USD}),
        (Raw(400), "failed", {"s1a.check.cost": 0}),
        (Raw(500), "failed", {"s1a.check.cost.unknown": 1}),
        (chat_reply(text="No.", usage={}), "differed", {"s1a.check.cost.unknown": 1}),
    ],
)
def test_every_check_is_counted_in_dollars_or_as_unknown(project, start, chat_server, sdk, reply, outcome, counted):  # noqa: F811
    project.add_model("llm", retries=0, **PRICES["llm"])
    chat_server.respond, proxy = lambda request: reply, start(check=1)
    proxy.post(ticket())
    assert proxy.settle()["reviews"] == {"waiting": 0, outcome: 1}
    found = {name: points[0].value for name, points in sdk.points().items() if name.startswith("s1a.check.")}
    assert found == pytest.approx(counted)


def test_escalations_do_not_drown_the_checks(project, start, log, jev_server, s1a, monkeypatch):
    """Half of the turns escalate, and every decided one is wrong: the audit has to find that half have changed."""
    monkeypatch.setattr(watch, "random", random.Random(0))
    jev_server.respond = picking(lambda state, question: ("billing", 0.9 if "parcel" in str(state) else 0.5))
    proxy = start(log=log, check=0.25)
    for number in range(200):
        proxy.post(ticket(f"{('parcel', 'money')[number % 2]} {number}"))
    proxy.settle()
    found = s1a("audit", log, "--model", "hybrid", "--format", "json").json
    assert found["calls"] + found["left_out"]["unsampled"] == 200 and 35 < found["sampled_calls"] < 65
    assert found["calls"] == 100 + [line["s1a"].get("review") for line in read_log(log)].count("differed")
    assert found["sites"][0]["agreement"] == pytest.approx(0.5, abs=0.12)  # all of the lines would give 0.8


def test_a_full_queue_takes_escalations_out_of_the_sample_too(start, log, jev_server, monkeypatch):
    monkeypatch.setattr(review, "MAX_WAITING", 0)
    proxy = start(log=log, check=1)
    proxy.post(ticket()), proxy.post(PLAIN)
    assert proxy.settle()["reviews"]["dropped"] == 2
    assert [line["s1a"]["sampled"] for line in read_log(log)] == [False, False]


def test_an_apps_own_log_does_not_pass_decided_replies_for_the_chat_models(project, start):
    proxy = start()
    bodies = [ticket(), ticket(stream=True), after_the_tool(), PLAIN]
    pairs = [{"request": body, "response": proxy.post(body).text} for body in bodies]
    body = {"model": "m", "input": "parcel", "tools": FLAT_TOOLS}
    read = read_logs(write_log(project, [*pairs, {"request": body, "response": proxy.post(body, RESPONSES).json()}]))
    assert (read.calls, read.left_out) == (2, {"decided": 3}) and "can't show that it has drifted" in read.notes[0]


def test_a_line_holds_the_turns_that_its_request_refers_to(start, log):
    proxy = start(log=log, check=1)
    decided = proxy.post({"model": "m", "input": "parcel", "tools": FLAT_TOOLS}, RESPONSES).json()
    proxy.settle()
    log.rename(log.with_suffix(".old"))
    proxy.post(follow_up(decided, stream=True), RESPONSES)
    proxy.settle()
    (call,) = read_logs(log)
    assert [message["role"] for message in call.request["messages"]] == ["user", "assistant", "tool"] and not call.lost


def test_a_torn_or_unwritable_log_costs_no_request(start, log, caplog):
    log.write_text('{"s1a": {"sampled": tr')
    proxy = start("llm", log=log)
    proxy.post(PLAIN), proxy.settle()
    assert (read_logs(log).calls, read_logs(log).left_out) == (1, {"broken": 1})
    log.unlink(), log.mkdir()
    assert proxy.post(PLAIN).status_code == 200
    assert proxy.settle()["reviews"]["unlogged"] == 1 and "the log can't be written" in caplog.text
