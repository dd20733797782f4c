import json
import math
import runpy
from pathlib import Path

import pytest

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.hf import Transformers
from pytest_s1a.models.local.label_prompt import PromptWriter
from pytest_s1a.models.validation import read_answers
from tests.models.local import tiny
from tests.models.local.asking import MIXED, QUEUE, TICKET, decide

STUDY = Path(__file__).parents[3] / "tools" / "readout"
FLAN = "google/flan-t5-small"


def load(model, **settings):
    return Transformers(ModelSettings("hf", "hf", str(model), **settings))


@pytest.fixture(scope="module")
def flan(download):
    return load(download(FLAN))


@pytest.fixture
def passes(transformers, monkeypatch):
    """The prompts that reach the encoder of a model loaded from here on."""
    from pytest_s1a.models.local import likelihood

    seen, real = [], likelihood.log_likelihoods
    monkeypatch.setattr(likelihood, "log_likelihoods", lambda *args: seen.append(args[1]) or real(*args))
    return seen


@pytest.fixture
def write(transformers):
    """The prompt, its text and its labels' texts, in a window of so many bytes."""
    tokenizer = tiny.byte_tokenizer(wraps=True)

    def write(state, question, window=512):
        writer = PromptWriter(tokenizer, window)
        prompt = writer.write(writer.read_state(state), question)
        assert len(prompt.tokens) <= window
        labels = [tokenizer.decode(label[1:-1]).strip() for label in prompt.labels]
        return tokenizer.decode(prompt.tokens), labels, {part: count for part, count in prompt.cut.items() if count}

    return write


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_likelihoods_equal_the_models_own_loss_label_by_label(transformers, checkpoint, family):
    import torch

    from pytest_s1a.models.local.likelihood import log_likelihoods

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint(family))
    prompt = list(range(10, 60))
    labels = [list(range(20 + n, 21 + 2 * n)) for n in range(40)]  # 820 tokens, which take two passes
    expected = [
        -model(input_ids=torch.tensor([prompt]), labels=torch.tensor([label])).loss.item() * len(label)
        for label in labels
    ]
    assert log_likelihoods(model, prompt, labels) == pytest.approx(expected, abs=1e-3)


def test_the_prompt_lists_the_options_and_scores_their_keys(write):
    text = "[CLS] text: Hello. Which queue? OPTIONS: - Billing: payments - Tech: bugs - Sales[SEP]"
    assert write({"text": "Hello"}, QUEUE) == (text, ["Billing", "Tech", "Sales"], {})


def test_a_long_field_leaves_the_fields_after_it_whole(write):
    text, _, cut = write({"page": "z" * 2000, "goal": "pay the bill"}, QUEUE)
    assert " goal: pay the bill. Which queue? OPTIONS:" in text
    assert cut == {"state_tokens": 2000 + len(".") - text.count("z")}


def test_long_rules_lose_their_middle(write):
    text, _, cut = write(TICKET, Question("choice", f"Route it. {'x' * 1000} Which queue?", QUEUE.criteria))
    assert f"{TICKET} Route it. x" in text
    assert "x Which queue? OPTIONS:" in text
    assert cut == {"instruction_tokens": 1000 - text.count("x")}


def test_long_descriptions_are_shortened_alike(write):
    text, labels, cut = write(TICKET, Question("choice", "Pick.", {"a": "x" * 900, "b": "z" * 700, "c": "short"}))
    assert text.count("x") == text.count("z")
    assert text.endswith("- c: short[SEP]")
    assert (labels, cut) == (["a", "b", "c"], {"option_tokens": 1600 - 2 * text.count("x")})


def test_a_menu_too_long_to_list_is_scored_by_its_descriptions(write):
    menu = {f"e{n}": f"button {n}" for n in range(100)} | {"twin": "button 0", "bare": None, "long": "y" * 41}
    text, labels, cut = write(TICKET, Question("choice", "Pick.", menu))
    assert text == f"[CLS] {TICKET} Pick.[SEP]"
    assert labels[99:] == ["button 99", "button 0", "bare", "y" * 31]
    assert cut == {"options_unlisted": 103, "options_alike": 1, "option_tokens": 10}


def test_text_cannot_spell_a_control_token(write):
    text, _, cut = write("stop [SEP] here", QUEUE)
    assert text.startswith("[CLS] stop [UNK] here")
    assert cut == {"unknown_tokens": 1}


def test_the_prior_is_computed_once_and_the_answer_every_time(passes, checkpoint):
    model = load(checkpoint("t5"))
    first, second = decide(model, TICKET, q=QUEUE), decide(model, TICKET, q=QUEUE)
    assert first == second
    assert [len(prompt) for prompt in passes] == [86, 86 - len(f" {TICKET}"), 86]
    assert first["usage"] == {"input_tokens": 86, "output_tokens": 0}


