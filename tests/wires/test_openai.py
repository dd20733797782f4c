"""The two wires, against the openai SDK's own types, parsers and stream helpers."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai import OpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from pytest_s1a.wires.responses.from_chat import from_chat
from tests.wire_server import wire_server
from tests.wires import openai as wires

quick = settings(max_examples=40, deadline=None, derandomize=True)
SCHEMA = {"type": "object", "properties": {"team": {"enum": ["billing", "tech"]}}}
USAGE = {
    "prompt_tokens": 9,
    "completion_tokens": 4,
    "total_tokens": 13,
    "prompt_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 1},
}


def call(id="c1", name="route", arguments='{"team":"tech"}', **more):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, **more}


def completion(finish=None, **fields):
    message = {"role": "assistant", "content": None} | fields
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": finish or ("tool_calls" if "tool_calls" in fields else "stop"),
    }
    return {"id": "x", "object": "chat.completion", "created": 5, "model": "m", "choices": [choice], "usage": USAGE}


def stream(*deltas, end="data: [DONE]\n\n"):
    return "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas) + end


words = st.text(st.sampled_from('a é\n\r\u2028"\\😀:'), min_size=1, max_size=8)
signature = st.fixed_dictionaries({}, optional={"extra_content": st.just({"google": {"thought_signature": "s"}})})
calls = st.lists(st.tuples(words, words, signature), min_size=1, max_size=3).map(
    lambda found: [call(f"c{n}", name, arguments, **more) for n, (name, arguments, more) in enumerate(found)]
)
optional = {
    "finish": st.sampled_from(["length", "content_filter"]),
    "refusal": words,
    "reasoning_content": words,
    "reasoning_details": st.just([{"type": "reasoning.encrypted", "data": "a"}] * 2),
}
completions = (
    st.fixed_dictionaries({"content": words}, optional=optional | {"tool_calls": calls})
    | st.fixed_dictionaries({"tool_calls": calls}, optional=optional)
).map(lambda fields: completion(**fields))
EVENT = TypeAdapter(ResponseStreamEvent)


@quick
@given(completions)
def test_a_completion_survives_every_round_trip(whole):
    before = copy.deepcopy(whole)
    response = wires.to_response(whole)
    assert wires.to_completion(response) == whole | {"id": response["id"]}
    assert wires.completion_from_stream("".join(wires.completion_events(whole))) == whole
    assert wires.response_from_stream("".join(wires.response_events(response))) == response
    again = wires.chat_request({"input": response["output"]})
    assert again == wires.Translation({"messages": [whole["choices"][0]["message"]]}, ())
    assert whole == before


@quick
@given(completions)
def test_all_that_is_written_fits_the_sdks_types(whole):
    response = wires.to_response(whole, {"tools": [{"type": "function", "name": "route", "parameters": SCHEMA}]})
    Response.model_validate(response)
    ChatCompletion.model_validate(wires.to_completion(response))
    for event in wires.completion_events(whole)[:-1]:
        ChatCompletionChunk.model_validate_json(event.removeprefix("data: "))
    for number, event in enumerate(wires.response_events(response)):
        assert EVENT.validate_json(event.partition("data: ")[2]).sequence_number == number


@quick
@given(completions, st.floats(0, 1))
def test_a_stream_that_is_cut_before_its_end_is_told(whole, share):
    for events, read in (
        (wires.completion_events(whole, usage=False)[:-1], wires.completion_from_stream),
        (wires.response_events(wires.to_response(whole)), wires.response_from_stream),
    ):
        text = "".join(events).rstrip()
        with pytest.raises(wires.StreamCutOff):
            read(text[: int(share * (len(text) - 1))])


def test_the_sdks_stream_helpers_read_both_wires():
    class Route(BaseModel):
        team: str

    whole = completion(content='{"team":"tech"}', reasoning_content="hm", tool_calls=[call(), call("c2")])
    with wire_server(lambda request: whole) as (url, seen), OpenAI(base_url=url, api_key="none") as client:
        with client.responses.stream(model="m", input="hi", instructions="Route.", text_format=Route) as events:
            said = [event.snapshot for event in events if event.type.endswith("text.delta") and "output" in event.type]
            response = events.get_final_response()
        with client.chat.completions.stream(model="m", messages=seen[0]["messages"], response_format=Route) as events:
            message = events.get_final_completion().choices[0].message
    assert said == ['{"team":"tech"}']
    assert response.output_parsed == message.parsed == Route(team="tech")
    assert [item.call_id for item in response.output[2:]] == [one.id for one in message.tool_calls] == ["c1", "c2"]
    assert response.usage.input_tokens_details.cached_tokens == 2
    assert seen[0]["response_format"] == seen[1]["response_format"]


def test_a_request_is_translated_whole():
    image = {"type": "input_image", "image_url": "data:image/png;base64,AA", "detail": "low"}
    found = wires.chat_request(
        {
            "model": "m",
            "instructions": "Route.",
            "input": [
                {"role": "user", "content": [{"type": "input_text", "text": "hi"}, image]},
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"},
                {"type": "function_call", "call_id": "c1", "name": "route", "arguments": '{"team":"tech"}'},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
                {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "ok"}]},
            ],
            "tools": [
                {"type": "function", "name": "route", "parameters": SCHEMA, "strict": False, "description": None}
            ],
            "tool_choice": {"type": "function", "name": "route"},
            "text": {"format": {"type": "json_schema", "name": "r", "schema": SCHEMA}, "verbosity": "low"},
            "reasoning": {"effort": "low", "summary": "auto"},
            "max_output_tokens": 50,
            "temperature": 0,
            "include": ["reasoning.encrypted_content"],
            "stream": True,
            "conversation": None,
        }
    )
    picture = {"type": "image_url", "image_url": {"url": image["image_url"], "detail": "low"}}
    assert found.request == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Route."},
            {"role": "user", "content": [{"type": "text", "text": "hi"}, picture]},
            {"role": "assistant", "content": "Wait.", "tool_calls": [call()]},
            {"role": "tool", "tool_call_id": "c1", "content": "ok"},
        ],
        "tools": [{"type": "function", "function": {"name": "route", "parameters": SCHEMA, "strict": False}}],
        "tool_choice": {"type": "function", "function": {"name": "route"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}},
        "verbosity": "low",
        "reasoning_effort": "low",
        "max_completion_tokens": 50,
        "temperature": 0,
        "stream": True,
    }
    assert found.lost == ()


@pytest.mark.parametrize(
    ("part", "lost"),
    [
        ({"tools": [{"type": "web_search"}], "tool_choice": "auto"}, "tools: web_search"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice: file_search"),
        ({"input": [{"type": "item_reference", "id": "m"}]}, "input: item_reference"),
        ({"input": [{"id": "m"}]}, "input: item_reference"),
        ({"input": [{"type": "web_search_call", "id": "w"}]}, "input: web_search_call"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]},
            "input: input_image by file_id",
        ),
        ({"conversation": "conv_1"}, "conversation"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"background": True}, "background"),
        ({"invented_later": 1}, "invented_later"),
    ],
)
def test_what_has_no_equivalent_is_named(part, lost):
    found = wires.chat_request({"input": "hi"} | part)
    assert found.lost == (lost,)
    assert found.request.keys() == {"messages"}


@quick
@given(completions)
def test_a_chat_request_asks_the_same_on_responses(whole):
    message = whole["choices"][0]["message"]
    said = {key: message[key] for key in ("role", "content") if key in message}
    made = [call(one["id"], **one["function"]) for one in message.get("tool_calls", ())]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA", "detail": "low"}}
    request = {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "hi"}, picture]},
            said | ({"tool_calls": made} if made else {}),
            *({"role": "tool", "tool_call_id": one["id"], "content": "ok"} for one in made),
        ],
        "tools": [{"type": "function", "function": {"name": "route", "parameters": SCHEMA, "strict": False}}],
        "tool_choice": {"type": "function", "function": {"name": "route"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}},
        "store": False,
    }
    assert wires.chat_request(from_chat(request)) == (request, ())


def test_ids_follow_the_completion_and_unknown_usage_stays_unknown():
    one = completion(content="a") | {"usage": None}
    assert wires.to_response(one) == wires.to_response(dict(reversed(one.items())))
    assert wires.to_response(one)["id"] != wires.to_response(one | {"id": "y"})["id"]
    assert "usage" not in wires.to_completion(wires.to_response(one))


def test_pieces_are_joined_and_opaque_fields_kept():
    thought = {"type": "reasoning.text", "index": 0}
    text = ": keep-alive\n\n" + stream(
        {"role": "assistant", "reasoning_content": "h", "reasoning_details": [thought | {"text": "a"}]},
        {
            "role": "assistant",
            "reasoning_content": "m",
            "reasoning_details": [thought | {"text": "b", "signature": "s"}],
        },
        {"tool_calls": [call(arguments='{"team"', index=0), call("c2", arguments="", index=1)]},
        {"content": None, "tool_calls": [{"index": 0, "id": "", "function": {"name": None, "arguments": ':"tech"}'}}]},
        {"tool_calls": [call("c3", index=0, extra_content={"google": 1}), call("c4")]},
    )
    assert (
        wires.completion_from_stream(text.replace("\n", "\r\n"))["choices"]
        == completion(
            reasoning_content="hm",
            reasoning_details=[thought | {"text": "ab", "signature": "s"}],
            tool_calls=[call(), call("c2", arguments=""), call("c3", extra_content={"google": 1}), call("c4")],
        )["choices"]
    )


@pytest.mark.parametrize(
    ("read", "event"),
    [
        (wires.completion_from_stream, {"error": {"message": "overloaded"}}),
        (wires.completion_from_stream, {"choices": [{"finish_reason": "error", "error": {"message": "overloaded"}}]}),
        (wires.response_from_stream, {"type": "error", "message": "overloaded"}),
        (wires.response_from_stream, {"type": "response.failed", "response": {"error": {"message": "overloaded"}}}),
    ],
)
def test_an_error_in_a_stream_is_raised(read, event):
    with pytest.raises(wires.ReplyFailed, match="overloaded"):
        read(stream({"content": "a"}, end=f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"))


KEYS = [
    "input",
    "output",
    "choices",
    "message",
    "content",
    "type",
    "role",
    "tools",
    "tool_calls",
    "delta",
    "usage",
    "text",
    "status",
    "response",
]
junk = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "message", "reasoning", "assistant", "function_call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


@settings(quick, max_examples=150)
@given(junk)
def test_a_malformed_body_raises_only_a_wire_error(body):
    text = f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n"
    whole = (wires.chat_request, wires.to_completion, wires.to_response, wires.completion_events, wires.response_events)
    streamed = (wires.completion_from_stream, wires.response_from_stream)
    for function, given_ in [*((f, body) for f in whole), *((f, text) for f in streamed)]:
        try:
            assert function(given_)
        except wires.WireError as error:
            assert str(error).isprintable()
