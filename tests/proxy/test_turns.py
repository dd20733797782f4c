"""Who answers, and what the client gets."""

import gzip
import json
import select
import threading

import httpx
import openai
import pytest
import zstandard

from tests.audit.traffic import TOOLS
from tests.proxy.conftest import pick, routing
from tests.proxy.running import CHAT, PLAIN, RESPONSES, in_chunks, ticket, until
from tests.runners.apps import on_both_wires
from tests.servers import Raw, chat_reply, picking
from tests.wires import openai as wires

FLAT_TOOLS = [{"type": "function", **TOOLS[0]["function"]}]
EVENTS = [event.encode() for event in wires.completion_events(chat_reply(text="Once upon a time."))]


def sdk(proxy):
    return openai.OpenAI(base_url=proxy.url, api_key="the-apps-key", max_retries=0).__enter__()


def after_the_tool(**more):
    call = chat_reply(("assign", {"queue": "shipping"}))["choices"][0]["message"]
    messages = [*ticket()["messages"], call, {"role": "tool", "tool_call_id": "call_0", "content": "Done."}]
    return ticket(messages=messages, tool_choice="auto", **more)


def who(reply):
    return reply.headers["x-s1a-answered-by"], reply.headers["x-s1a-reason"]


def follow_up(response, **more):
    output = {"type": "function_call_output", "call_id": response["output"][0]["call_id"], "output": "Done."}
    return {"model": "m", "tools": FLAT_TOOLS, "previous_response_id": response["id"], "input": [output], **more}


def test_a_decided_turn_reaches_the_sdk_on_both_wires_whole_and_streamed(start, chat_server):
    client, on_responses = sdk(start()), {"model": "m", "input": "parcel", "tools": FLAT_TOOLS}
    whole = client.chat.completions.create(**ticket())
    chunks = client.chat.completions.create(**ticket(), stream=True)
    calls = [
        whole.choices[0].message.tool_calls[0].function,
        *(call.function for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()),
        client.responses.create(**on_responses).output[0],
        list(client.responses.create(**on_responses, stream=True))[-1].response.output[0],
    ]
    assert [(call.name, call.arguments) for call in calls] == [("assign", '{"queue": "shipping"}')] * 4
    assert not chat_server.requests


def test_the_headers_say_who_answered_how_surely_and_at_what_cost(project, start, jev_server):
    project.add_model("jev", usd_per_million_input=1.0)
    project.add_model("llm", usd_per_million_input=2.0, usd_per_million_output=10.0)
    proxy = start()
    replies = [proxy.post(ticket()), proxy.post(after_the_tool()), proxy.post(PLAIN)]
    jev_server.respond = picking(pick, 0.6)
    replies += [proxy.post(ticket()), proxy.post(ticket(stream=True))]
    jev_server.respond = lambda request: Raw(503)
    replies += [proxy.post(ticket())]
    found = [(*who(r), r.headers.get("x-s1a-probability"), r.headers.get("x-s1a-cost-usd")) for r in replies]
    assert found[:5] == [
        ("decision", "decided", "0.9", "0.0001"),
        ("chat", "not_decidable", "0.9", "0.0023"),
        ("chat", "not_decidable", None, "0.0022"),
        ("chat", "escalated", "0.6", "0.0023"),
        ("chat", "escalated", "0.6", None),
    ]
    assert who(replies[5]) == ("chat", "fallback") and replies[5].json()["choices"][0]["message"]["tool_calls"]
    assert ["x-s1a-seconds" in reply.headers for reply in replies] == [True] * 4 + [False, True]
    counts = {"decided": 1, "not_decidable": 2, "escalated": 2, "fallback": 1}
    assert proxy.settle()["turns"] == counts


def test_on_error_raise_gives_the_client_the_failure(project, start, jev_server, chat_server):
    project.add_model("strict", extends="hybrid", on_error="raise", retries=0)
    jev_server.respond = lambda request: Raw(503, "overloaded")
    reply = start("strict").post(ticket())
    assert reply.status_code == 502 and "503" in reply.json()["error"]["message"] and not chat_server.requests


@pytest.mark.parametrize("body", [PLAIN, {"messages": "not a list"}, {"input": [7]}])
@pytest.mark.parametrize("status", [200, 400, 401, 429, 500])
def test_an_undecided_turn_and_its_reply_keep_their_bytes(start, chat_server, body, status):
    sent, answer = json.dumps(body, indent=3).encode(), b'{ "odd" :  1.50, "text": "\\u00e9\xff" }\n'
    chat_server.respond = lambda request: Raw(status, answer, {"retry-after": "7", "x-request-id": "req_1"})
    path = RESPONSES if "input" in body else CHAT
    reply = start().http.post(path, content=sent, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.content, chat_server.bodies) == (status, answer, [sent])
    assert (reply.headers["retry-after"], reply.headers["x-request-id"]) == ("7", "req_1")