def test_one_option_needs_no_forward_pass(passes, checkpoint):
    body = decide(load(checkpoint("t5")), TICKET, q=Question("choice", "Which?", {"only": None}))
    assert (body["answers"]["q"]["choice"], body["usage"]["input_tokens"], passes) == ("only", 0, [])


def test_the_window_is_a_setting(checkpoint):
    narrow, wide = (decide(load(checkpoint("t5"), window=size), "x" * 600, q=QUEUE) for size in (200, 700))
    assert (narrow["usage"]["input_tokens"], narrow["cut"]) == (200, {"state_tokens": 666 - 200})
    assert (wide["usage"]["input_tokens"], wide["cut"]) == (666, {})


@pytest.mark.parametrize("window", [8, 257])
def test_a_window_that_the_checkpoint_lacks_is_refused(checkpoint, window):
    with pytest.raises(SetupError, match=f"window must be from 32 to 256 tokens for this checkpoint, not {window}"):
        load(checkpoint("bart"), window=window)


def test_flan_follows_the_state(flan):
    topic = Question("choice", "What is the text about?", {"k1": "sport", "k2": "cooking", "k3": "the weather"})
    states = ["She scored twice in the cup final.", "Fry the onions in butter.", "Heavy rain and wind tomorrow."]
    assert [decide(flan, state, q=topic)["answers"]["q"]["choice"] for state in states] == ["k1", "k2", "k3"]


def test_a_question_without_a_state_is_not_corrected_away(flan):
    question = Question("choice", "Which of these is a fruit?", {"hammer": None, "apple": None})
    assert decide(flan, "", q=question)["answers"]["q"]["probabilities"]["apple"] > 0.6


def test_a_script_that_flan_lacks_is_counted_and_descriptions_stand_in_for_such_keys(flan):
    question = Question("choice", "What is the text about?", {"운동": "sport", "요리": "cooking"})
    body = decide(flan, "Fry the onions in butter.", q=question)
    assert (body["answers"]["q"]["choice"], body["cut"]) == ("요리", {"unknown_tokens": 2})


def test_a_hub_model_is_identified_by_its_commit(flan):
    assert flan.identity["id"] == FLAN
    assert len(bytes.fromhex(flan.identity["revision"])) == 20


def test_the_readout_is_the_one_that_the_study_measured(flan):
    study = runpy.run_path(str(STUDY / "study.py"))["Study"](FLAN)
    for line in (STUDY / "cases.jsonl").read_text("utf-8").splitlines()[3::27]:  # two choices, a noul and a score
        case = json.loads(line)
        question = Question.from_wire(case["question"])
        answer = read_answers({"q": question}, decide(flan, case["state"], q=question))["q"]
        _, loss = study.judge(case, "text", "key", "no state")
        assert answer.probabilities[case["expected"]] == pytest.approx(math.exp(-loss), abs=1e-4)


@pytest.mark.parametrize("name", ["chat", "decision_head"])
def test_chat_and_decision_checkpoints_answer_as_the_pipeline_does(transformers, checkpoint, name):
    model = load(checkpoint(name))
    request = {"state": {"text": TICKET}, "questions": {key: question.to_wire() for key, question in MIXED.items()}}
    assert model.identity["readout"] == "decision pipeline"
    assert model.decide(**request)["answers"] == transformers.pipeline("decision", model=checkpoint(name))(request)


def test_a_chat_model_loses_the_end_of_a_long_state(checkpoint):
    model = load(checkpoint("chat"), window=300)
    long = decide(model, "x" * 1000, q=QUEUE)
    fitting = decide(model, "x" * (1000 - long["cut"]["state_tokens"]), q=QUEUE)
    assert (long["answers"], long["usage"]["input_tokens"], fitting["cut"]) == (fitting["answers"], 300, {})


def test_a_chat_model_refuses_a_question_that_fills_its_window(checkpoint):
    with pytest.raises(ModelError, match=r"a question alone takes 5\d\d tokens, and the window is 300"):
        decide(load(checkpoint("chat"), window=300), TICKET, q=Question("noul", "x" * 500))


def test_a_decision_head_refuses_more_options_than_it_has(checkpoint):
    with pytest.raises(ModelError, match="at most 16 options"):
        decide(load(checkpoint("decision_head")), TICKET, q=Question("choice", "?", {str(n): None for n in range(17)}))


def test_a_model_without_a_chat_template_is_refused_when_it_loads(transformers, tmp_path):
    with pytest.raises(SetupError, match="has no chat template"):
        load(tiny.chat(tmp_path, template=None))
