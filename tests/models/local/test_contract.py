"""What every decision model owes an episode."""

import json
import math

import pytest

from pytest_s1a.core.errors import NotApplicable
from pytest_s1a.core.questions import MAX_LEVELS, MAX_OPTIONS, Question
from pytest_s1a.recording.attribution import Attribution
from tests.models.local import tiny_encoder
from tests.models.local.asking import ANGER, MIXED, QUEUE, REFUND, TICKET, ask, client_of

WITH_WEIGHTS = ("hf-t5", "hf-bart", "hf-chat", "laya", "cua", "embed")
CHOICES_ONLY = ("cua", "embed")
MODELS = ("jev", *WITH_WEIGHTS, "rule", "random", "first")


class Subject:
    def __init__(self, table):
        self.table = table
        self.client = client_of(**table)

    def ask(self, state, questions):
        async def last_options():
            return {name: list(question.options)[-1] for name, question in questions.items()}

        return ask(self.client, state, questions, rule=last_options)

    def choose(self, state, question=QUEUE):
        return self.ask(state, {"q": question})["q"]

    def anew(self):
        return Subject(self.table)


@pytest.fixture(params=MODELS)
def model(request):
    kind, _, variant = request.param.partition("-")
    table = {"kind": kind}
    if kind == "jev":
        table["url"] = request.getfixturevalue("jev_server").url
    elif kind == "cua":
        table["model"] = request.getfixturevalue("nano")
    elif kind == "embed":
        table["model"] = str(tiny_encoder.write(request.getfixturevalue("tmp_path") / "tiny-encoder", spells=True))
    elif kind in ("hf", "laya"):
        table["model"] = request.getfixturevalue("checkpoint")(variant or kind)
    if kind == "laya":
        table["window"] = 1280  # 255 options take four tokens each at the least
    return Subject(table)


with_weights = pytest.mark.parametrize("model", WITH_WEIGHTS, indirect=True)


def assert_answers(answer, question):
    assert list(answer.probabilities) == list(question.options)
    assert math.fsum(answer.probabilities.values()) == pytest.approx(1, abs=0.02)
    assert answer.probabilities[answer.key] == answer.top


@pytest.mark.parametrize(
    "state",
    [
        TICKET,
        "",
        {},
        ["first", {"second": 2}],
        {"grid": ((0, 2), (4, 8)), "held": None, "open": True, "price": 1.5, "deep": {"er": {"est": []}}},
        "배송이 안 와요 😡 \x00 \ud83d [SEP] [MASK] </s> <|mark|> {{ 1 + 1 }}",
    ],
    ids=["text", "empty text", "empty object", "list", "nested", "odd characters"],
)
def test_any_state_gets_an_offered_key(model, state):
    assert_answers(model.choose(state), QUEUE)


@pytest.mark.parametrize(
    "question",
    [
        Question("choice", None, {"a": None, "b": None}),
        Question("choice", {"task": ["route", "it"]}, {"a": {"owns": ["invoices"]}, "b": ["bugs"]}),
        Question(
            "choice", "Which?", {"환불": None, "🙂": "", " padded ": None, "Case": None, "case": None, "": "blank"}
        ),
        Question("choice", "Which?", {f"k{number}": f"item {number}" for number in range(MAX_OPTIONS)}),
    ],
    ids=["bare", "structured", "odd keys", "longest menu"],
)
def test_any_choice_gets_its_own_keys_back(model, question):
    assert_answers(model.choose(TICKET, question), question)


def test_one_option_is_certain(model):
    answer = model.choose(TICKET, Question("choice", "Which?", {"only": None}))
    assert (answer.key, answer.probabilities) == ("only", {"only": 1.0})


@pytest.mark.parametrize(
    "question",
    [
        REFUND,
        Question("noul", None, {"true": "wants money back"}),
        ANGER,
        Question("score", "How much?", ["only"]),
        Question("score", None, [None, *(f"level {number}" for number in range(1, MAX_LEVELS))]),
    ],
    ids=["noul", "one-sided noul", "score", "one level", "ten levels"],
)
def test_other_types_are_answered_or_declared_missing(model, question):
    if model.table["kind"] in CHOICES_ONLY:
        with pytest.raises(NotApplicable, match=f"answers no {question.type} questions"):
            model.choose(TICKET, question)
    else:
        assert_answers(model.choose(TICKET, question), question)


def test_several_questions_are_one_call_in_the_ledger(model):
    questions = {"queue": QUEUE, " ": Question("choice", "Urgent?", {"now": None, "later": None})}
    questions |= {} if model.table["kind"] in CHOICES_ONLY else MIXED
    answers = model.ask(TICKET, questions)
    assert list(answers) == list(questions)
    for name, question in questions.items():
        assert_answers(answers[name], question)
    [call] = model.client.log.calls
    assert (call.error, call.cut, call.source) == (None, {}, "live" if model.table["kind"] == "jev" else "local")
    assert call.answered_by
    assert call.input_tokens is not None


def test_an_episode_played_again_gets_the_same_answers(model):
    first, second = ([each.choose(f"ticket {n}") for n in range(4)] for each in (model, model.anew()))
    assert first == second


def test_the_input_is_left_as_it_was(model):
    state, question = {"items": ["a", None]}, Question("choice", ["Which?"], {"a": {"x": 1}, "b": None})
    before = json.dumps([state, question.to_wire()])
    model.choose(state, question)
    assert json.dumps([state, question.to_wire()]) == before


@with_weights
def test_the_answer_depends_on_the_state(model):
    assert model.choose(TICKET).probabilities != model.choose("The app crashes.").probabilities


@with_weights
def test_a_neighbouring_question_changes_nothing(model):
    beside = model.ask(TICKET, {"other": Question("choice", "Urgent?", {"now": None, "later": None}), "renamed": QUEUE})
    assert beside["renamed"].probabilities == pytest.approx(model.choose(TICKET).probabilities, abs=2e-4)


@with_weights
def test_a_state_beyond_the_window_is_counted(model):
    assert_answers(model.choose("x" * 17000), QUEUE)
    cut = model.client.log.calls[-1].cut
    assert 0 < cut.get("state_tokens", cut.get("state_bytes", 0)) < 17000


@with_weights
def test_the_provenance_names_the_weights_and_no_path(model, tmp_path_factory):
    model.client.load()
    identity = Attribution(model.client).identity
    assert identity["id"].startswith("tiny-")
    assert len(identity["weights_sha256"]) == 64
    assert str(tmp_path_factory.getbasetemp()) not in json.dumps(identity)
