"""A request is decided only if every field in it is known to be harmless, on each wire."""

import copy
import typing

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from pytest_s1a.decide.requests import MAX_CHARACTERS, read_turn
from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES
from pytest_s1a.wires.wire import ChatRequest

SCHEMA = {"type": "object"}
CALL = {"name": "look", "arguments": "{}"}
REQUESTS = {
    CHAT_COMPLETIONS: {
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "Route."}]},
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": CALL}]},
            {"role": "tool", "tool_call_id": "c", "content": "Done."},
        ],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "prompt_cache_options": {"ttl": "30m"},
    },
    RESPONSES: {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Route."}]},
            {"type": "function_call", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "Done."}]},
        ],
        "tools": [{"type": "function", "name": "look", "parameters": SCHEMA}],
        "tool_choice": {"type": "function", "name": "look"},
        "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
        "reasoning": {"effort": "low"},
        "prompt_cache_options": {"ttl": "30m"},
    },
    MESSAGES: {
        "system": [{"type": "text", "text": "Route."}],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": SCHEMA}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Done."}]},
        ],
        "tools": [{"name": "look", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "look"},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
}
on_each_wire = pytest.mark.parametrize("wire", REQUESTS, ids=lambda wire: wire.ROUTE)


def obstacle(wire, body):
    return read_turn(ChatRequest.of(wire, body)).obstacle


def objects_in(value):
    """Every object that the app wrote, but a schema. An assistant's turn on OpenAI's wires is the provider's echo."""
    if isinstance(value, dict):
        if value == SCHEMA or "tool_calls" in value or value.get("type") == "function_call":
            return
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(member)


@on_each_wire
@pytest.mark.parametrize("value", [True, False, 0, {}, "on"])
def test_a_new_field_anywhere_is_named_as_the_obstacle(wire, value):
    body = copy.deepcopy(REQUESTS[wire])
    assert obstacle(wire, body) is None
    for holder in list(objects_in(body)):
        holder["invented"] = value
        assert "invented" in str(obstacle(wire, body)), holder
        holder["invented"] = None
        assert obstacle(wire, body) is None


ON_OPENAI = """model metadata store user safety_identifier service_tier stream_options temperature top_p
parallel_tool_calls prompt_cache_key prompt_cache_retention """


@pytest.mark.parametrize(
    ("wire", "fields", "harmless"),
    [
        (
            CHAT_COMPLETIONS,
            CompletionCreateParamsBase,
            ON_OPENAI + "max_tokens max_completion_tokens seed frequency_penalty presence_penalty reasoning_effort "
            "verbosity",
        ),
        (
            RESPONSES,
            ResponseCreateParamsBase,
            ON_OPENAI + "instructions max_output_tokens max_tool_calls storage_routing truncation",
        ),
        (MESSAGES, MessageCreateParamsBase, "model metadata max_tokens service_tier speed cache_control"),
    ],
    ids=["chat", "responses", "messages"],
)
def test_of_the_fields_that_an_sdk_can_send_only_these_are_decided(wire, fields, harmless):
    body = REQUESTS[wire]
    values = {"stream_options": {"include_usage": True}, "thinking": {"type": "on"}, "include": ["on"]}
    others = typing.get_type_hints(fields).keys() - body.keys()
    decided = {name for name in others if obstacle(wire, body | {name: values.get(name, "on")}) is None}
    assert decided == set(harmless.split())


@pytest.mark.parametrize(
    ("wire", "part", "named"),
    [
        (CHAT_COMPLETIONS, {"n": 1, "logprobs": False, "logit_bias": {}, "stop": [], "top_logprobs": 0}, None),
        (RESPONSES, {"background": False, "top_logprobs": 0, "include": ["reasoning.encrypted_content"]}, None),
        (CHAT_COMPLETIONS, {"metadata": {"guardrails": ["pii"]}}, "metadata.guardrails"),
        (MESSAGES, {"metadata": {"guardrails": ["pii"]}}, "metadata.guardrails"),
        (RESPONSES, {"prompt_cache_options": {"prewarm": True}}, "prompt_cache_options.prewarm"),
        (RESPONSES, {"moderation": {}}, "moderation"),
        (MESSAGES, {"stop_sequences": ["END"]}, "stop"),
    ],
)
def test_a_known_field_is_harmless_only_at_some_values(wire, part, named):
    assert obstacle(wire, REQUESTS[wire] | part) == named


def test_a_conversation_that_no_decision_model_could_read_is_not_put_to_one():
    asked = [{"role": "user", "content": "x" * (MAX_CHARACTERS + more)} for more in (0, 1)]
    found = [obstacle(CHAT_COMPLETIONS, {"messages": [message]}) for message in asked]
    assert found == [None, "over 2,000,000 characters"]
