import hashlib
import re
import shutil
import socket

import httpx
import numpy as np
import pytest
from hypothesis import given

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.embed import Embed
from pytest_s1a.models.local.encoder import DEFAULT_MODEL
from pytest_s1a.models.local.prose import option_text, passages
from pytest_s1a.models.validation import read_answers
from pytest_s1a.serve.systemone import create_app
from tests.models.local import tiny_encoder
from tests.models.local.asking import REFUND, decide, serving
from tests.strategies import json_values

TOPIC = Question("choice", "Which topic?", {"money": None, "track_parcel": None, "password": None})


def load(source=None, **settings):
    return Embed(ModelSettings("embed", "embed", source and str(source), **settings))


def complaint(source, **settings):
    with pytest.raises(SetupError) as caught:
        load(source, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def choose(model, state, question=TOPIC):
    body = decide(model, state, q=question)
    return read_answers({"q": question}, body)["q"], body["cut"]


@pytest.fixture
def folder(tmp_path):
    return tiny_encoder.write(tmp_path / "tiny")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """It reads 40 tokens, and the two that mark the ends."""
    return load(tiny_encoder.write(tmp_path_factory.mktemp("encoder")), window=42)


@pytest.fixture(scope="module")
def minilm():
    try:
        return load()
    except SetupError as error:
        if not re.search("Connect|Timeout|Offline", type(error.__cause__).__name__):
            raise
        pytest.skip(f"needs {DEFAULT_MODEL}, which is not in the cache, and the Hugging Face Hub is out of reach")


def test_the_probabilities_are_a_softmax_of_twenty_times_the_cosine(tiny):
    answer, cut = choose(tiny, "money money password", Question("choice", None, {"password": None, "money": None}))
    ends = 2 * 0.1**2
    lead = 20 * (2 - 1) / np.sqrt((5 + ends) * (1 + ends))
    assert (answer.key, cut) == ("money", {})
    assert answer.top == pytest.approx(1 / (1 + np.exp(-lead)), abs=1e-6)


def test_an_empty_state_favours_no_option(tiny):
    for state in ("", " ", {}, [], {"text": None}):
        assert choose(tiny, state)[0].top == pytest.approx(1 / 3, abs=1e-6)


@given(json_values)
def test_any_state_gets_an_answer(tiny, value):
    message = {"role": "assistant", "content": value, "tool_calls": value, "tool": value}
    for state in (value, [message, value], {"text": "\ud83d", "messages": [{"role": value, "text": value}]}):
        assert choose(tiny, state)[0].key in TOPIC.options


@pytest.mark.parametrize(
    "state",
    [
        {"description": "Where is it"},
        ["Where is it"],
        {"title": "", "description": "Where is it", "status": None},
        {"instructions": "Be kind.", "conversation": [{"role": "user", "text": "Where is it"}]},
        [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Where is it"}],
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Where is it"}, {"type": "image_url"}]}]},
    ],
)
def test_a_text_reads_the_same_in_any_wrapping(state):
    assert [passage.text for passage in passages(state)] == ["Where is it"]


def test_numbers_and_single_words_keep_their_names_and_names_become_words():
    state = {"body": "It is late", "order_status": "shipped", "paid": True, "staff": [{"role": "user", "age": 3}]}
    texts = ["It is late.", "order status: shipped.", "paid: yes.", "staff: (role: user, age: 3)."]
    assert [passage.text for passage in passages(state)] == texts
    assert (option_text("getWeather", None), option_text("top_up", "adds money")) == (
        "get Weather",
        "top up: adds money",
    )


def test_tool_calls_are_read_in_both_forms():
    ours = {"role": "assistant", "tool": "find_order", "arguments": {"id": 7}}
    theirs = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "refund", "arguments": "{}"}}]}
    assert passages([ours, theirs, {"role": "tool", "content": "done"}])[0].text == "find order id: 7. refund {}. done"


def test_a_long_text_loses_its_end_and_a_conversation_its_start(tiny):
    said = ["money", "filler " * 100, "password"]
    answer, cut = choose(tiny, " ".join(said))
    assert (answer.key, cut) == ("money", {"state_tokens": 102 - 40})
    answer, cut = choose(tiny, {"conversation": [{"role": "user", "text": text} for text in said]})
    assert (answer.key, cut) == ("password", {"state_tokens": 104 - 40})


def test_a_long_field_leaves_room_for_the_next(tiny):
    answer, cut = choose(tiny, {"log": "filler " * 100, "text": "password password"})
    assert (answer.key, cut) == ("password", {"state_tokens": 104 - 40})


def test_what_is_lost_of_the_options_is_counted_on_every_call(tiny):
    menu = Question("choice", None, {"money": "filler " * 48, "환불": None, "배송": None})
    for _ in range(2):
        assert choose(tiny, "money 안", menu)[1] == {"option_tokens": 10, "options_alike": 1, "unknown_tokens": 3}


def test_options_are_encoded_once_and_the_state_every_time(folder, monkeypatch):
    model, texts = load(folder), []
    encode = model.encoder.encode_tokens
    monkeypatch.setattr(model.encoder, "encode_tokens", lambda batch: texts.extend(batch) or encode(batch))
    assert choose(model, "parcel") == choose(model, "parcel")
    assert len(texts) == 3 + 2


