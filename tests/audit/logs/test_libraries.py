"""A logged call reads as the turn that the proxy makes of the same request.

tools/log_samples wrote the samples: `pairs-APP` is what an app's SDK sent, and the others are what real loggers kept.
"""

import json
from enum import Enum
from functools import cache

import openai
import pytest
from pydantic import BaseModel, Field

from pytest_s1a.audit.logs.envelopes.litellm import UNLOGGED_SYSTEM
from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.decide.prompts import SCHEMA_NAME, Prompt
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES, wire_of
from pytest_s1a.wires.message import read_message
from pytest_s1a.wires.wire import ChatRequest
from tests.audit.logs.made import SAMPLES, sample, turns, write
from tests.audit.logs.shapes import BEDROCK, forms, in_envelopes, ingested, spans_of, with_whole_bodies

NAMES = sorted(path.name for path in SAMPLES.iterdir())
SERVED = [name for name in NAMES if "gemini" not in name]
WITHOUT_SCHEMA = (
    *(
        "ai-vercel",
        "phoenix-langchain",
        "openllmetry-anthropic",
        "openinference-agents_chat",
        "openinference-langchain",
    ),
    *("langfuse-responses", "langfuse-langchain", "langfuse-langchain_anthropic", "langfuse-langchain_responses"),
    *("otel-anthropic", "otel-chat", "otel-langchain", "otel-responses"),
)
GEMINI = "Gemini's own API, which the proxy doesn't serve"


def essence(turn):
    """Return what a decision reads of a turn, and what its site is told by. A site does without a schema's name."""
    instructions = [part for part in Prompt(turn).instructions if part.place != SCHEMA_NAME]
    return turn.messages, turn.tools, turn.must_call, turn.schema, instructions, turn.obstacle


def answer(message):
    said = read_message(message)
    return said.text, said.calls


def live(wire, request, reply):
    reply = wire.from_stream(reply) if isinstance(reply, str) else reply
    message = wire.to_completion(reply)["choices"][0]["message"]
    return essence(read_turn(ChatRequest.of(wire, request))), answer(message)


@cache
def sent_by(app):
    pairs = [one for one in sample(f"pairs-{app}.jsonl") if "Fail." not in str(one)]
    wire = MESSAGES if "anthropic" in app else wire_of(pairs[0]["request"])
    return [live(wire, one["request"], one["response"]) for one in pairs]


def differences(path, app):
    """List the `lost` of each logged call that isn't one of those that the app sent."""
    log = read_logs(path)
    assert log.calls == len(sent_by(app))
    return sorted(
        call.lost + call.unlogged for call in log if (essence(call.turn), answer(call.message)) not in sent_by(app)
    )


def app_of(name):
    return name.partition(".")[0].partition("-")[2]


@pytest.mark.parametrize("name", SERVED)
def test_each_call_is_the_live_one_or_says_what_it_lacks(name):
    expected = [("schema",)] if name.partition(".")[0] in WITHOUT_SCHEMA else []
    if name == "litellm-anthropic.jsonl":
        expected = [(UNLOGGED_SYSTEM,)]
    if name == "openllmetry-anthropic.jsonl":  # it joins a system prompt's blocks, and leaves no sign of that
        expected = [(), *expected]
    if name == "openinference-agents_chat.jsonl":  # it has no tools, which the site then asks for
        expected = [(), (), *expected]
    assert differences(SAMPLES / name, app_of(name)) == expected


@pytest.mark.parametrize("name", NAMES)
def test_each_call_has_its_figures_and_its_conversation(name):
    log = read_logs(SAMPLES / name)
    assert log.left_out.keys() <= {"failed", "not_chat"}
    model = "claude-haiku-4-5" if "anthropic" in name else "gemini-2.5-flash" if "gemini" in name else "gpt-4o-mini"
    tokens = (10, 50, 30) if "anthropic" in name else (90, 0, 0)
    assert {(call.model, call.usage.input_parts, call.usage.output_tokens) for call in log} == {(model, tokens, 3)}
    assert name.startswith("pairs") or all(0 < call.seconds < 60 for call in log)
    with_results = sum(call.turn.messages[-1].role == "tool" for call in log)
    assert len({call.conversation for call in log}) == log.calls - with_results


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(SERVED)))
def test_geminis_calls_count_and_cannot_be_decided(name):
    calls = list(read_logs(SAMPLES / name))
    assert {call.turn.obstacle for call in calls} == {GEMINI}
    assert [answer(call.message) for call in calls] == [said for _, said in sent_by("vercel")]
    texts = [(one.role, one.text) for one in calls[3].turn.messages]
    assert texts[:2] == [("system", "You run a shop."), ("user", "Where is order A1")]
    assert (json.loads(texts[3][1]), calls[3].turn.tools[0].name) == ({"result": "shipped"}, "find_order")


def test_bedrocks_calls_count_and_cannot_be_decided(tmp_path):
    [call] = read_logs(write(tmp_path / "log", [BEDROCK]))
    assert [one.text for one in call.turn.messages] == ["Sell.", "Hi", "", "shipped"]
    assert (call.turn.tools[0].parameters, answer(call.message)[1][0].arguments) == ({"type": "object"}, {"id": 1})
    assert (call.lost, call.usage.input_parts) == (("Bedrock's own API, which the proxy doesn't serve",), (10, 50, 0))


