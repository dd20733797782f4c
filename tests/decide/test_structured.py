"""Schemas, forced tools and labels, and the requests that are left to the chat model."""

import asyncio
import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

from pytest_s1a.core.errors import ModelError, NotApplicable
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Move, SiteSettings
from pytest_s1a.models.client import ModelClient, Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.wires import CHAT_COMPLETIONS
from pytest_s1a.wires.errors import WireError
from pytest_s1a.wires.message import read_message
from pytest_s1a.wires.wire import ChatRequest
from tests.decide.routing import CAPTURED, FLAG, TEXT, asking, calling, decidable, menu, record, saying, tool, typed
from tests.servers import Raw, chat_reply

TRIAGE = {"team": "tech", "flags": {"urgent": False}, "mood": "sad"}
PICKS = {"team": "tech", "flags.urgent": ("false", 0.7), "mood": "sad"}
SWITCH = tool("switch", record(on=FLAG))


def written(message):
    return json.loads(
        message["tool_calls"][0]["function"]["arguments"] if "tool_calls" in message else message["content"]
    )


@pytest.mark.parametrize("name", [name for name in CAPTURED if not name.startswith("langgraph")])
def test_typed_output_of_a_framework_takes_no_chat_call(routing, name):
    request = CAPTURED[name]
    routing.picks = {**PICKS, "next": "final_result" if "tool_choice" in request else "answer now"}
    plan, message = routing.take(request)
    assert written(message) == TRIAGE and ("tool_calls" in message) == ("tool_choice" in request)
    assert not routing.chat.requests and plan.certainty == 0.7
    assert len(plan.calls) == len(routing.jev.requests) == 1 + name.endswith("with a tool")
    assert ChatCompletion.model_validate(routing.completion, strict=True).usage.total_tokens == 0
    assert decidable(request, message, copy=False)
    first = routing.completion
    routing.take(request)
    assert routing.completion == first


def test_the_questions_of_a_plain_tool_turn(routing):
    said = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Go."}]},
    ]
    routing.take(asking(tool("switch", record(on=FLAG), description="Switch."), said=said))
    state = {"instructions": "Be brief.", "conversation": [{"role": "user", "text": "Go."}]}
    assert routing.jev.requests[1]["state"] == state
    assert routing.jev.requests[1]["questions"] == {
        "on": {
            "type": "choice",
            "instructions": 'The agent now calls the tool switch. Switch. What should its argument "on" be?',
            "criteria": {"true": None, "false": None},
        }
    }


def test_an_object_that_is_null_does_not_rest_on_its_fields(routing):
    request = asking(response_format=typed(record(refund={"anyOf": [record(full=FLAG), {"type": "null"}]})))
    routing.picks = {"refund": "null", "refund.full": ("true", 0.5)}
    plan, message = routing.take(request, router := routing.router({"escalate_below": 0.8}))
    assert (written(message), plan.certainty) == ({"refund": None}, 0.9)
    routing.picks["refund"] = "(given)"
    plan, message = routing.take(request, router)
    assert (plan.purpose, plan.certainty, len(plan.calls)) == ("escalation", 0.5, 1)
    assert routing.chat.requests[0]["response_format"] == request["response_format"]


@pytest.mark.parametrize("picked", ["note", "answer now"])
def test_a_turn_that_needs_written_text_is_passed_on_whole(routing, picked):
    reply = chat_reply(("note", '{"on":false,"text":"Hi"}'), ("switch", {"on": True}), ("note", {"text": ""}))
    routing.chat.respond = lambda request: reply
    routing.picks = {"next": picked}
    request = asking(SWITCH, tool("note", record(on=FLAG, text=TEXT), strict=True))
    plan, message = routing.take(request)
    assert routing.chat.requests == [{**request, "model": "loopback-chat"}]
    assert (message, len(plan.calls)) == (reply["choices"][0]["message"], 1)


def test_a_reply_that_the_limit_of_tokens_would_cut_is_not_given(routing):
    router = routing.router(sites=lambda turn: SiteSettings(0.0, ["card_payment_fee", "other"]))
    plans = [routing.take(asking(max_tokens=limit), router)[0] for limit in (1, 10)]
    assert [isinstance(plan, Move) for plan in plans] == [False, True]


