"""What a text model knows of a text: the encoder's vector, and n-grams."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.models.learnt import ngrams
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.text import Text

if TYPE_CHECKING:
    from pytest_s1a.models.local.encoder import Encoder

Floats = NDArray[np.float32]

MAX_TOKENS = 4_000  # of the latest text; the default encoder takes about a second of one core for them


class Bags(NamedTuple):
    characters: ngrams.Bag
    words: ngrams.Bag
    earlier: ngrams.Bag


class Features(NamedTuple):
    vector: Floats
    bags: Bags
    lengths: tuple[int, int]
    wording: str


def windows_of(text: Text, encoder: Encoder) -> list[NDArray[np.int32]]:
    """Split all tokens of the latest text into equal parts that fit the encoder. Abstain if there are too many."""
    if text.is_too_long or len(tokens := encoder.tokenize(text.latest)) > MAX_TOKENS:
        raise Abstention("too_long")
    return np.array_split(np.array(tokens, np.int32), max(-(-len(tokens) // encoder.room), 1))


def features_of(text: Text, window_vectors: Sequence[Floats] | Floats) -> Features:
    bags = Bags(ngrams.of_characters(text.latest), ngrams.of_words(text.latest), ngrams.of_messages(text.earlier))
    return Features(unit(np.mean(window_vectors, axis=0)), bags, text.lengths, text.wording())


def unit(vectors: Floats) -> Floats:
    """Scale a vector, or each row, to length one. Zeros stay zeros."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-6))
    return scaled
