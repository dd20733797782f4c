import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import Question
from pytest_s1a.core.errors import ModelError
from pytest_s1a.models.validation import read_answers
from tests.servers import answer
from tests.strategies import with_one_value_replaced

ABC = Question("choice", "Which?", {"a": None, "b": "second", "c": None})
LEVELS = Question("score", "How much?", ["none", "some", "all"])
YES_NO = Question("noul", "Is it?")


def read(question, **raw):
    return read_answers({"q": question}, {"answers": {"q": {"type": question.type, **raw}}})["q"]


@pytest.mark.parametrize(
    ("choice", "probabilities"),
    [
        ("a", {"a": 0.5, "b": 0.3, "c": 0.19}),
        ("b", {"a": 0, "b": 1, "c": 0}),
        ("c", {"c": 0.8, "a": 0.1, "b": 0.1}),
        ("a", {"a": 0.49, "b": 0.5, "c": 0.01}),
    ],
    ids=["total 0.99", "integers", "another order", "a hundredth below its rival"],
)
def test_what_jev_really_sends_is_accepted_and_kept_raw(choice, probabilities):
    checked = read(ABC, choice=choice, probabilities=probabilities, confidence=0.3)
    assert (checked.key, checked.probabilities, checked.confidence) == (choice, probabilities, 0.3)
    assert list(checked.probabilities) == ["a", "b", "c"] and checked.top == max(probabilities.values())


def test_forty_rounded_options_may_total_096_but_two_hundred_zeros_may_not():
    forty = {str(n): 0.02 for n in range(39)} | {"best": 0.18}
    assert read(Question("choice", None, dict.fromkeys(forty)), choice="best", probabilities=forty).key == "best"
    zeros = {str(n): 0 for n in range(200)}
    with pytest.raises(ModelError, match="total 0"):
        read(Question("choice", None, dict.fromkeys(zeros)), choice="0", probabilities=zeros)


@pytest.mark.parametrize(
    ("choice", "probabilities", "message"),
    [
        ("a", {"a": 0, "b": 0, "c": 0}, "total 0"),
        ("a", {"a": math.nan, "b": 0.5, "c": 0.5}, "nan"),
        ("a", {"a": 1.2, "b": -0.2, "c": 0}, "from 0 to 1"),
        ("a", {"a": True, "b": 0, "c": 0}, "from 0 to 1"),
        ("a", {"a": 0.5, "b": 0.5}, "no probability for"),
        ("a", {"a": 0.5, "b": 0.5, "c": 0, "d": 0}, "wasn't offered"),
        ("d", {"a": 0.5, "b": 0.5, "c": 0}, "wasn't offered"),
        ("c", {"a": 0.9, "b": 0.05, "c": 0.05}, "the best has 0.9"),
    ],
)
def test_an_invalid_choice_is_an_error(choice, probabilities, message):
    with pytest.raises(ModelError, match=message):
        read(ABC, choice=choice, probabilities=probabilities)


def test_a_noul_or_a_score_has_no_key_when_tied():
    assert [read(YES_NO, noul=p).key for p in (0, 0.49, 0.5, 0.51, 1)] == ["false", "false", None, "true", "true"]
    assert read(LEVELS, score=0.28, probabilities={"0": 0.73, "1": 0.27, "2": 0}).key == "0"
    assert read(LEVELS, score=0.5, probabilities={"0": 0.5, "1": 0.5, "2": 0}).key is None


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=20))
def test_any_distribution_rounded_to_two_decimals_is_accepted(weights):
    rounded = {str(n): round(weight / sum(weights), 2) for n, weight in enumerate(weights)}
    best = str(weights.index(max(weights)))
    assert read(Question("choice", None, dict.fromkeys(rounded)), choice=best, probabilities=rounded).key == best


QUESTIONS = {"which": ABC, "much": LEVELS, "is": YES_NO}
SOUND = {name: answer(q.to_wire(), next(iter(q.options))) for name, q in QUESTIONS.items()}


@given(with_one_value_replaced({"answers": SOUND}))
def test_any_body_gives_sound_answers_or_a_model_error(body):
    try:
        answers = read_answers(QUESTIONS, body)
    except ModelError:
        return
    for name, question in QUESTIONS.items():
        assert answers[name].key in (*question.options, None)
        assert sum(answers[name].probabilities.values()) == pytest.approx(1, abs=0.021)


@pytest.mark.parametrize(
    "wire",
    [
        {"type": "box"},
        {"type": "choice", "criteria": {}},
        {"type": "choice", "criteria": ["a", "b"]},
        {"type": "score", "criteria": ["level"] * 11},
        {"type": "noul"},
        {"type": "noul", "criteria": {"maybe": "so"}},
    ],
)
def test_a_malformed_question_is_refused(wire):
    with pytest.raises(ValueError, match=r"^a "):
        Question.from_wire(wire)
