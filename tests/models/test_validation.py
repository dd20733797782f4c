import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linprog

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


def read_menu(values):
    probabilities = {str(n): value for n, value in enumerate(values)}
    best = max(probabilities, key=probabilities.get)
    return read(Question("choice", None, dict.fromkeys(probabilities)), choice=best, probabilities=probabilities)


@pytest.mark.parametrize(("options", "total"), [(40, 1.19), (77, 0.8)])
@pytest.mark.parametrize("stored", [float, lambda value: float(np.float32(value))], ids=["float64", "float32"])
def test_a_favourite_and_an_even_rest_may_round_far_from_one(options, total, stored):
    answer = read_menu([stored(0.8)] + [stored(round(0.2 / (options - 1), 2))] * (options - 1))
    assert sum(answer.probabilities.values()) == pytest.approx(total)


@pytest.mark.parametrize(
    "values",
    [
        [0.0] * 255,
        [0.82] + [0.01] * 39,  # at least 0.815 + 39 × 0.005
        [0.6, 0.6] + [0.0] * 75,
        [0.61] + [0.0] * 76,
        [0.8001] + [0.0] * 76,
        [0.01] * 201,
    ],
    ids=["zeros", "too much", "zeros explain no excess", "too little", "not rounded", "too many hundredths"],
)
def test_a_total_that_no_rounding_explains_is_refused(values):
    with pytest.raises(ModelError, match="the probabilities total"):
        read_menu(values)


# Long runs of equal weights, since their rounding errors all go one way.
runs = st.lists(st.tuples(st.floats(0.001, 1), st.integers(1, 85)), min_size=1, max_size=3)


@given(runs, st.sampled_from([2, 3, 4]))
def test_any_rounded_distribution_is_accepted_unless_nothing_is_left_of_it(runs, decimals):
    weights = [weight for weight, count in runs for _ in range(count)]
    rounded = [round(weight / sum(weights), decimals) for weight in weights]
    assume(any(rounded))
    assert read_menu(rounded).top == max(rounded)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 80)), min_size=1, max_size=3), st.integers(1, 100))
def test_a_total_far_from_one_is_accepted_only_if_a_distribution_lies_within_half_a_step(runs, favourite):
    values = np.array([favourite] + [hundredths for hundredths, count in runs for _ in range(count)]) / 100
    assume(abs(values.sum() - 1) > 0.11)
    bounds = [(max(value - 0.005, 0), value + 0.005) for value in values]
    if linprog(np.zeros(len(values)), A_eq=[np.ones(len(values))], b_eq=[1], bounds=bounds).success:
        assert read_menu(values.tolist()).top == values.max()
    else:
        with pytest.raises(ModelError, match="the probabilities total"):
            read_menu(values.tolist())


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
