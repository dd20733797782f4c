"""A site's text model, as it is served: it answers the questions that it learnt, or abstains.

An option's score is a quadratic function of the encoder's vector plus a linear one of the n-grams. That is kernel
ridge regression with its sums worked out, so the model holds no vector or n-gram of any single text.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import digest
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.features import Bags, Features, Floats, unit
from pytest_s1a.models.learnt.ngrams import Bag, Vocabulary

_FLATTENING = np.float32(0.3)  # about halves a squared distance


class Projection(msgspec.Struct, frozen=True):
    """The mean of the examples' vectors, and their main axes as columns."""

    mean: np.ndarray
    axes: np.ndarray

    def apply(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return the directions from the mean, whole and along the main axes."""
        centred = unit(vectors - self.mean)
        return centred, unit(_times(centred, self.axes))

    def flattened(self, vectors: Floats) -> Floats:
        """Shrink vectors along the main axes, so that a distance in any other direction counts more."""
        flat: Floats = vectors - _FLATTENING * _times(_times(vectors, self.axes), self.axes.T)
        return flat


class Head(msgspec.Struct, frozen=True):
    """The weights for one question. The last axis of each array goes by the options that it met while learning."""

    options: list[str]
    biases: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray  # a row for each pair of main axes
    ngrams: list[np.ndarray]  # for each vocabulary, a row for each n-gram


class Familiarity(msgspec.Struct, frozen=True):
    """The limits within which a text is like the examples.

    A language that the encoder can't read all looks alike to it, so the share of known n-grams has a limit too.
    """

    centres: np.ndarray  # of clusters of the examples' vectors, flattened
    farthest: float  # from the nearest centre
    least_known_characters: float
    least_known_earlier: float
    longest: tuple[int, int]  # as `Text.lengths`


class TextModel(msgspec.Struct, frozen=True):
    """`heads` go by a question's key, and `vocabularies` as `Bags`.

    `seen` has the wording of each text that it learnt, with the probability that a model gave which hadn't. It never
    gives a higher one: it would be sure of a text that it knows by heart, and the audit didn't measure that.
    """

    projection: Projection
    vocabularies: tuple[Vocabulary, Vocabulary, Vocabulary]
    familiarity: Familiarity
    heads: dict[str, Head]
    seen: dict[str, float] = {}

    def knows(self, questions: Mapping[str, Question]) -> bool:
        return all(question_key(name, question) in self.heads for name, question in questions.items())

    def check_length(self, lengths: tuple[int, int]) -> None:
        """Abstain on a text that is far longer than the examples, such as one with an older mail quoted below."""
        if any(length > longest for length, longest in zip(lengths, self.familiarity.longest, strict=True)):
            raise Abstention("too_long")

    def predict(self, features: Features, questions: Iterable[str]) -> dict[str, dict[str, float]]:
        """Return the probabilities of each question's options, or abstain."""
        self.check_length(features.lengths)
        highest = self.seen.get(features.wording, 1.0)
        if not (highest and self._is_familiar(features)):
            raise Abstention("unfamiliar")
        centred, main = self.projection.apply(features.vector)
        pairs = np.outer(main, main).ravel()
        sparse = [known.tf_idf(bag) for known, bag in zip(self.vocabularies, features.bags, strict=True)]
        answers = {}
        for question in questions:
            if (head := self.heads.get(question)) is None:
                raise Abstention("unfamiliar")
            scores = head.biases + _times(centred, head.linear) + _times(pairs, head.quadratic)
            for (columns, values), weights in zip(sparse, head.ngrams, strict=True):
                scores += _times(values, weights[columns].astype(np.float32))
            answers[question] = dict(zip(head.options, _probabilities(scores, highest), strict=True))
        return answers

    def _is_familiar(self, features: Features) -> bool:
        limits = self.familiarity
        characters, _, earlier = self.vocabularies
        offsets = limits.centres - self.projection.flattened(features.vector)
        return (
            not is_empty(features.bags)
            and bool((np.linalg.norm(offsets, axis=1) <= limits.farthest).any())
            and known_share(characters, features.bags.characters) >= limits.least_known_characters
            and known_share(earlier, features.bags.earlier) >= limits.least_known_earlier
        )


def question_key(name: str, question: Question) -> str:
    return digest(json.dumps([name, question.instructions, sorted(question.options)]))[:16]


def is_empty(bags: Bags) -> bool:
    return not any(len(bag.hashes) for bag in bags)


def known_share(vocabulary: Vocabulary, bag: Bag) -> float:
    return float(bag.weights[vocabulary.find(bag)[1]].sum() / bag.weights.sum()) if len(bag.hashes) else 1.0


def _times(vectors: Floats, matrix: Floats) -> Floats:
    """Multiply without BLAS, whose threads take ten times as long for one text, and take the other cores too."""
    product: Floats = np.einsum("...i,ij->...j", vectors, matrix)
    return product


def _probabilities(scores: Floats, highest: float) -> list[float]:
    """The best option's is its chance against the runner-up, which tells mistakes apart better than a softmax."""
    if len(scores) == 1:
        return [1.0]
    best = int(scores.argmax())
    rivals = np.delete(scores, best).astype(float)
    odds = np.exp(rivals - rivals.max())
    top = min(1 / (1 + np.exp(rivals.max() - scores[best])), highest)
    return list(np.insert((1 - top) * odds / odds.sum(), best, top).tolist())
