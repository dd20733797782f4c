"""Against a fake: neither the real package nor its weights have been run."""

import sys
import types
from pathlib import Path

import pytest

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.cua import Cua
from tests.models.local import fake_nano
from tests.models.local.asking import QUEUE, REFUND, TICKET, decide


@pytest.fixture
def load(nano):
    return lambda **settings: Cua(ModelSettings("cua", "cua", nano, **settings))


def calls():
    return fake_nano.scorers[-1].calls


def test_questions_become_the_elements_of_one_call(load):
    urgent, only = Question("choice", None, {"now": None, "later": None}), Question("choice", None, {"only": None})
    body = decide(load(), {"text": TICKET}, queue=QUEUE, only=only, urgent=urgent)
    [[first, second]] = calls()
    assert (first.context, first.options) == (
        f"text: {TICKET}\nWhich queue?",
        ("Billing: payments", "Tech: bugs", "Sales"),
    )
    assert (second.context, second.options) == (f"text: {TICKET}", ("now", "later"))
    scores = fake_nano.scorers[-1].score_elements([second], fake_nano.Collator())[second.element_id]
    assert body["answers"]["urgent"]["probabilities"] == {"now": scores[0], "later": scores[1]}
    assert "confidence" not in body["answers"]["urgent"]
    assert (body["usage"]["input_tokens"], body["cut"]) == (39 + 32 + 26 + 8, {})


@pytest.mark.parametrize(
    ("state", "rules", "cut"),
    [
        ("s" * 200, "r" * 55, {}),
        ("s" * 200, "r" * 56, {"instruction_bytes": 1}),
        ("s" * 256, "r" * 10, {"instruction_bytes": 10}),
        ("s" * 300, "r" * 10, {"state_bytes": 44, "instruction_bytes": 10}),
        ("환" * 100, "r", {"state_bytes": 45, "instruction_bytes": 1}),  # 85 whole characters of three bytes
        ("", "r" * 300, {"instruction_bytes": 44}),
    ],
)
def test_every_byte_is_read_or_counted(load, state, rules, cut):
    assert decide(load(), state, q=Question("choice", rules, QUEUE.criteria))["cut"] == cut
    context = calls()[0][0].context
    assert len(context.encode()) <= 256
    assert len(context.replace("\n", "").encode()) + sum(cut.values()) == len((state + rules).encode())


def test_options_that_differ_only_beyond_their_window_are_counted(load):
    body = decide(load(), TICKET, q=Question("choice", None, {"o" * 96 + "a": None, "o" * 96 + "b": "bug"}))
    assert body["cut"] == {"option_bytes": 1 + 6, "options_alike": 1}


def test_windows_can_be_narrowed(load):
    body = decide(load(window=5, option_window=4), TICKET, q=QUEUE)
    assert (calls()[0][0].context, calls()[0][0].options) == ("I was", ("Bill", "Tech", "Sale"))
    assert body["cut"] == {"state_bytes": 15, "instruction_bytes": 12, "option_bytes": 13 + 6 + 1}


@pytest.mark.parametrize(("setting", "most"), [("window", 256), ("option_window", 96)])
def test_windows_cannot_be_widened(load, setting, most):
    with pytest.raises(SetupError, match=f"{setting} is 999, and this checkpoint reads at most {most} bytes"):
        load(**{setting: 999})


def test_only_choices_are_answered(load):
    with pytest.raises(ModelError, match="answers choices only"):
        decide(load(), TICKET, q=REFUND)


def test_the_default_is_the_text_checkpoint_on_the_hub(nano, monkeypatch, tmp_path):
    asked = []

    def snapshot_download(name, revision, allow_patterns):
        asked.append((name, revision, allow_patterns))
        return str(fake_nano.write_checkpoint(tmp_path / "c0ffee" / "text").parent)

    monkeypatch.setitem(sys.modules, "huggingface_hub", types.SimpleNamespace(snapshot_download=snapshot_download))
    identity = Cua(ModelSettings("cua", "cua", revision="v1")).identity
    assert asked == [("cua-ai/cua-s1-nano-0.1", "v1", ["text/config.json", "text/model.safetensors"])]
    assert (fake_nano.scorers[-1].directory, fake_nano.scorers[-1].device) == (Path(tmp_path, "c0ffee", "text"), "cpu")
    assert identity.items() >= {"id": "cua-ai/cua-s1-nano-0.1", "revision": "c0ffee", "subfolder": "text"}.items()
