"""Scales, lists, filled fields and frames."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.audit.sites.answers import learn_form
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.fields import compose, flatten
from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.turn import ANSWER, SiteSettings
from pytest_s1a.wires.message import Message
from tests.decide.routing import TEXT, asking, decidable, on_chat, record, saying, typed

TAGS = {"type": "array", "items": {"enum": ["a", "b", "c"]}}
PLAIN = read_turn(on_chat(asking()))


def menu_of(schema, **form):
    turn = read_turn(on_chat(asking(response_format=typed(schema))))
    return Menu(turn, SiteSettings(0.0, form=AnswerForm(**form)), copy=False)


def said(value):
    return Message("assistant", value if isinstance(value, str) else json.dumps(value))


def learnt(texts, fill=()):
    form, free = learn_form(PLAIN, list(map(said, texts)))
    saved = AnswerForm.read(form.table | {"fill": fill})
    return Menu(PLAIN, SiteSettings(0.0, form=saved), copy=False), free


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"type": "integer", "minimum": 1, "maximum": 5}, 5, True),
        ({"type": "integer", "minimum": 1, "exclusiveMaximum": 5}, 5, False),
        ({"type": "integer", "minimum": 0, "maximum": 100}, 5, False),
        (TAGS, ["c", "a"], True),
        (TAGS, [], True),
        (TAGS, ["a", "z"], False),
        (TAGS, ["a", "a"], False),
        (TAGS | {"maxItems": 1}, ["a", "b"], False),
        (TAGS | {"minItems": 2, "maxItems": 2}, ["c", "a"], False),
        (TAGS | {"description": "The likeliest first."}, ["c", "a"], False),
        ({"type": "array", "items": TEXT}, ["a"], False),
    ],
)
def test_what_a_scale_and_a_list_can_give(schema, value, expected):
    assert decidable(asking(response_format=typed(record(x=schema))), saying({"x": value}), copy=False) is expected


def test_a_list_is_compared_in_any_order_and_a_filled_field_not_at_all():
    menu = menu_of(record(why=TEXT, tags=TAGS), fill=["why"])
    replies = [{"why": "x", "tags": ["a", "b"]}, {"why": "y", "tags": ["b", "a"]}, {"why": "x", "tags": ["a"]}]
    first, same, other = (menu.compared(said(one)) for one in replies)
    assert first == same != other


NUMBERS = st.fixed_dictionaries(
    {"type": st.sampled_from(["number", "integer"])},
    optional=dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "multipleOf"], st.integers(1, 12)),
)
LISTS = st.fixed_dictionaries({}, optional=dict.fromkeys(["minItems", "maxItems"], st.integers(0, 3))).map(TAGS.__or__)


@given(NUMBERS | LISTS | st.sampled_from([TEXT, TEXT | {"minLength": 1}]), st.booleans(), st.floats(0, 1), st.randoms())
def test_whatever_is_picked_and_filled_keeps_the_schema(field, is_filled, probability, rng):
    shape = menu_of(record(x=field), fill=["x"] * is_filled).shape(ANSWER)
    if shape is not None:
        picked = {one.name: rng.choice(list(one.values)) for one in flatten(shape.fields)}
        if (values := compose(shape.fields, picked, probability)) is not None:
            jsonschema.validate(values, record(x=field))


@pytest.mark.parametrize(
    ("frame", "fill", "served"),
    [
        ("WHY\n\nAnswer: LABEL", ["reasoning"], "\n\nAnswer: billing"),
        ("**Category:** LABEL\n**Reason:** WHY", ["reason"], "**Category:** billing\n**Reason:** "),
        ("WHY\nLABEL", ["reasoning"], "\nbilling"),
        ("WHY\nRating: [[LABEL]]", ["reasoning"], "\nRating: [[billing]]"),
        ('WHY\n```json\n{"queue": "LABEL"}\n```', ["reasoning"], '\n```json\n{"queue": "billing"}\n```'),
        ("<think>WHY</think>\nLABEL", ["think"], "<think></think>\nbilling"),
        ('{"a": {"queue": "LABEL"}, "note": "WHY"}', ["note"], '{"a": {"queue": "billing"}, "note": ""}'),
    ],
)
def test_a_frame_is_learnt_despite_refusals_and_is_decided_only_with_fill(frame, fill, served):
    texts = [frame.replace("WHY", f"See case {n}.").replace("LABEL", ("billing", "tech")[n % 2]) for n in range(40)]
    menu, free = learnt([*texts, "I can't help with that."])
    assert [name.rpartition(".")[2] for name in free] == fill and not menu.can_give(said(texts[0]))
    menu, _ = learnt([*texts, "I can't help with that."], fill)
    assert [menu.can_give(said(text)) for text in (texts[0], "I can't help with that.")] == [True, False]
    shape = menu.shape(ANSWER)
    assert (
        shape.render(compose(shape.fields, {one.name: next(iter(one.values)) for one in flatten(shape.fields)})).text
        == served
    )
    assert menu.compared(said(served)) == menu.compared(said(texts[0])) != menu.compared(said(texts[1]))


def first_reply(menu, probability=1.0, pick=0):
    shape = menu.shape(ANSWER)
    picked = {one.name: list(one.values)[pick * (len(one.values) > 1)] for one in flatten(shape.fields)}
    return shape.render(compose(shape.fields, picked, probability)).text


@pytest.mark.parametrize(
    ("logged", "served"), [("3 4 5", "5"), ("85.5 99.9", "90.0"), ("0.6 0.95", "0.9"), ("80% 99%", "90%")]
)
def test_a_filled_number_keeps_the_scale_of_the_log(logged, served):
    texts = [f"Queue: {queue}\nConfidence: {number}" for queue in "aabb" for number in logged.split()]
    assert first_reply(learnt(texts, ["confidence"])[0], 0.9) == f"Queue: a\nConfidence: {served}"


def test_a_list_is_a_set_unless_the_log_shows_a_ranking_and_keeps_the_logs_order():
    def lists(*texts, prompt=""):
        form, _ = learn_form(PLAIN, [said(list(text)) for text in texts * 5], prompt)
        return Menu(PLAIN, SiteSettings(0.0, form=form), copy=False)

    assert lists("ab", "bc", "ca").shape(ANSWER) is None
    assert lists("ab", "ba", "c", prompt="List the queues, best first.").shape(ANSWER) is None
    assert lists("ab", "ba", "c").can_give(said(["b", "a"]))
    assert json.loads(first_reply(lists("zy", "yx", "z"))) == ["z", "y", "x"]


@given(st.lists(st.text('<>/a:{}[]#"1 \n`', max_size=14), min_size=1, max_size=3))
def test_any_answers_give_a_form_that_can_be_saved_and_used(texts):
    menu, _ = learnt(texts * 2)
    assert all(isinstance(menu.can_give(said(text)), bool) and menu.compared(said(text)) is not None for text in texts)
