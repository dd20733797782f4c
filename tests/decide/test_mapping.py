"""From tools to questions, through SlotModel as production uses it."""

import asyncio
import enum
import json
from typing import Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytest_s1a
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.fields import LEFT_OUT
from pytest_s1a.decide.shapes import tool_call
from pytest_s1a.decide.turn import Tool
from tests.runners.own_agents import writing
from tests.servers import chat_reply, picking


def tool(schema, *, required=True):
    return Tool("t", "", {"type": "object", "properties": {"x": schema}, "required": ["x"] * required})


def offered_for(schema):
    shape = tool_call.detect(tool(schema), {}, None, AnswerForm())
    return shape and shape.fields[0].values


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        ({"type": "boolean"}, {"true": True, "false": False}),
        ({"type": ["boolean", "null"]}, {"true": True, "false": False, "null": None}),
        ({"enum": [1, 2.5, ""]}, {"1": 1, "2.5": 2.5, '""': ""}),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, {"a": "a", "b": "b"}),
        ({"anyOf": [{"enum": ["a"]}, {"type": "string"}]}, None),
        ({"type": "array", "items": {"type": "string"}}, None),
        ({"type": "integer"}, None),
        ({"enum": [1, "1"]}, None),
        ({"enum": list(range(256))}, None),
        ({"enum": []}, None),
        ({"$ref": "#/properties/x"}, None),
        ({"$ref": "#/nowhere"}, None),
        (True, None),
    ],
)
def test_which_arguments_are_choices(schema, values):
    assert offered_for(schema) == values


def test_a_schema_from_pydantic():
    class Arguments(pydantic.BaseModel):
        size: enum.Enum("Size", {"S": "small", "L": "large"})
        mood: Literal["glad", "sad"] | None = None
        note: str = ""

    schema = Arguments.model_json_schema()
    assert tool_call.detect(Tool("t", "", schema), {}, None, AnswerForm()) is None
    assert [one.values for one in tool_call.detect(Tool("t", "", schema), {"note": ""}, None, AnswerForm()).fields] == [
        {"small": "small", "large": "large"},
        {"glad": "glad", "sad": "sad", "(not given)": LEFT_OUT},
    ]


def test_arguments_without_names_are_free_text():
    shapes = [
        tool_call.detect(Tool("t", "", {"additionalProperties": more}), {}, None, AnswerForm())
        for more in (True, False)
    ]
    assert shapes[0] is None and shapes[1].fields == []


@given(st.lists(st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "1", "true", "a"]), min_size=1))
def test_an_enum_is_offered_whole_unless_two_values_read_alike(values):
    offered = offered_for({"enum": values})
    distinct = set(map(repr, values))
    ambiguous = {"1", "'1'"} <= distinct or {"True", "'true'"} <= distinct
    assert (offered and set(map(repr, offered.values()))) == (None if ambiguous else distinct)


TOOLS = [
    {"name": "look", "description": "Look.", "parameters": {}},
    {"name": "write", "description": "Write.", "parameters": tool({"type": "string"}).parameters},
    {"name": "flag", "description": "Flag.", "parameters": tool({"type": "boolean"}, required=False).parameters},
]
TOOLS = [{"type": "function", "function": function} for function in TOOLS]


@pytest.fixture
def ask(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    chat_server.respond = writing

    def ask(mapping=None, tools=TOOLS, **options):
        return asyncio.run(pytest_s1a.SlotModel("jev", mapping=mapping).invoke("Go.", tools=tools, **options))

    return ask


def call_of(answer):
    (call,) = answer.tool_calls
    return call.name, json.loads(call.arguments)


def test_an_optional_argument_can_be_left_out(ask, jev_server):
    jev_server.respond = picking(lambda state, question: "flag" if "flag" in question["criteria"] else "(not given)")
    assert call_of(ask()) == ("flag", {})


def test_a_mapping_can_do_without_the_chat_model(ask, project, jev_server):
    project.go_offline()
    project.use_jev(jev_server)

    async def whole_call(state, options):
        return "short", {"greet": {"description": "Greet.", "tool": "write", "arguments": {"x": "hi"}}, **options}

    assert call_of(ask(whole_call)) == ("write", {"x": "hi"})
    (request,) = jev_server.requests
    assert (request["state"], request["questions"]["next"]["criteria"]["greet"]) == ("short", "Greet.")
    assert ask(lambda state, options: (state, {"bye": {"text": "Bye."}})).content == "Bye."

    for mapping in (None, lambda state, options: (state, {"write": None, "answer now": None})):
        with pytest.raises(pytest_s1a.S1AError, match="Set OPENAI_API_KEY"):
            ask(mapping, tools=TOOLS[1:2])
    assert len(jev_server.requests) == 2


def test_turns_that_are_no_choice_go_to_the_chat_model(ask, jev_server):
    assert call_of(ask(lambda state, options: None)) == ("look", {})
    assert ask(tools=None).content == ask(tool_choice="none").content == "Bye."
    assert not jev_server.requests


@pytest.mark.parametrize(
    ("mapped", "message"),
    [
        ({"look": None}, "must return a state and a dict"),
        (("state", {}), "at least one option"),
        (({1, 2}, {"look": None}), "state isn't JSON"),
        (("state", {"lok": "Look."}), 'Did you mean "look"'),
        (("state", {"a": {"tool": "look", "text": "both"}}), "must be a description, or a dict"),
        (("state", {"a": {"tool": "look", "args": {}}}), "must be a description, or a dict"),
        (("state", {str(n): {"text": ""} for n in range(256)}), "256 options"),
    ],
)
def test_a_bad_mapping_is_named_before_any_call(ask, jev_server, mapped, message):
    with pytest.raises(pytest_s1a.S1AError, match=message):
        ask(lambda state, options: mapped)
    assert not jev_server.requests


def test_a_model_is_given_by_its_name():
    with pytest.raises(pytest_s1a.S1AError, match='takes a name, such as "jev", not dict'):
        pytest_s1a.SlotModel({"kind": "jev"})


def test_conversations_share_one_model(ask, jev_server, chat_server):
    def pick(state, question):
        number = int(state["conversation"][0]["text"])
        return ["write", "flag"][number % 2] if "flag" in question["criteria"] else str(number % 4 == 1).lower()

    jev_server.respond, jev_server.delay = picking(pick), 0.02
    chat_server.respond = lambda request: chat_reply(("write", {"x": request["messages"][0]["content"]}))
    model = pytest_s1a.SlotModel("jev")

    async def together():
        return await asyncio.gather(*(model.invoke(str(number), tools=TOOLS) for number in range(8)))

    answers = asyncio.run(together())
    wanted = [("flag", {"x": n % 4 == 1}) if n % 2 else ("write", {"x": str(n)}) for n in range(8)]
    assert list(map(call_of, answers)) == wanted
    assert len({answer.tool_calls[0].id for answer in answers[1::2]}) == 4
