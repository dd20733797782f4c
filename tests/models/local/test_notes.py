"""What Laya and Cua-S1 say of the input that they were trained on."""

import json
import shutil

import pytest

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.cua import Cua
from pytest_s1a.models.local.laya import Laya, _is_for_english
from tests.models.local import fake_nano
from tests.models.local.asking import TICKET, decide

MENU = Question("choice", None, {"Save": "keeps it", "fill:Edit:Name": None})


def options_sent(model):
    body = decide(model, TICKET, q=MENU)
    assert list(body["answers"]["q"]["probabilities"]) == list(MENU.options)
    return fake_nano.scorers[-1].calls[-1][0].options


def test_cua_gets_its_trained_form_only_when_the_settings_ask(nano):
    plain = Cua(ModelSettings("cua", "cua", nano))
    assert options_sent(plain) == ("Save: keeps it", "fill:Edit:Name")
    assert 'options = { prefix = "click:Button:" }' in plain.notes[0]
    prefixed = Cua(ModelSettings("cua", "cua", nano, options={"prefix": "click:Button:"}))
    assert (options_sent(prefixed), prefixed.notes) == (("click:Button:Save: keeps it", "fill:Edit:Name"), [])


@pytest.mark.parametrize("options", [{"prefix": 1}, {"prefx": "click:Button:"}])
def test_cua_refuses_other_options(nano, options):
    with pytest.raises(SetupError, match="options takes one text"):
        Cua(ModelSettings("cua", "cua", nano, options=options))


@pytest.mark.parametrize(("encoder", "notes"), [("answerdotai/ModernBERT-large", 1), ("jhu-clsp/mmBERT-base", 0)])
def test_an_english_laya_says_so(checkpoint, tmp_path, encoder, notes):
    config = shutil.copytree(checkpoint("laya"), tmp_path / "mine") / "rl_agent_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"encoder": encoder}))
    model = Laya(ModelSettings("laya", "laya", str(config.parent)))
    assert ["laya:multilingual" in note for note in model.notes] == [True] * notes


def test_layas_published_checkpoints_go_by_their_names(checkpoint):
    checkpoint("laya")
    from laya.router import DEFAULT_MODELS, STANDALONE_MODELS

    for name, (repository, subfolder) in DEFAULT_MODELS.items():
        english = name != "multilingual"
        assert _is_for_english(repository, subfolder, {}) == english
        assert _is_for_english(STANDALONE_MODELS[name], None, {}) == english