@pytest.mark.parametrize(
    ("include", "reason"),
    [("reasoning.encrypted_content", "decided"), ("message.output_text.logprobs", "not_decidable")],
)
def test_a_request_that_includes_logprobs_is_the_chat_models(start, include, reason):
    body = {"model": "m", "input": "parcel", "tools": FLAT_TOOLS, "include": [include]}
    assert start().post(body, RESPONSES).headers["x-s1a-reason"] == reason


def test_a_packed_reply_arrives_readable(start, chat_server):
    chat_server.respond = lambda request: Raw(200, gzip.compress(b'{"id": "a"}'), {"content-encoding": "gzip"})
    assert start().post(PLAIN).json() == {"id": "a"}


def test_the_settings_change_the_request_as_in_a_benchmark(project, start, chat_server):
    project.configure('[tool.s1a.models.llm]\nmodel = "pinned"\nbody = { reasoning_effort = "none" }')
    proxy = start()
    proxy.post(PLAIN), proxy.post({"model": "m", "input": "Hello"}, RESPONSES)
    assert chat_server.requests == [
        {**PLAIN, "model": "pinned", "reasoning_effort": "none"},
        {"model": "pinned", "input": "Hello", "reasoning": {"effort": "none"}},
    ]


def test_the_chat_model_of_the_shell_changes_no_request(project, start, chat_server):
    project.setenv("S1A_CHAT_MODEL", "exported-for-benchmarks")
    sent = json.dumps(PLAIN, indent=3).encode()
    for model in ("hybrid", "llm"):
        start(model).http.post(CHAT, content=sent, headers={"content-type": "application/json"})
    assert chat_server.bodies == [sent, sent]
    checking = start(check=1.0)
    assert who(checking.post(ticket()))[1] == "decided" and checking.settle()["reviews"]["agreed"] == 1
    assert chat_server.requests[-1] == ticket()


def test_the_providers_error_arrives_for_a_turn_that_the_decision_model_left_to_it(start, chat_server):
    chat_server.respond = lambda request: Raw(429, '{"error":{"message":"slow down"}}', {"retry-after": "30"})
    reply = start().post(after_the_tool())
    assert (reply.status_code, reply.text) == (429, '{"error":{"message":"slow down"}}')
    assert [request["tool_choice"] for request in chat_server.requests] == ["auto"]


@pytest.mark.parametrize("body", [{**PLAIN, "stream": True}, after_the_tool(stream=True)], ids=["as it came", "answer"])
def test_a_stream_is_passed_on_as_it_arrives(start, chat_server, body):
    has_first, in_time = threading.Event(), []

    def write(send, handler):
        send(EVENTS[0])
        in_time.append(has_first.wait(5))
        send(EVENTS[1] + EVENTS[-1])

    chat_server.respond, got = lambda request: in_chunks(write), b""
    with start().http.stream("POST", CHAT, json=body) as reply:
        for chunk in reply.iter_bytes():
            got += chunk
            has_first.set()
    assert in_time == [True] and got == EVENTS[0] + EVENTS[1] + EVENTS[-1]


def test_a_stream_that_breaks_off_does_so_for_the_client_too(start, chat_server):
    chat_server.respond, proxy = lambda request: in_chunks(lambda send, _: send(EVENTS[0]) or False), start()
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.post({**PLAIN, "stream": True})
    assert proxy.settle()["turns"] == {"failed": 1}


@pytest.mark.parametrize(
    ("body", "streams"), [(PLAIN, False), (PLAIN, True), (after_the_tool(), False), (after_the_tool(), True)]
)
def test_a_client_that_goes_away_cancels_its_call(start, chat_server, body, streams):
    closed = []

    def wait_for_close(handler):
        closed.append(bool(select.select([handler.connection], [], [], 5)[0]) and not handler.connection.recv(1))

    hanging = in_chunks(lambda send, handler: send(EVENTS[0]) or wait_for_close(handler))
    chat_server.respond, proxy = lambda request: hanging if streams else Raw(body=wait_for_close), start()
    proxy.post(ticket())
    with pytest.raises(httpx.ReadTimeout):
        proxy.post({**body, "stream": streams}, timeout=0.4)
    until(lambda: closed)
    assert closed == [True] and len(chat_server.requests) == 1
    assert proxy.settle()["turns"] == {"decided": 1, "failed": 1}


def test_a_provider_that_is_down_is_a_502_that_names_it(start, chat_server):
    proxy = start()
    chat_server.close()
    reply = proxy.post(PLAIN)
    assert reply.status_code == 502 and f"{chat_server.origin} can't be reached" in reply.text
    assert proxy.post(ticket()).status_code == 200


def test_a_provider_that_wants_its_own_signatures_gets_placeholders(start, chat_server):
    def respond(request):
        is_signed = "extra_content" in request["messages"][2]["tool_calls"][0]
        return chat_reply(text="Fine.") if is_signed else Raw(400, "missing a thought_signature")

    chat_server.respond, proxy = respond, start()
    assert [proxy.post(after_the_tool(n=2)).status_code for _ in range(2)] == [200, 200]
    assert len(chat_server.requests) == 3


