"""The Messages wire, against the anthropic SDK's own types, parser and stream helper."""

import copy
import json

import pytest
from anthropic import Anthropic
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from pydantic import BaseModel, TypeAdapter

from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES, ids, sse, wire_of
from pytest_s1a.wires.errors import ReplyFailed, StreamCutOff, WireError
from pytest_s1a.wires.message import read_message
from pytest_s1a.wires.usage import Usage
from tests.servers import Raw, Server, chat_reply
from tests.strategies import with_one_value_replaced

quick = settings(max_examples=40)
SCHEMA = {"type": "object", "properties": {"team": {"enum": ["billing", "tech"]}}}
TOOL = {"name": "route", "description": "Route it.", "input_schema": SCHEMA}
ASKED = {"model": "claude", "max_tokens": 50, "messages": [{"role": "user", "content": "hi"}]}
CACHED = {"cache_control": {"type": "ephemeral"}}
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}
USAGE = {
    "input_tokens": 9,
    "cache_read_input_tokens": 20,
    "cache_creation_input_tokens": 5,
    "cache_creation": {"ephemeral_5m_input_tokens": 2, "ephemeral_1h_input_tokens": 3},
    "output_tokens": 4,
    "service_tier": "batch",
}
EVENT = TypeAdapter(RawMessageStreamEvent)


def text(said, **more):
    return {"type": "text", "text": said, **more}


def use(id="toolu_1", **arguments):
    return {"type": "tool_use", "id": id, "name": "route", "input": arguments}


def result(id="toolu_1", **more):
    return {"type": "tool_result", "tool_use_id": id, **more}


def reply(*content, stop="end_turn"):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
    return head | {"content": list(content), "stop_reason": stop, "stop_sequence": None, "usage": USAGE}


def stream(*events):
    return "".join(sse.event(event, event["type"]) for event in events)


def block_events(index, block, *deltas):
    pieces = [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    start = {"type": "content_block_start", "index": index, "content_block": block}
    return [start, {"type": "ping"}, *pieces, {"type": "content_block_stop", "index": index}]


@pytest.fixture
def claude():
    server = Server(None, "")
    with Anthropic(base_url=server.url, api_key="none", _strict_response_validation=True) as client:
        yield server, client
    server.close()


words = st.text(st.sampled_from('a é\n\r\u2028"\\😀:'), min_size=1, max_size=8)
blocks = (
    words.map(text)
    | words.map(lambda team: use(team=team))
    | st.sampled_from([use(), THOUGHT, THOUGHT | {"thinking": ""}, {"type": "redacted_thinking", "data": "x"}])
)
replies = st.lists(blocks, max_size=4).map(lambda content: reply(*content))


@quick
@given(replies)
def test_a_reply_survives_its_stream_and_all_that_is_written_fits_the_sdks_types(whole):
    before = copy.deepcopy(whole)
    events = MESSAGES.events(whole, ASKED)
    assert MESSAGES.from_stream("".join(events)) == whole
    for event in events:
        name, data = event.removeprefix("event: ").split("\ndata: ")
        assert EVENT.validate_json(data).type == name
        assert wire_of(json.loads(data)) is MESSAGES

    completion = MESSAGES.to_completion(whole)
    ChatCompletion.model_validate(completion)
    assert Usage.of(completion) == Usage.of(whole)
    again = MESSAGES.from_completion(completion, ASKED, ids.DECIDED)
    assert ids.is_decided(Message.model_validate(again).id)
    assert all(block.get("text") or block["type"] == "tool_use" for block in again["content"])
    assert Usage.of(again).input_parts == Usage.of(whole).input_parts == (9, 20, 5)
    said, said_again = (MESSAGES.to_completion(one)["choices"][0]["message"] for one in (whole, again))
    assert read_message(said) == read_message(said_again)
    assert whole == before


@quick
@given(replies, st.floats(0, 1))
def test_a_stream_that_is_cut_before_its_end_is_told(whole, share):
    events = "".join(MESSAGES.events(whole, ASKED)).rstrip()
    with pytest.raises(StreamCutOff):
        MESSAGES.from_stream(events[: int(share * (len(events) - 1))])


def test_a_stream_adds_up_to_what_the_sdk_makes_of_it(claude):
    server, client = claude
    cited = {"type": "char_location", "cited_text": "a", "document_index": 0, "start_char_index": 0}
    events = stream(
        {"type": "message_start", "message": reply(stop=None)},
        *block_events(
            0,
            THOUGHT | {"thinking": "", "signature": ""},
            *({"type": "thinking_delta", "thinking": piece} for piece in "hm"),
            {"type": "signature_delta", "signature": "c2ln"},
        ),
        *block_events(
            1,
            text(""),
            {"type": "citations_delta", "citation": cited | {"end_char_index": 1}},
            *({"type": "text_delta", "text": piece} for piece in ("Wa", "it.")),
        ),
        *block_events(2, use(), *({"type": "input_json_delta", "partial_json": one} for one in ('{"te', 'am": 1}'))),
        *block_events(3, use("toolu_2"), {"type": "input_json_delta", "partial_json": ""}),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 40, "input_tokens": None},
        },
        {"type": "message_stop"},
    )
    server.respond = lambda request: Raw(body=events, headers={"content-type": "text/event-stream"})
    with client.messages.stream(**ASKED) as streamed:
        theirs = streamed.get_final_message().to_dict(exclude_none=True)
    assert MESSAGES.from_stream(events) == theirs | {"stop_sequence": None}
    assert theirs["content"][2:] == [use(team=1), use("toolu_2")]
    acted_on = [bool(MESSAGES.ACTED_ON.search(event)) for event in events.split("\n\n")]
    assert "toolu_1" in events.split("\n\n")[acted_on.index(True)]