@pytest.mark.parametrize("name", [name for name in SERVED if name.startswith(("otel", "openinference", "ai"))])
def test_a_span_reads_the_same_after_langfuse_has_taken_it_in(tmp_path, name):
    path = write(tmp_path / "log", map(ingested, spans_of(name)))
    assert differences(path, app_of(name)) == differences(SAMPLES / name, app_of(name))


@pytest.mark.parametrize("app", ["chat", "responses", "agents", "anthropic"])
def test_openinference_without_the_raw_bodies(tmp_path, app):
    spans = [{k: v for k, v in one.items() if "put.value" not in k} for one in spans_of(f"openinference-{app}.jsonl")]
    assert differences(write(tmp_path / "log", [{"attributes": one} for one in spans]), app) == []


@pytest.mark.parametrize("form", forms())
def test_any_form_reads_in_any_envelope(tmp_path, form):
    """The form's own tool call is the answer too."""
    history, tools = forms()[form]
    expected = sent_by("chat")
    for entry in in_envelopes(history, tools, history[2]):
        *_, call = read_logs(write(tmp_path / "log", [entry]))
        assert (essence(call.turn)[:-1], answer(call.message)) == (expected[6][0][:-1], expected[5][1]), entry


TEXT = {"model": "m", "messages": turns("Hi", system="Sort.")}
FUNCTION = {"name": "f", "description": "Do.", "parameters": {"type": "object"}}
CALLED = {
    "role": "assistant",
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": ""}}],
}
CLAUDE = {"model": "m", "max_tokens": 9, "messages": turns("Hi")}
CLAUDES_TOOLS = {"tools": [{"name": "f", "input_schema": {"type": "object"}}]}
USED = [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]
ITEMS = {"model": "m", "input": "Hi"}
REQUESTS = [
    *(
        (CHAT_COMPLETIONS, TEXT | change)
        for change in (
            {"guardrails": ["pii"]},
            {"never_heard_of": 1},
            {"system": "Sort."},
            {"n": 1, "stop": None, "temperature": 0},
            {"response_format": {"type": "json_object"}},
            {"response_format": {"type": "json_schema", "json_schema": {"description": "d", "schema": {"a": 1}}}},
            {"tools": [{"type": "function", "function": FUNCTION}], "tool_choice": "required"},
            {"tools": [{"type": "function", "function": FUNCTION}], "tool_choice": "none"},
            {"tools": [{"type": "custom", "custom": {"name": "f"}}]},
            {"tools": [{"type": "function", "function": {"name": "f"}}]},
            {"messages": turns([{"type": "text", "text": " a "}, {"type": "text", "text": "b\r\n"}])},
            {"messages": turns([{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "u"}}])},
            {"messages": turns("a", [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "b"}], "c")},
            {"messages": [*turns("a", "b"), {"role": "assistant", "content": "c"}, *turns("d")]},
            {"messages": [*turns("a"), {"role": "assistant", "content": "b", "audio": {"id": "1"}}, *turns("c")]},
            {"messages": [*turns("a"), {"role": "assistant", "function_call": {"name": "f"}}, *turns("c")]},
            {"messages": [*turns("a"), CALLED, {"role": "tool", "tool_call_id": "1", "content": ""}]},
            {"messages": [{"role": "developer", "content": "Sort."}, *turns("a", "b")]},
        )
    ),
    *(
        (MESSAGES, CLAUDE | change)
        for change in (
            {},
            {"max_tokens": 0},
            {"container": "c"},
            {"stop_sequences": ["."]},
            {"system": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
            CLAUDES_TOOLS | {"tool_choice": {"type": "tool", "name": "f"}},
            CLAUDES_TOOLS | {"thinking": {"type": "enabled", "budget_tokens": 1024}},
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            {"messages": turns("a", USED, [{"type": "tool_result", "tool_use_id": "1", "is_error": True}])},
            {"messages": turns([{"type": "image", "source": {}}])},
        )
    ),
    *(
        (RESPONSES, ITEMS | change)
        for change in (
            {"moderation": {"model": "m"}},
            {"previous_response_id": "resp_0"},
            {"tools": [{"type": "function", **FUNCTION}], "tool_choice": {"type": "function", "name": "f"}},
            {"tools": [{"type": "web_search"}]},
            {"input": [*turns("a", "b"), {"role": "assistant", "content": "c"}, *turns("d")]},
        )
    ),
]


@pytest.mark.parametrize(("wire", "body"), REQUESTS)
def test_a_whole_request_has_the_obstacle_that_it_has_in_the_proxy(tmp_path, wire, body):
    completion = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "yes"}}]}
    reply = wire.from_completion(completion, {}, "")
    for entries in with_whole_bodies(wire, body, reply):
        [call] = read_logs(write(tmp_path / "log", entries))
        assert (essence(call.turn), answer(call.message)) == live(wire, body, reply), entries


class Queue(Enum):
    BILLING = "billing"
    TECH = "tech"


class Step(BaseModel):
    queue: Queue = Field(description="Where it goes.")
    note: str | None = None


class Plan(BaseModel):
    first: Step = Field(description="At once.")
    later: list[Step] = []
    maybe: Step | None = None
    default: int = 1


def test_a_class_that_was_parsed_has_the_schema_that_the_sdk_sent(tmp_path):
    observation = sample("langfuse-parse.json")[0]["data"][0]
    observation["metadata"] = {"response_format": json.dumps(Plan.model_json_schema())}
    [call] = read_logs(write(tmp_path / "log", [observation]))
    assert call.turn.schema == {"description": None, **openai.pydantic_function_tool(Plan)["function"]["parameters"]}