def test_a_provider_without_the_responses_route_gets_chat_completions(start, chat_server):
    chat_server.respond, client = on_both_wires(routing, responses=False), sdk(start())
    first = client.responses.create(model="m", input="Hello")
    events = client.responses.create(model="m", input="More", previous_response_id=first.id, stream=True)
    assert first.output_text == list(events)[-1].response.output_text == "Once upon a time."
    assert len(chat_server.requests[-1]["messages"]) == 3 and chat_server.paths[-2:] == [CHAT, CHAT]


def test_a_conversation_by_previous_response_id_goes_on_across_decided_turns(start, chat_server):
    proxy = start()
    story = proxy.post({"model": "m", "input": "A story about my parcel."}, RESPONSES).json()
    asked = {"model": "m", "input": "Assign it.", "tools": FLAT_TOOLS, "previous_response_id": story["id"]}
    decided = proxy.post(asked, RESPONSES)
    assert who(decided)[0] == "decision" and "shipping" in decided.json()["output"][0]["arguments"]
    assert proxy.post(follow_up(decided.json()), RESPONSES).status_code == 200
    assert len(chat_server.requests[-1]["input"]) == 5 and "previous_response_id" not in chat_server.requests[-1]


def test_another_proxy_takes_whole_conversations_and_says_why_it_cannot_take_an_id(start, chat_server, jev_server):
    one, other = start(), start()
    decided = one.post({"model": "m", "input": "parcel", "tools": FLAT_TOOLS}, RESPONSES).json()
    by_id = follow_up(decided)
    reference = {"model": "m", "input": [{"type": "item_reference", "id": decided["output"][0]["id"]}]}
    errors = [other.post(body, RESPONSES).json()["error"] for body in (by_id, reference)]
    assert [error["code"] for error in errors] == ["previous_response_not_found", "item_not_found"]
    assert "Send the whole conversation" in errors[0]["message"] and not chat_server.requests
    assert "made by s1a" in one.http.get(f"{RESPONSES}/{decided['id']}").text

    items = [{"role": "user", "content": "parcel"}, *decided["output"], *by_id["input"]]
    providers = other.post({"model": "m", "input": items}, RESPONSES).json()
    # The first proxy never saw the start of this conversation, so it decides none of its turns.
    for _ in range(2):
        body = {"model": "m", "input": "money", "tools": FLAT_TOOLS, "previous_response_id": providers["id"]}
        reply = one.post(body, RESPONSES)
        assert who(reply) == ("chat", "not_decidable") and reply.status_code == 200
        providers = reply.json()
    assert len(jev_server.requests) == 2


def test_a_full_store_forgets_no_decided_turn_and_passes_new_ones_on(start, caplog):
    proxy, body = start(response_bytes=20_000), {"model": "m", "input": "parcel", "tools": FLAT_TOOLS}
    proxy.post({**body, "store": False}, RESPONSES)
    assert proxy.health()["response_bytes"] == 0
    replies = [proxy.post({**body, "input": f"parcel {number}"}, RESPONSES) for number in range(30)]
    assert [who(replies[n]) for n in (0, -1)] == [("decision", "decided"), ("chat", "no_room")]
    assert 15_000 < proxy.health()["response_bytes"] <= 20_000 and caplog.text.count("Raise --response-memory") == 1
    assert proxy.post(follow_up(replies[0].json()), RESPONSES).status_code == 200
    assert who(proxy.post({**body, "store": False}, RESPONSES))[1] == who(proxy.post(ticket()))[1] == "decided"
    assert who(start(response_bytes=0).post(body, RESPONSES))[1] == "decided"


def test_a_body_that_cannot_be_read_is_refused_before_the_provider(start, chat_server, monkeypatch):
    monkeypatch.setattr("pytest_s1a.serve.protocol.MAX_BODY_BYTES", 5000)
    proxy, headers = start(), {"content-type": "application/json"}
    bodies = [b"", b"[]", b'{"a": NaN}', b'{"a": 1e999}', b'{"a":' * 99 + b"1" + b"}" * 99, b" " * 5001]
    assert [proxy.http.post(CHAT, content=body, headers=headers).status_code for body in bodies] == [400] * 5 + [413]
    packed = [("br", b"{}"), ("gzip", b"{}"), ("zstd", b"{}"), ("gzip", gzip.compress(b"{}")[:-9])]
    packed += [("gzip", gzip.compress(b" " * 5001)), ("zstd", zstandard.compress(b" " * 3000) * 2)]
    replies = [proxy.http.post(CHAT, content=body, headers=headers | {"content-encoding": how}) for how, body in packed]
    assert [reply.status_code for reply in replies] == [415, 400, 400, 400, 413, 413]
    assert not chat_server.requests
