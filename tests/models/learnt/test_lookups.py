"""The look-up model's parts: where values stand, what may be saved, and its trees."""

import json
import random

import msgspec
import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from pytest_s1a.decide.events import read_conversation
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.varying import varying_text
from pytest_s1a.models.learnt.lookups import fitting
from pytest_s1a.models.learnt.lookups.calls import Lookup
from pytest_s1a.models.learnt.lookups.mining import Example, find_patterns
from pytest_s1a.wires.message import ToolCall
from tests.decide.routing import on_chat
from tests.servers import chat_reply


def talk(said, *exchanges, pasted=()):
    """Each exchange is a tool's name, its arguments and its result."""
    messages = [{"role": "user", "content": said}]
    for name, arguments, result in exchanges:
        messages.append(chat_reply((name, arguments))["choices"][0]["message"])
        messages.append({"role": "tool", "tool_call_id": "call_0", "content": json.dumps(result)})
    return read_conversation(read_turn(on_chat({"messages": messages})), Slots(texts=list(pasted)))


def learn(pairs, schema="{}"):
    """Each pair is a conversation and the arguments of the call of `get` that follows it."""
    examples = [Example(one, [Lookup.of(ToolCall("get", passed))], str(n)) for n, (one, passed) in enumerate(pairs)]
    return find_patterns(examples, {"get": schema})


def offered(patterns, conversation):
    options = (option for pattern in patterns for option in conversation.options(pattern))
    return [call.call.arguments for option in options for call in option.calls]


def test_the_arguments_of_a_call_come_from_one_item_and_those_around_it():
    def trip(n):
        legs = [{"flight": f"F{n}{leg}", "date": f"2026-01-{n + 10}T0{leg}"} for leg in range(2)]
        calls = [{"trip": f"T{n}", **leg} for leg in legs]
        return talk("Hello.", ("trip", {}, {"id": f"T{n}", "legs": legs})), calls

    patterns = learn((conversation, calls[n % 2]) for n, (conversation, calls) in enumerate(map(trip, range(4))))
    conversation, calls = trip(9)
    assert offered(patterns, conversation) == calls


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: f"{rng.getrandbits(64):016x}",
        lambda rng: "cus_" + "".join(rng.choices("abcXYZ123", k=12)) + "a1",
        lambda rng: f"{'.'.join(rng.choices(['ann', 'Bo', 'c3'], k=rng.randint(1, 3)))}@example.com",
        lambda rng: f"#{rng.randrange(1000, 9999)}",
        lambda rng: rng.randrange(10**6),
    ],
)
@pytest.mark.parametrize("sentence", ["It is {}, thank you very much.", "我的号码是{}，谢谢。"])
def test_ids_of_one_kind_are_found_in_any_text(make, sentence):
    rng = random.Random(0)
    ids = [make(rng) for _ in range(30)]
    patterns = learn((talk(sentence.format(id)), {"id": id}) for id in ids[:4])
    assert all(offered(patterns, talk(sentence.format(id))) == [{"id": id}] for id in ids[4:])


def test_an_id_may_be_pasted_into_the_prompt():
    patterns = learn((talk("Hello.", pasted=[f"The user is U{n}."]), {"id": f"U{n}"}) for n in range(4))
    assert offered(patterns, talk("Hello.", pasted=["The user is U9."])) == [{"id": "U9"}]


def test_no_users_id_is_saved_however_often_it_recurs():
    one_user = learn([(talk("I am dev_1, as always."), {"id": "dev_1", "limit": 10})] * 9)
    assert offered(one_user, talk("I am ann_2, and new.")) == [{"id": "ann_2", "limit": 10}]
    unsaid = learn([(talk("Hello."), {"id": f"user_{max(n, 3)}"}) for n in range(9)])
    saved = msgspec.json.encode([one_user, unsaid])
    assert b"dev_" not in saved and b"user_" not in saved


def test_a_value_that_the_schema_lists_is_a_constant_however_rare():
    pairs = [(talk("Hello."), {"kind": kind}) for kind in ["open", "shut", "lost"] * 3]
    found = offered(learn(pairs, json.dumps({"enum": ["open", "shut"]})), talk("Hello."))
    assert found == [{"kind": "open"}, {"kind": "shut"}]


def test_no_call_is_offered_again_before_the_user_has_spoken():
    patterns = learn([(talk(f"Is J{n} done yet?"), {"id": f"J{n}"}) for n in range(4)])
    assert offered(patterns, talk("Is J9 done yet?")) == [{"id": "J9"}]
    assert offered(patterns, talk("Is J9 done yet?", ("get", {"id": "J9"}, {"done": False}))) == []


def test_text_beside_a_call_is_not_read_since_a_decided_turn_has_none():
    def read(beside):
        call = chat_reply(("get", {"id": "J9"}))["choices"][0]["message"] | {"content": beside}
        result = {"role": "tool", "tool_call_id": "call_0", "content": "{}"}
        messages = [{"role": "user", "content": "Is J9 done?"}, call, result]
        turn = read_turn(on_chat({"messages": messages}))
        found = read_conversation(turn, None)
        text = varying_text(turn, Slots(said=["Is J9 done?"], has_history=True))
        return text, found.features, [(event.text, event.places) for event in found.events]

    assert read("I will check J9, and then J10.") == read(None)


def test_the_saved_trees_give_scikit_learns_probabilities(monkeypatch):
    fitted = []
    fit = GradientBoostingClassifier.fit
    monkeypatch.setattr(GradientBoostingClassifier, "fit", lambda *given: fitted.append(fit(*given)) or fitted[0])
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(0, 5, (600, 3)), rng.normal(size=600)].astype(np.float32)
    trees = fitting._fit_trees(rows[:300], (rows[:, 0] + rows[:, 3] + rng.normal(size=600) > 3)[:300])
    assert trees.predict(rows) == pytest.approx(fitted[0].predict_proba(rows)[:, 1], abs=1e-5)