PICTURE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
WIDE = {"$defs": {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 30} for n in range(6)} | {"6": FLAG}}
LEFT_ALONE = {
    "picture": asking(SWITCH, said=PICTURE),
    "audio out": asking(SWITCH, modalities=["text", "audio"]),
    "n": asking(SWITCH, n=2),
    "logprobs": asking(SWITCH, logprobs=True),
    "custom tool": asking(SWITCH, {"type": "custom", "custom": {"name": "sql"}}),
    "hosted tool": asking(SWITCH, {"type": "web_search"}),
    "twin tools": asking(SWITCH, SWITCH),
    "255 tools": asking(*(tool(f"t{n}", {}) for n in range(255))),
    "prefill": asking(SWITCH, said=[saying("The answer is")]),
    "a moderation": asking(SWITCH, moderation={"model": "omni-moderation-latest"}),
    "a guardrail": asking(SWITCH, guardrails=["pii"]),
    "a stop sequence": asking(SWITCH, stop=["\n"]),
    "a bias": asking(SWITCH, logit_bias={"9642": 100}),
    "a search with its defaults": asking(SWITCH, web_search_options={}),
    "a warming of the cache": asking(SWITCH, prompt_cache_options={"prewarm": True}),
    "a field of next year": asking(SWITCH, something_new="on"),
    "only tools that take text": asking(tool("a", record(x=TEXT))),
    "an unknown tool": asking(SWITCH, tool_choice={"type": "function", "function": {"name": "other"}}),
    "allowed tools": asking(SWITCH, tool_choice={"type": "allowed_tools"}),
    "required free text": asking(tool("a", record(x=TEXT)), tool("b", record(x=TEXT)), tool_choice="required"),
    "any JSON": asking(response_format={"type": "json_object"}),
    "any object": asking(response_format=typed({"type": "object"})),
    "free text": asking(response_format=typed(record(on=FLAG, why=TEXT))),
    "a condition": asking(response_format=typed({**record(on=FLAG), "not": record(on={"const": True})})),
    "another document": asking(response_format=typed(record(on={"$ref": "other.json"}))),
    "itself": asking(response_format=typed(record(["next"], next={"$ref": "#"}))),
    "too wide": asking(response_format=typed({**record(on={"$ref": "#/$defs/0"}), **WIDE})),
    "65 fields": asking(response_format=typed(record(**{f"f{n}": FLAG for n in range(65)}))),
    "names alike": asking(response_format=typed(record(a=record(b=FLAG), **{"a.b": FLAG}))),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_is_left_to_the_chat_model_goes_as_it_came(routing, name):
    plan, _ = routing.take(LEFT_ALONE[name])
    assert routing.chat.requests == [{**LEFT_ALONE[name], "model": "loopback-chat"}]
    assert (routing.jev.requests, plan.certainty, plan.calls) == ([], None, ())


def test_labels_and_thresholds_come_from_the_site(routing):
    sites = {"sure": SiteSettings(0.9, ["yes", "no"]), "unsure": SiteSettings(0.95, {"yes": "Agree.", "no": None})}
    sites |= {"never": SiteSettings(None, ["yes", "no"]), "prose": SiteSettings(0.5)}
    router = routing.router({"escalate_below": 0.99}, sites=lambda turn: sites.get(turn.messages[0].text))
    plan, message = routing.take(asking(said="sure"), router)
    assert (message["content"], plan.certainty, routing.chat.requests) == ("yes", 0.9, [])
    assert decidable(asking(), message, labels=["yes"]) and not decidable(asking(), message)
    purposes = [routing.take(asking(said=said), router)[0].purpose for said in ("unsure", "never", "other", "prose")]
    assert purposes == ["escalation", "site", "site", "text"] and len(routing.jev.requests) == 2
    assert routing.offered("label") == {"yes": "Agree.", "no": None}
    assert isinstance(routing.take(asking(SWITCH, said="prose"), router)[0], Move)


def test_deciding_needs_no_chat_model(routing, project):
    project.go_offline()
    project.use_jev(routing.jev)
    assert isinstance(routing.take(CAPTURED["langchain typed"])[0], Move)
    with pytest.raises(NotApplicable, match="needs a chat model"):
        routing.take(asking(tool("note", record(text=TEXT))))
    assert len(routing.jev.requests) == 1


def test_a_failure_carries_every_call_of_the_turn(routing):
    respond = routing.jev.respond
    routing.jev.respond = lambda request: respond(request) if "next" in request["questions"] else Raw(500)
    with pytest.raises(ModelError) as failure:
        routing.take(asking(SWITCH), routing.router({"retries": 0}))
    assert [call.error is None for call in failure.value.calls] == [True, False]


def test_a_mapping_is_held_to_what_the_request_allows(routing):
    def mapping(state, options):
        return "short", {"bye": {"text": "Bye."}, "elsewhere": {"tool": "other"}, **options}

    for name in ("langchain typed", "pydantic-ai typed"):
        routing.picks = PICKS
        assert written(routing.take(CAPTURED[name], routing.router(mapping=mapping))[1]) == TRIAGE
    assert [request["state"] for request in routing.jev.requests] == ["short", "short"]


WORDS = ["type", "enum", "const", "anyOf", "allOf", "$ref", "properties", "required", "default", "pattern", "format"]
WORDS += ["minimum", "multipleOf", "maxLength", "description", "examples", "function", "name", "text", "role", "x"]
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 2.5, "", "(", "#", "#/properties/x", "string", "integer", "object", "null", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=8,
)
LEAVES = [FLAG, TEXT, {"enum": ["a", 1, None]}, {"type": ["string", "null"], "enum": ["a"]}, {"type": "array"}]
LEAVES += [{"type": "integer", "minimum": 3, "default": 1}, {"type": "number", "multipleOf": 0.5}, {"const": "(given)"}]
LEAVES += [{"type": "string", "pattern": "^A", "maxLength": 4}]
FIELDS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(record, st.sampled_from(["", "x", "xy"]), x=inner, y=inner)
        | st.builds(lambda one: {"anyOf": [one, {"type": "null"}]}, inner)
    ),
    max_leaves=4,
)