def test_the_sdk_parses_a_decided_object_whole_and_streamed(claude):
    class Route(BaseModel):
        team: str

    server, client = claude
    decided = MESSAGES.from_completion(chat_reply(text='{"team": "tech"}'), ASKED, ids.DECIDED)
    events = Raw(body="".join(MESSAGES.events(decided, ASKED)), headers={"content-type": "text/event-stream"})
    server.respond = lambda request: events if request.get("stream") else decided
    with client.messages.stream(**ASKED, output_format=Route) as streamed:
        found = [streamed.get_final_message(), client.messages.parse(**ASKED, output_format=Route)]
    assert [one.parsed_output for one in found] == [Route(team="tech")] * 2
    chat, lost = MESSAGES.to_chat(server.requests[0])
    assert (chat["response_format"]["json_schema"]["schema"]["required"], lost) == (["team"], ())


def test_a_request_is_translated_whole():
    found = MESSAGES.to_chat(
        {
            "model": "claude",
            "max_tokens": 50,
            "system": [text("Route."), text("Be brief.", **CACHED)],
            "messages": [
                {"role": "user", "content": "hi"},
                {"role": "assistant", "content": [THOUGHT, text("Wait."), use(team="é"), use("toolu_2")]},
                {
                    "role": "user",
                    "content": [
                        result(content=[text("ok")], is_error=False),
                        result("toolu_2", content="no such team", is_error=True, **CACHED),
                        text("Go on."),
                    ],
                },
                {"role": "system", "content": "Hurry."},
            ],
            "tools": [TOOL | CACHED | {"strict": True, "defer_loading": False}],
            "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
            "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
            "thinking": {"type": "adaptive"},
            "stop_sequences": ["END"],
            "container": None,
            **CACHED,
        }
    )
    calls = [
        {"id": id, "type": "function", "function": {"name": "route", "arguments": arguments}}
        for id, arguments in (("toolu_1", '{"team": "é"}'), ("toolu_2", "{}"))
    ]
    function = {"name": "route", "description": "Route it.", "parameters": SCHEMA, "strict": True}
    assert found.request == {
        "model": "claude",
        "max_tokens": 50,
        "messages": [
            {"role": "system", "content": [text("Route."), text("Be brief.")]},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "Wait.", "reasoning_content": "hm", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "toolu_1", "content": "ok"},
            {"role": "tool", "tool_call_id": "toolu_2", "content": "Error: no such team"},
            {"role": "user", "content": "Go on."},
            {"role": "system", "content": "Hurry."},
        ],
        "tools": [{"type": "function", "function": function}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA, "strict": True}},
        "reasoning_effort": "low",
        "thinking": {"type": "adaptive"},
        "stop": ["END"],
    }
    assert found.lost == ()


def saying(*content, role="user"):
    return {"messages": [{"role": role, "content": list(content)}]}