def test_it_says_what_it_cannot_do(tiny):
    assert tiny.types == ("choice",) and "reads no instructions" in tiny.notes[0]
    with pytest.raises(ModelError, match="choices only"):
        decide(tiny, "money", q=REFUND)


def test_it_answers_behind_the_server(tiny):
    with serving(create_app(tiny, "embed")) as origin, httpx.Client(base_url=origin, trust_env=False) as client:
        answered, refused = (
            client.post("/v1/systemone", json={"state": "parcel " * 41, "questions": {"q": question.to_wire()}})
            for question in (TOPIC, REFUND)
        )
    assert (answered.json()["answers"]["q"]["choice"], answered.json()["x_cut"]) == (
        "track_parcel",
        {"state_tokens": 1},
    )
    assert refused.status_code == 422 and "only choice" in refused.text


def test_a_folder_is_identified_by_the_graph_that_runs(tmp_path):
    files = {"sentence_bert_config.json": {"max_seq_length": 100}, "model.safetensors": "unused"}
    folder = tiny_encoder.write(tmp_path / "mine", graph="model.onnx", files=files)
    digest = hashlib.sha256((folder / "model.onnx").read_bytes()).hexdigest()
    expected = {"id": "mine", "weights_sha256": digest, "pooling": "mean", "window": 100, "device": "cpu"}
    assert load(folder).identity == expected
    assert load(tmp_path, subfolder="mine").identity["weights_sha256"] == digest


@pytest.mark.parametrize(
    ("config", "word"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "[CLS]"),
        ({"pooling_mode": "lasttoken"}, "[SEP]"),
    ],
)
def test_the_checkpoints_own_pooling_is_used(tmp_path, config, word):
    [vector] = load(tiny_encoder.write(tmp_path, files={"1_Pooling/config.json": config})).encoder.encode(["money"])
    assert vector[tiny_encoder.WORDS.index(word)] == pytest.approx(1)


@pytest.mark.parametrize(
    ("made", "settings", "message"),
    [
        ({"graph": "model.safetensors"}, {}, "has no onnx/model.onnx or model.onnx. Name an ONNX build"),
        ({"output": "logits"}, {}, "it is no sentence encoder: it gives logits"),
        ({"files": {"1_Pooling/config.json": {"pooling_mode_max_tokens": True}}}, {}, "pools by max_tokens"),
        ({"files": {"1_Pooling/config.json": {}}}, {}, "doesn't say how it pools"),
        ({"files": {"modules.json": [{"type": "sentence_transformers.models.Dense"}]}}, {}, "has a Dense module"),
        ({"files": {"onnx/model.onnx": "a pointer, not the weights"}}, {}, "could not load"),
        ({"files": {"tokenizer.json": {}}}, {}, "could not load"),
        ({}, {"window": 513}, "reads 8 to 512 tokens"),
        ({}, {"window": 2}, "reads 8 to 512 tokens"),
        ({}, {"device": "cuda"}, "on the CPU only"),
    ],
)
def test_what_cannot_load_is_one_line(tmp_path, made, settings, message):
    assert message in complaint(tiny_encoder.write(tmp_path, **made), **settings)


def test_offline_it_loads_from_the_cache_or_says_what_to_fetch(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert complaint("example/tiny").endswith("where there is a network: hf download example/tiny")
    repository, commit = tmp_path / "hub" / "models--example--tiny", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert load("example/tiny").identity.items() >= {"id": "example/tiny", "revision": commit}.items()


def test_a_hub_that_never_answers_is_named_and_given_up(tmp_path, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 0.2)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        assert "timed out" in complaint("example/tiny")
    assert "fetching example/tiny" in capsys.readouterr().err


def test_a_pooling_can_be_named_and_a_checkpoints_prompt_and_case_are_kept(tmp_path):
    files = {
        "1_Pooling/config.json": {},
        "sentence_bert_config.json": {"do_lower_case": True},
        "config_sentence_transformers.json": {"prompts": {"query": "track: "}, "default_prompt_name": "query"},
    }
    encoder = load(tiny_encoder.write(tmp_path, files=files), options={"pooling": "mean"}).encoder
    [vector] = encoder.encode(["MONEY"])
    assert {tiny_encoder.WORDS[axis] for axis in np.flatnonzero(vector > 0.5)} == {"track", "money"}


def test_the_default_model_routes_by_meaning(minilm):
    queues = Question("choice", None, {"billing": None, "shipping": None, "login_problem": None})
    texts = ["I was charged twice.", "My package never arrived.", "I forgot my password."]
    assert [choose(minilm, text, queues)[0].key for text in texts] == list(queues.options)
    assert len(minilm.identity["revision"]) == 40 and "for English" in minilm.notes[0]


def test_the_default_model_reads_past_its_tokenizers_own_limit(minilm):
    assert choose(minilm, "word " * 254)[1] == {}
    assert choose(minilm, "word " * 300)[1] == {"state_tokens": 46}


def test_a_vector_is_the_same_in_any_batch_and_an_answer_in_any_order(minilm):
    texts = ["Hi", "I was charged twice for one order, and want my money back.", "Where is my parcel?"]
    together = minilm.encoder.encode(texts)
    assert np.array_equal(together, [minilm.encoder.encode([text])[0] for text in texts])
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-6)
    backwards = Question("choice", None, dict(reversed(TOPIC.options.items())))
    assert choose(minilm, texts[1]) == choose(minilm, texts[1], backwards)
