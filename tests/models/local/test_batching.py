import random
import time

import numpy as np
import pytest

from pytest_s1a.models.local.batching import encode_all
from tests.models.local import tiny_encoder
from tests.models.local.test_embed import load, minilm  # noqa: F401


def texts_for(encoder, count):
    rng, words = random.Random(0), ["money", "parcel", "password", "track", "status"]
    texts = [" ".join(rng.choices(words, k=rng.choice([0, 1, 7, 8, 20]))) for _ in range(count)]
    return [np.array(encoder.tokenize(text), np.int32) for text in texts]


def check_same_as_alone(encoder, texts):
    vectors, _ = encode_all(encoder, texts, lambda: None)
    assert np.array_equal(vectors, encoder.encode_tokens([text.tolist() for text in texts]))


@pytest.fixture
def encoder(tmp_path):
    return load(tiny_encoder.write(tmp_path)).encoder


@pytest.mark.parametrize("many", [10, 1000])
def test_the_default_model_gives_the_same_digits_as_alone(minilm, monkeypatch, many):  # noqa: F811
    monkeypatch.setattr("pytest_s1a.models.local.batching._MANY", many)
    check_same_as_alone(minilm.encoder, texts_for(minilm.encoder, 100))


@pytest.mark.parametrize("count", [0, 1, 300, 1000])
def test_a_graph_that_scales_by_its_batch_gets_one_text_a_pass(encoder, count):
    together = encoder.encode_together
    encoder.encode_together = lambda texts: [vector * len(texts) for vector in together(texts)]
    check_same_as_alone(encoder, texts_for(encoder, count))


@pytest.mark.parametrize("takes_batches", [True, False])
def test_the_latency_is_that_of_a_text_alone(encoder, takes_batches):
    together, sizes = encoder.encode_together, []
    encoder.encode_together = lambda texts: sizes.append(len(texts)) or time.sleep(0.005) or together(texts)
    encoder.takes_batches, texts = takes_batches, [text for text in texts_for(encoder, 100) if len(text)]
    _, seconds = encode_all(encoder, texts, lambda: None)
    assert min(seconds) >= 0.005 and (len(sizes) < len(texts) / 4) == takes_batches == (max(sizes) > 1)
