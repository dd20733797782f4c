"""Turns that go wrong on the way: what the client gets, and what is counted."""

import json
import threading

import httpx
import openai
import pytest

from tests.proxy.conftest import routing
from tests.proxy.running import RESPONSES, in_chunks, read_log, ticket
from tests.proxy.test_turns import EVENTS, FLAT_TOOLS, after_the_tool, follow_up, sdk, who
from tests.servers import Raw, chat_reply
from tests.wires import openai as wires

CALL = chat_reply(("assign", {"queue": "billing"}))
HELLO = {"model": "m", "input": "Hello"}


def chunk(finish=None, **delta):
    return wires.sse.event({"id": "a", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def stream(*events):
    return Raw(200, "".join(events), {"content-type": "text/event-stream"})


def without_responses(reply):
    return lambda request: reply if "messages" in request else Raw(404, "404 page not found")


@pytest.fixture
def records(monkeypatch):
    """What OpenTelemetry is told."""
    seen = []
    monkeypatch.setattr("pytest_s1a.decide.telemetry.Telemetry.__call__", lambda self, record: seen.append(record))
    return seen


@pytest.mark.parametrize(
    "end",
    [
        'data: {"error": {"message": "overloaded", "type": "server_error", "code": "busy"}}\n\n',
        'data: {"error": {"message": "no credit", "code": 402}}\n\n',
        chunk("content_filter") + "data: [DONE]\n\n",
        "",
    ],
    ids=["error", "fatal error", "filter", "no end"],
)
@pytest.mark.parametrize("text", ["", "Once"])
def test_the_stream_of_an_answer_ends_as_the_provider_ended_it(start, chat_server, end, text):
    sent = chunk(role="assistant", content="") + chunk(content=text) + end
    chat_server.respond = lambda request: stream(sent)
    assert start().post(after_the_tool(stream=True)).text == sent
    assert len(chat_server.requests) == 1


def test_a_failed_response_arrives_as_its_own_event(start, chat_server):
    proxy = start()
    decided = proxy.post({"model": "m", "input": "parcel", "tools": FLAT_TOOLS}, RESPONSES).json()
    response = wires.to_response(chat_reply(text="Once"))
    failed = response | {"status": "failed", "error": {"code": "server_error", "message": "overloaded"}}
    sent = [*wires.response_events(response)[:-1], wires.sse.event({"type": "response.failed", "response": failed})]
    chat_server.respond = lambda request: stream(*sent)
    reply = proxy.post(follow_up(decided, stream=True), RESPONSES)
    assert reply.text == "".join(sent) and who(reply) == ("chat", "not_decidable")


def test_the_stream_of_an_answer_that_breaks_off_does_so_for_the_client_too(start, chat_server):
    chat_server.respond, proxy = lambda request: in_chunks(lambda send, _: send(EVENTS[0]) or False), start()
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.post(after_the_tool(stream=True))
    assert proxy.settle()["turns"] == {"failed": 1}


def test_the_deadline_of_a_benchmark_does_not_cut_off_an_answer(project, start, chat_server):
    project.add_model("llm", deadline=0.01)
    chat_server.delay = 0.05
    assert who(start().post(after_the_tool())) == ("chat", "not_decidable") and len(chat_server.requests) == 1


def test_a_reply_that_cannot_be_rewritten_is_no_500(start, chat_server):
    proxy = start()
    decided = proxy.post({"model": "m", "input": "parcel", "tools": FLAT_TOOLS}, RESPONSES).json()
    odd = wires.to_response(chat_reply(("assign", {}), text="Done."))
    odd["usage"]["input_tokens_details"] = 0
    chat_server.respond = lambda request: odd
    assert proxy.post(follow_up(decided), RESPONSES).json() == odd


@pytest.mark.parametrize(("status", "code"), [(401, "invalid_api_key"), (429, "insufficient_quota"), (500, "busy")])
def test_a_provider_without_the_responses_route_has_its_errors_passed_on(start, chat_server, status, code):
    body = json.dumps({"error": {"message": "No.", "code": code}})
    chat_server.respond = without_responses(Raw(status, body, {"x-request-id": "req_1"}))
    reply = start().post(HELLO, RESPONSES)
    assert (reply.status_code, reply.text, reply.headers["x-request-id"]) == (status, body, "req_1")
    assert who(reply) == ("chat", "not_decidable")


def test_a_translated_reply_that_is_filtered_failed_or_malformed_says_so(start, chat_server):
    proxy, filtered = start(), chat_reply(text="")
    filtered["choices"][0]["finish_reason"] = "content_filter"
    chat_server.respond, client = without_responses(filtered), sdk(proxy)
    assert client.responses.create(**HELLO).incomplete_details.reason == "content_filter"
    chat_server.respond = without_responses(stream(chunk(content="Once"), 'data: {"error": {"code": "busy"}}\n\n'))
    with pytest.raises(openai.InternalServerError) as raised:
        client.responses.create(**HELLO, stream=True)
    assert raised.value.code == "busy"
    for malformed in ({"choices": []}, Raw(200, "<html>"), [1]):
        chat_server.respond = without_responses(malformed)
        assert proxy.post(HELLO, RESPONSES).status_code == 502
    assert proxy.settle()["turns"] == {"not_decidable": 1, "failed": 4}


def test_a_turn_that_ends_at_the_decision_model_is_counted_and_logged(project, start, jev_server, records):
    project.add_model("strict", extends="hybrid", on_error="raise", retries=0)
    released, log = threading.Event(), project.path / "log.jsonl"
    jev_server.respond = lambda request: released.wait(20) and Raw(503)
    proxy = start("strict", log=log)
    with pytest.raises(httpx.ReadTimeout):
        proxy.post(ticket(), timeout=0.4)
    proxy.settle(), released.set()
    assert proxy.post(ticket()).status_code == 502 and proxy.settle()["turns"] == {"failed": 2}
    assert [line["error"] for line in read_log(log)] == [record.error for record in records] == ["cancelled", "503"]
    assert records[0].decision.cost_usd is None  # the server had the request, so it may be charged for


def test_a_failed_shadow_decision_is_not_counted_as_a_failed_turn(project, start, jev_server, chat_server, records):
    project.add_model("strict", extends="hybrid", on_error="raise", retries=0)
    jev_server.respond, chat_server.respond = lambda request: Raw(503), routing
    proxy = start("strict", shadow=True)
    proxy.post(ticket()), proxy.settle()
    assert [(record.shadow, record.error) for record in records] == [(False, None), (True, "503")]
