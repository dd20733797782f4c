"""Fitting a text model: a ridge regression on each view of the texts, and then a blend of them for each question.

No view wins everywhere. The blend is chosen on the examples alone, so the calls that certify a model have no say in it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from pytest_s1a.models.learnt.features import Floats
from pytest_s1a.models.learnt.fitting import ridge
from pytest_s1a.models.learnt.fitting.blend import fit_blend
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.fitting.familiarity import fit_familiarity
from pytest_s1a.models.learnt.fitting.projection import fit_projection
from pytest_s1a.models.learnt.fitting.vocabulary import fit_vocabulary, tf_idf_rows
from pytest_s1a.models.learnt.ngrams import Vocabulary
from pytest_s1a.models.learnt.text_model import Head, Projection, TextModel

MIN_EXAMPLES = 10  # different texts, for one question such as a rare tool's argument
_VECTOR_PENALTY = 0.4
_NGRAM_PENALTY = 0.5

OptionVector = Callable[[str], Floats]


def fit_text_model(examples: Sequence[Example], option_vector: OptionVector, shards: int = 1) -> TextModel | None:
    """Return None if there are too few different texts. The order of the examples doesn't count.

    With several `shards`, each part of the examples is fitted alone, and the weights are averaged (Zhang, Duchi and
    Wainwright, "Divide and Conquer Kernel Ridge Regression").
    """
    examples = _distinct(examples)
    if len(examples) < MIN_EXAMPLES:
        return None
    groups = [example.group for example in examples]
    with threadpool_limits(1):  # one thread gives the same digits on any number of cores
        projection = fit_projection(np.array([example.features.vector for example in examples]))
        bags = zip(*(example.features.bags for example in examples), strict=True)
        characters, words, earlier = (fit_vocabulary(found, groups) for found in bags)
        model = TextModel(projection, (characters, words, earlier), fit_familiarity(examples, projection), {})
        for rows, questions in _asked_together(examples).items():
            model.heads.update(_fit_heads(model, [examples[row] for row in rows], questions, option_vector, shards))
    return model


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """Keep one example of each wording, with its commonest answers."""
    by_wording = defaultdict(list)
    for example in sorted(examples, key=lambda one: (one.features.wording, one.group, one.features.vector.tobytes())):
        by_wording[example.features.wording].append(example)
    kept = []
    for alike in by_wording.values():
        answers = [tuple(sorted(example.answers.items())) for example in alike]
        counts = Counter(answers)
        best = min(range(len(alike)), key=lambda at: (-counts[answers[at]], answers[at]))
        kept.append(alike[best])
    return kept


def _asked_together(examples: Sequence[Example]) -> Mapping[tuple[int, ...], list[str]]:
    """Group the questions by their examples, such as the fields of one schema: they share the costly part of a fit."""
    by_question = defaultdict(list)
    for row, example in enumerate(examples):
        for question in example.answers:
            by_question[question].append(row)
    together = defaultdict(list)
    for question, rows in sorted(by_question.items()):
        if len(rows) >= MIN_EXAMPLES:
            together[tuple(rows)].append(question)
    return together


class _View(Protocol):
    """Some examples, as rows of features that may be too many to write out."""

    def kernel(self) -> Floats: ...

    def weights(self, coefficients: Floats) -> Floats: ...

    def scores(self, weights: Floats) -> Floats: ...


class _VectorView:
    """The features are a vector's components, and then the products of all pairs of its main ones."""

    def __init__(self, projection: Projection, examples: Sequence[Example]) -> None:
        self.centred, self._main = projection.apply(np.array([example.features.vector for example in examples]))

    def kernel(self) -> Floats:
        kernel: Floats = self._main @ self._main.T
        kernel *= kernel
        kernel += self.centred @ self.centred.T
        return kernel

    def weights(self, coefficients: Floats) -> Floats:
        weights: Floats = self._features().T @ coefficients
        return weights

    def scores(self, weights: Floats) -> Floats:
        return self._features() @ weights

    def _features(self) -> Floats:
        pairs = self._main[:, :, None] * self._main[:, None, :]
        return np.hstack([self.centred, pairs.reshape(len(pairs), -1)])


class _NgramView:
    def __init__(self, vocabulary: Vocabulary, place: int, examples: Sequence[Example]) -> None:
        self._rows = tf_idf_rows(vocabulary, [example.features.bags[place] for example in examples])

    def kernel(self) -> Floats:
        return ridge.dot_products(self._rows)

    def weights(self, coefficients: Floats) -> Floats:
        return np.asarray(self._rows.T @ coefficients)

    def scores(self, weights: Floats) -> Floats:
        return np.asarray(self._rows @ weights)


class _Fit(NamedTuple):
    weights: Floats  # by feature and option
    held_out: Floats  # scores, by example of the first shard and option


def _fit_heads(
    model: TextModel, examples: Sequence[Example], questions: Sequence[str], option_vector: OptionVector, shards: int
) -> dict[str, Head]:
    columns = sorted({(question, example.answers[question]) for example in examples for question in questions})
    is_answer = np.array([[one.answers[question] == option for question, option in columns] for one in examples])
    shares = is_answer.mean(axis=0, dtype=np.float32)
    ordered = sorted(range(len(examples)), key=lambda row: examples[row].group)
    split = np.array_split(ordered, shards if len(examples) >= shards * MIN_EXAMPLES else 1)
    parts = [([examples[row] for row in rows], is_answer[rows] - shares) for rows in split]
    vector = _fit_view(partial(_VectorView, model.projection), parts, _VECTOR_PENALTY)
    ngrams = [
        _fit_view(partial(_NgramView, known, place), parts, _NGRAM_PENALTY)
        if len(known.hashes)
        else _Fit(np.zeros((0, len(columns)), np.float32), np.zeros_like(vector.held_out))
        for place, known in enumerate(model.vocabularies)
    ]
    # A chat model goes by what the options are called, and a rare option has little else to be known by.
    names, _ = model.projection.apply(np.array([option_vector(option) for _, option in columns]))
    by_name = _VectorView(model.projection, parts[0][0]).centred @ names.T
    prior = np.broadcast_to(np.log(shares), by_name.shape)
    scores = np.stack([prior, by_name, vector.held_out, *(one.held_out for one in ngrams)], axis=-1)

    heads = {}
    for question in questions:
        own = [at for at, column in enumerate(columns) if column[0] == question]
        of_prior, of_names, of_vector, *of_ngrams = fit_blend(scores[:, own], is_answer[split[0]][:, own].argmax(1))
        linear, quadratic = np.split(of_vector * vector.weights[:, own], [names.shape[1]])
        heads[question] = Head(
            [columns[at][1] for at in own],
            of_prior * prior[0, own],
            np.ascontiguousarray(linear + of_names * names[own].T),
            np.ascontiguousarray(quadratic),
            [
                np.ascontiguousarray(weight * one.weights[:, own], np.float16)
                for weight, one in zip(of_ngrams, ngrams, strict=True)
            ],
        )
    return heads


def _fit_view(
    view_of: Callable[[Sequence[Example]], _View], shards: Sequence[tuple[Sequence[Example], Floats]], penalty: float
) -> _Fit:
    weights = []
    for examples, targets in reversed(shards):  # so that the first is the one that is left in `view`
        view = view_of(examples)
        groups = [example.group for example in examples]
        coefficients, own_part = ridge.solve(view.kernel(), targets, groups, penalty / len(shards))
        weights.append(view.weights(coefficients))
    mean = np.mean(weights, axis=0)
    return _Fit(mean, view.scores(mean) - own_part / np.float32(len(shards)))