@pytest.mark.parametrize(
    ("part", "lost"),
    [
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools: web_search_20250305"),
        ({"tools": [TOOL | {"defer_loading": True}]}, "tools: defer_loading"),
        ({"tools": [TOOL | {"allowed_callers": ["code_execution_20260120"]}]}, "tools: allowed_callers"),
        ({"tools": [TOOL], "tool_choice": {"type": "invented"}}, "tool_choice: invented"),
        ({"tools": [TOOL], "thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking: enabled"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, None),
        ({"thinking": {"type": "invented"}}, "thinking: invented"),
        ({"max_tokens": 0}, "max_tokens: 0"),
        ({"container": "c"}, "container"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}, "messages": []}, "thread"),
        ({"context_management": {}}, "context_management"),
        ({"inference_geo": "us"}, "inference_geo"),
        ({"invented": False}, "invented"),
        ({"output_config": {"task_budget": {"total": 1}}}, "output_config.task_budget"),
        (saying({"type": "image", "source": {}}), "messages: image"),
        (saying(result(content=[{"type": "document", "source": {}}])), "messages: document"),
        (saying(result(status="running")), "messages: a tool_result that is running"),
        (saying({"type": "server_tool_use"}, role="assistant"), "messages: server_tool_use"),
        (saying(use() | {"caller": {"type": "code_execution_20260120"}}, role="assistant"), "messages: caller"),
        ({"messages": [{"role": "system", "content": "a", "clear_at": "next_user_message"}]}, "messages: clear_at"),
    ],
)
def test_what_has_no_equivalent_is_named(part, lost):
    assert MESSAGES.to_chat(ASKED | part).lost == ((lost,) if lost else ())


@pytest.mark.parametrize(
    ("body", "wire"),
    [
        (ASKED | {"system": "Route."}, MESSAGES),
        (ASKED | {"tools": [TOOL]}, MESSAGES),
        (saying(result()), MESSAGES),
        (saying({"type": "image", "source": {}}), MESSAGES),
        (reply(text("a")), MESSAGES),
        (ASKED | {"system": "Route.", "tools": [{"type": "function", "function": {"name": "a"}}]}, CHAT_COMPLETIONS),
        (chat_reply(text="a"), CHAT_COMPLETIONS),
        (RESPONSES.from_completion(chat_reply(text="a"), {}, ""), RESPONSES),
        (RESPONSES.from_completion(chat_reply(text="a"), {}, "")["output"][0], None),
    ],
)
def test_a_logged_body_shows_its_wire(body, wire):
    assert wire_of(body) is wire


def test_a_request_with_no_mark_of_its_wire_reads_the_same_on_both():
    assert MESSAGES.to_chat(ASKED) == wire_of(ASKED).to_chat(ASKED)


@pytest.mark.parametrize(
    ("stop", "finish"),
    [
        ("stop_sequence", "stop"),
        ("max_tokens", "length"),
        ("refusal", "content_filter"),
        ("model_context_window_exceeded", "length"),
        ("schema_enforcement_failed", "error"),
    ],
)
def test_a_reply_that_was_stopped_is_no_plain_answer(stop, finish):
    assert MESSAGES.to_completion(reply(text("a"), stop=stop))["choices"][0]["finish_reason"] == finish


def test_a_call_that_a_limit_has_cut_is_malformed_and_not_empty():
    whole = MESSAGES.from_stream("".join(MESSAGES.events(reply(use() | {"input": '{"team": "te'}), ASKED)))
    assert read_message(MESSAGES.to_completion(whole)["choices"][0]["message"]).calls[0].arguments is None


def test_an_error_has_the_sdks_form_and_is_raised_from_a_stream():
    for status in (400, 401, 404, 502, 503):
        ErrorResponse.model_validate(body := MESSAGES.error(status, "overloaded", None))
    with pytest.raises(ReplyFailed, match="overloaded"):
        MESSAGES.from_stream(stream({"type": "message_start", "message": reply()}, body))


def read_events(events):
    return MESSAGES.from_stream("".join(f"data: {json.dumps(event)}\n\n" for event in events))


@pytest.mark.parametrize(
    ("read", "whole"),
    [
        (MESSAGES.to_chat, saying(result(content=[text("a")])) | {"tools": [TOOL], "output_config": {"format": {}}}),
        (MESSAGES.to_completion, reply(THOUGHT, text("a"), use(team="tech"))),
        (lambda body: MESSAGES.events(body, ASKED), reply(THOUGHT, use(team="tech"))),
        (lambda body: MESSAGES.from_completion(body, ASKED, ""), chat_reply(("route", {"team": "tech"}), text="a")),
        (read_events, list(sse.read_events("".join(MESSAGES.events(reply(text("a"), use(team="tech")), ASKED))))),
    ],
)
@given(data=st.data())
def test_a_malformed_body_raises_only_a_wire_error(read, whole, data):
    try:
        assert read(data.draw(with_one_value_replaced(whole)))
    except WireError as error:
        assert str(error).isprintable()