def plan_at_random(request, seed=0, copy=True):
    router = Router(ModelClient(Models.find(Registry({"random": {"copy_arguments": copy}}), "random"), seed=seed))
    try:
        plan = asyncio.run(router.plan(ChatRequest.of(CHAT_COMPLETIONS, request)))
    except WireError:
        return None
    assert len(plan.calls) <= 2
    return router.completion(plan)["choices"][0]["message"] if isinstance(plan, Move) else None


@settings(max_examples=200)
@given(st.builds(record, x=FIELDS), st.integers(0, 99))
def test_whatever_is_picked_fits_the_schema_and_is_decidable(schema, seed):
    request = asking(said="Send 2, 7.5 or 12 of A-17 and AB-1234.", response_format=typed(schema))
    if message := plan_at_random(request, seed):
        jsonschema.validate(written(message), schema)
        assert decidable(request, message)


@settings(max_examples=300)
@given(JUNK, st.integers(0, 13), st.booleans())
def test_no_request_is_a_crash(junk, place, copy):
    forced = {"tool_choice": "required"} if copy else {}
    request = [
        *({**asking(SWITCH), key: junk} for key in ("messages", "tools", "tool_choice", "response_format", "n")),
        *(asking(SWITCH, said=[{**saying("Hi"), key: junk}, *asking()["messages"]]) for key in ("role", "content")),
        asking(SWITCH, said=[{"role": "assistant", "tool_calls": junk}, *asking()["messages"]]),
        asking(junk),
        asking(tool("t", junk), **forced),
        asking(tool("t", record(x=junk)), said="A-17, 3", **forced),
        asking(tool("t", record(x={**TEXT, **junk} if isinstance(junk, dict) else junk)), said="A-17, 3", **forced),
        asking(response_format=typed(junk)),
        asking(tool("t", {**record(x=FLAG), "required": junk}), **forced),
    ][place]
    message = plan_at_random(request, copy=copy)
    assert not (message and copy) or decidable(request, message)
    assert message is None or not decidable(request, {"tool_calls": [junk]})


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (calling("t", {"x": 1, "y": None}), {**calling("t", '{ "x": 1.0 }'), "content": "One moment."}, True),
        (calling("t", {"x": 1}), calling("t", {"x": True}), False),
        (calling("t", {"x": 1}), calling("t", {"x": "1"}), False),
        (calling("t", {}), calling("u", {}), False),
        (calling("t", {}), calling("t", "{"), False),
        (calling("t", {}), chat_reply(("t", {}), ("t", {}))["choices"][0]["message"], False),
        (calling("t", {}), saying(""), False),
        (saying({"a": 1, "b": [2]}), saying('{"b":[2],"a":1}'), True),
        (saying("yes\n"), {"content": [{"type": "text", "text": "yes"}]}, True),
        (saying("yes"), saying("**Yes.**"), True),
        (saying("yes"), saying("no"), False),
        (
            chat_reply(("t", {}), ("u", {}))["choices"][0]["message"],
            chat_reply(("u", {}), ("t", {}))["choices"][0]["message"],
            True,
        ),
        (saying(""), saying({}), False),
    ],
)
def test_which_answers_are_the_same(a, b, same):
    is_json = "{" in str(b["content"])
    offered = menu(asking(response_format=typed(record(a=FLAG))) if is_json else asking(), labels=["yes", "no"])
    assert (offered.compared(read_message(a)) == offered.compared(read_message(b))) == same
