"""copy_arguments: which values are offered, and what comes of a pick."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.decide.candidates import MAX_CANDIDATES, Candidates
from pytest_s1a.decide.mentions import MAX_CHARACTERS, MAX_MENTIONS, mentions
from pytest_s1a.decide.turn import Message
from tests.decide.routing import CAPTURED, FLAG, TEXT, asking, calling, decidable, record, saying, tool
from tests.servers import chat_reply

COPYING = {"copy_arguments": True}
NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
REFUND = tool("refund", record(order=TEXT, amount=NUMBER, full=FLAG))
SAID = [
    {"role": "user", "content": "Refund what I paid for A-17."},
    calling("find", {"order": "A-17"}),
    {"role": "tool", "content": json.dumps([{"order": "B-2", "paid": 19.5, "zip": "02134"}])},
]


def offered(schema, *texts, role="user", name="x"):
    return [value for value, _ in Candidates([Message(role, text) for text in texts]).offer(name, [schema])]


def test_values_are_copied_with_their_types(routing):
    routing.picks = {"order": "A-17", "amount": ("19.5", 0.8)}
    plan, message = routing.take(asking(REFUND, said=SAID), routing.router(COPYING))
    assert message["tool_calls"][0]["function"]["arguments"] == '{"order": "A-17", "amount": 19.5, "full": true}'
    assert (plan.certainty, len(plan.calls), routing.chat.requests) == (0.8, 2, [])
    assert list(routing.offered("order")) == ["B-2", "02134", "A-17", "(none of these)"]
    assert routing.offered("amount")["19.5"] == "tool: paid (order: B-2)"


@pytest.mark.parametrize(("picked", "purpose"), [("(none of these)", "value"), (("19.5", 0.6), "escalation")])
def test_a_missing_or_unsure_value_goes_to_the_chat_model(routing, picked, purpose):
    routing.picks = {"amount": picked}
    routing.chat.respond = lambda request: chat_reply(("refund", {"order": "A-17", "amount": 9, "full": False}))
    plan, message = routing.take(asking(REFUND, said=SAID), routing.router({**COPYING, "escalate_below": 0.7}))
    assert plan.purpose == purpose
    assert message == calling("refund", {"order": "A-17", "amount": 9, "full": False})


def test_nothing_is_copied_where_the_chat_model_is_needed_anyway(routing):
    routing.chat.respond = lambda request: chat_reply(("t", {}))
    for other in ({"type": "array"}, {"type": "string", "format": "email"}):
        plan, _ = routing.take(asking(tool("t", record(order=TEXT, other=other)), said=SAID), routing.router(COPYING))
        assert (plan.purpose, len(plan.calls)) == ("text", 0)


@pytest.mark.parametrize(
    ("name", "picks", "rest"),
    [
        ("langgraph with a tool", {"note": "(not given)", "limit": "(not given)"}, {}),
        ("pydantic-ai typed with a tool", {"note": "(not given)", "limit": "(not given)"}, {}),
        ("openai-agents typed with a tool", {"note": "null", "limit": "5"}, {"note": None, "limit": 5}),
    ],
)
def test_optional_arguments_as_frameworks_write_them(routing, name, picks, rest):
    routing.picks = {"order_id": "A-17", **picks}
    _, message = routing.take(CAPTURED[name], routing.router(COPYING))
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"order_id": "A-17", **rest}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("My order is #W123.", "#W123"),
        ("My order is #W123.", "W123"),
        ("Write to a.b+c@example.org, please.", "a.b+c@example.org"),
        ("It is at (https://example.org/a?b=1).", "https://example.org/a?b=1"),
        ("Now open ./src/app.py and look.", "./src/app.py"),
        ("From 2025-03-01T10:00:00Z on, please.", "2025-03-01T10:00:00Z"),
        ("Send it to 12 Main Street, Springfield, IL 62701 by noon.", "12 Main Street"),
        ("Send it to 12 Main Street, Springfield, IL 62701 by noon.", "12 Main Street, Springfield, IL 62701"),
        ("Call me on +44 20 7946 0958 after six.", "+44 20 7946 0958"),
        ("Is it raining in São Paulo today?", "São Paulo"),
        ("Ask Mary O'Brien about it.", "Mary O'Brien"),
        ("What is Paris's weather like?", "Paris"),
        ('Search for "red shoes" in the shop.', "red shoes"),
        ("{'status': 'on hold', 'by': 'kim'}", "on hold"),
        ("请取消订单A123的配送，谢谢 你 们 了", "A123"),
        ("paris", "paris"),
    ],
)
def test_what_reads_like_a_value(text, value):
    assert value in offered(TEXT, text)


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (NUMBER, [1234.5, -3, 2.0, 40]),
        (INTEGER, [-3, 2, 40]),
        ({**INTEGER, "minimum": 0, "multipleOf": 20}, [40]),
        ({**TEXT, "format": "date"}, ["2025-02-28"]),
        ({**TEXT, "pattern": r"^\p{Lu}-\d+$"}, ["A-17"]),
        ({**TEXT, "pattern": "^(?!x)"}, []),
        ({**TEXT, "pattern": r"^(\w+)+!$"}, []),
    ],
)
def test_the_schema_filters(schema, values):
    text = "pay $1,234.50, -3, 2.0, 40, 007, 1.234,56 or 0.12345678901234567890 for A-17 on 2025-02-28 or 2025-02-30 "
    assert repr(offered(schema, text + "a1" * 40)) == repr(values)


def test_among_too_many_those_stay_that_are_like_the_argument():
    old = json.dumps({"invoices": ["first"], "other": "QX9Z"})
    new = json.dumps([f"item-{n}" for n in range(100)])
    values = offered({**TEXT, "description": "Such as 'AB12'."}, old, new, role="tool", name="invoiceId")
    assert values == [*(f"item-{n}" for n in range(MAX_CANDIDATES - 2)), "first", "QX9Z"]


@given(st.text("aAB19 .,-#@/'\"\n_:", max_size=40))
def test_no_value_is_made_up(text):
    assert all(value in text for value in offered(TEXT, text))
    digits = text.replace(",", "")
    assert all(str(abs(value)).removesuffix(".0").removeprefix("0") in digits for value in offered(NUMBER, text))


def test_a_huge_result_hides_no_earlier_value_and_is_not_cut_within_one():
    huge = "x" * (MAX_CHARACTERS - 6) + " ID-123456789 " + "y " * 1_000_000
    assert offered(TEXT, "It is order A-17 that I mean.", huge) == ["A-17"]
    assert len(mentions([Message("tool", json.dumps(list(range(5_000))))] * 10_000)) == MAX_MENTIONS


@pytest.mark.parametrize(
    ("logged", "copied"),
    [
        (calling("refund", {"order": "A-17", "amount": 19.5, "full": False}), True),
        (calling("refund", {"order": "a-17", "amount": 19.5, "full": False}), False),
        (calling("refund", {"order": "A-17", "amount": "19.5", "full": False}), False),
        (calling("refund", {"order": "A-17", "amount": 19.5, "full": 0}), False),
        (calling("refund", {"order": None, "amount": 19.5, "full": False}), False),
        (calling("refund", {"order": "A-17", "amount": 19.5}), False),
        (calling("refund", {"order": "A-17", "amount": 19.5, "full": False, "why": "A-17"}), False),
        (
            chat_reply(*[("refund", {"order": "A-17", "amount": 19.5, "full": False})] * 2)["choices"][0]["message"],
            False,
        ),
        (calling("find", {"order": "A-17"}), False),
        (saying("A-17"), False),
    ],
)
def test_which_logged_answers_are_decidable(logged, copied):
    request = asking(REFUND, said=SAID)
    assert (decidable(request, logged), decidable(request, logged, copy=False)) == (copied, False)
