"""Texts on made-up topics, and an encoder for them that needs no download."""

import random
import zlib
from functools import cache

import numpy as np

from pytest_s1a.models.learnt.features import features_of, unit
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.folds import name_groups
from pytest_s1a.models.learnt.text import Text


@cache
def word_vector(word):
    """Like the default encoder, it has one vector for all words that aren't ASCII."""
    seed = zlib.crc32(word.encode()) if word.isascii() else 0
    return np.random.default_rng(seed).normal(size=24).astype(np.float32)


def vector(text):
    return unit(sum(map(word_vector, text.split()), np.zeros(24, np.float32)))


def read(text):
    text = text if isinstance(text, Text) else Text(text)
    return features_of(text, [vector(text.latest)])


def topic_rows(count, *, seed=0, letters="abcdefghijklmnopqrstuvwxyz", topics=("billing", "shipping"), strays=0.0):
    """Pairs of a text and its topic. With the chance `strays`, a word of a text comes from any topic."""
    words = {}
    for topic in (*topics, "any"):
        spelling = random.Random(topic)
        words[topic] = ["".join(spelling.choices(letters, k=4)) for _ in range(8)]
    rng = random.Random(seed)
    rows = []
    for topic in rng.choices(topics, k=count):
        said = [rng.choice(words[rng.choice(topics) if rng.random() < strays else topic]) for _ in range(5)]
        rows.append((" ".join(said + rng.sample(words["any"], 2)), topic))
    return rows


def examples(rows, groups=None):
    features = [read(text) for text, _ in rows]
    names = name_groups(groups or list(map(str, range(len(rows)))), [one.wording for one in features])
    return [Example(one, {"label": row[1]}, name) for one, row, name in zip(features, rows, names, strict=True)]
