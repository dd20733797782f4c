"""The real package on a tiny checkpoint with random weights, where one byte is one token."""

import pytest

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.laya import Laya
from pytest_s1a.serve.systemone import create_app
from tests.models.local.asking import MIXED, QUEUE, TICKET, ask, client_of, decide, serving

YES_OR_NO = {"yes": None, "no": None}
# Of the head's 192 tokens, "choice question: " takes 17, and the two options with their markers 9.
ROOM_FOR_RULES = 192 - 17 - 9


@pytest.fixture
def load(checkpoint):
    return lambda **settings: Laya(ModelSettings("laya", "laya", checkpoint("laya"), **settings))


@pytest.fixture(scope="module")
def their_server(checkpoint):
    pytest.importorskip("fastapi", reason="Laya's server needs laya[serve]")
    folder = checkpoint("laya")
    import laya.serve

    router = laya.Router(models=dict.fromkeys(("english", "multilingual", "typed-decisions"), folder), device="cpu")
    with serving(laya.serve.create_app(router)) as origin:
        yield origin


def test_the_answers_are_layas_own_under_the_checkpoints_name(load, checkpoint):
    body = decide(load(), TICKET, **MIXED)
    import laya

    theirs = laya.load(checkpoint("laya"), device="cpu").system_one(TICKET, {k: q.to_wire() for k, q in MIXED.items()})
    assert (body["answers"], body["model"], body["cut"]) == (theirs["answers"], "tiny-laya", {})
    assert body["usage"]["input_tokens"] == theirs["usage"]["input_tokens"]


def test_rules_that_overflow_the_head_are_counted_to_the_token(load):
    model = load()

    def with_rules(rules):
        return decide(model, TICKET, q=Question("choice", rules, YES_OR_NO))

    fitting, long, other_end = (with_rules("r" * ROOM_FOR_RULES + end) for end in ("", "a" * 500, "b" * 500))
    assert (fitting["cut"], long["cut"]) == ({}, {"instruction_tokens": 500})
    # Nothing that was counted reached the model, and the last token that wasn't counted did.
    assert long["answers"] == other_end["answers"] == fitting["answers"]
    assert with_rules("r" * (ROOM_FOR_RULES - 1) + "a" * 501)["answers"] != fitting["answers"]


def test_a_wider_head_takes_the_rules(load):
    body = decide(load(window=1024, head_window=700), TICKET, q=Question("choice", "r" * 600, YES_OR_NO))
    assert body["cut"] == {}
    assert body["usage"]["input_tokens"] > 600


def test_a_long_option_is_cut_at_48_tokens(load):
    body = decide(load(), TICKET, q=Question("choice", "Which?", {"a": "x" * 100, "b": None}))
    assert body["cut"] == {"option_tokens": len(" a: ") + 100 - 48}


def test_a_crowded_menu_shrinks_until_options_read_alike(load):
    body = decide(load(), TICKET, q=Question("choice", "Which?", {f"item {n:02}": None for n in range(60)}))
    # Each option keeps " it", and the instructions keep 8 tokens.
    assert body["cut"] == {"option_tokens": 60 * 5, "options_alike": 59, "instruction_tokens": 17 + 6 - 8}


def test_a_long_state_is_counted(load):
    body = decide(load(window=256), "s" * 1000, q=Question("choice", "Which?", YES_OR_NO))
    head = 17 + len("Which?") + 9 + 4  # and [CLS] with three [SEP]
    assert body["cut"] == {"state_tokens": 1000 - (256 - head)}


def test_a_menu_beyond_the_window_names_the_settings(load):
    with pytest.raises(ModelError, match=r"option markers fit.*max_len is the setting window"):
        decide(load(), TICKET, q=Question("choice", "Which?", {str(n): None for n in range(255)}))


@pytest.mark.parametrize("settings", [{"window": 4096}, {"window": 100}, {"head_window": 512}])
def test_impossible_windows_are_refused(load, settings):
    with pytest.raises(SetupError, match=r"must be above head_window .* at most 2048"):
        load(**settings)


def test_our_client_gets_the_same_answers_from_layas_server(their_server, checkpoint):
    here = ask(client_of(kind="laya", model=checkpoint("laya")), TICKET, MIXED)
    assert ask(client_of(kind="jev", url=their_server), TICKET, MIXED) == here


def test_layas_server_reports_a_cut_state_but_not_cut_rules_and_ours_reports_both(their_server, load):
    questions = {"q": Question("choice", "r" * (ROOM_FOR_RULES + 500), YES_OR_NO)}
    with serving(create_app(load(), "laya")) as our_server:
        theirs, ours = (client_of(kind="jev", url=url) for url in (their_server, our_server))
        answers = [ask(client, "s" * 1000, questions)["q"] for client in (theirs, ours)]
    assert answers[0].probabilities == answers[1].probabilities
    assert theirs.log.calls[0].cut == {"state_tokens": 684}
    assert ours.log.calls[0].cut == {"state_tokens": 684, "instruction_tokens": 500}


def test_a_refusal_of_layas_server_is_a_model_error(their_server):
    menu = Question("choice", QUEUE.instructions, {str(n): None for n in range(101)})
    with pytest.raises(ModelError, match=r"HTTP 4\d\d.*100"):
        ask(client_of(kind="jev", url=their_server), TICKET, {"q": menu})
