"""Setting the limits of familiar text, so that they turn away a known share of new texts like the examples."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from pytest_s1a.models.learnt.features import Floats
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.fitting.projection import fit_projection
from pytest_s1a.models.learnt.fitting.vocabulary import LEAST_GROUPS, fit_vocabulary
from pytest_s1a.models.learnt.ngrams import Bag
from pytest_s1a.models.learnt.text_model import Familiarity, Projection, known_share

# The shares of the site's own traffic that are given up.
_FAR_SHARE = 0.025
_UNKNOWN_SHARE = 0.005
_LONG_SHARE = 0.01  # and only those of them that are `_LENGTH_ROOM` times longer than the rest
_LENGTH_ROOM = 2
_ALWAYS_SHORT = 250  # characters

_TEXTS_A_CLUSTER = 10
_LEAST_GROUPS_A_CLUSTER = 3  # the centre of fewer would give their texts away
_MOST_CLUSTERS = 500
_ITERATIONS = 10
_PARTS = 5
_ROUNDING = 1e-4  # another processor's last digits mustn't turn away a text that equals the examples


def fit_familiarity(examples: Sequence[Example], projection: Projection) -> Familiarity:
    groups = [example.group for example in examples]
    features = [example.features for example in examples]
    vectors = np.array([one.vector for one in features])
    numbers = np.unique(groups, return_inverse=True)[1]
    latest, earlier = np.quantile([one.lengths for one in features], 1 - _LONG_SHARE, axis=0, method="lower")
    return Familiarity(
        projection.flattened(_centres(vectors, numbers)),
        -_least(-_held_out_distances(vectors, numbers), _FAR_SHARE),
        _least(_held_out_known([one.bags.characters for one in features], groups), _UNKNOWN_SHARE),
        _least(_held_out_known([one.bags.earlier for one in features], groups), _UNKNOWN_SHARE),
        (max(_LENGTH_ROOM * int(latest), _ALWAYS_SHORT), _LENGTH_ROOM * int(earlier)),
    )


def _least(values: ArrayLike, share: float) -> float:
    return float(np.quantile(np.asarray(values), share, method="weibull")) - _ROUNDING


def _centres(vectors: Floats, groups: np.ndarray) -> Floats:
    count = min(-(-len(vectors) // _TEXTS_A_CLUSTER), _MOST_CLUSTERS)
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct vectors than clusters
        found = KMeans(count, init="random", n_init=1, max_iter=_ITERATIONS, random_state=0).fit_predict(vectors)
    members = (found == cluster for cluster in range(count))
    means = [vectors[rows].mean(axis=0) for rows in members if len(set(groups[rows])) >= _LEAST_GROUPS_A_CLUSTER]
    return np.array(means, np.float32).reshape(-1, vectors.shape[1])


def _held_out_distances(vectors: Floats, groups: np.ndarray) -> Floats:
    distances = np.zeros(len(vectors), np.float32)
    for part in range(_PARTS):
        is_held_out = groups % _PARTS == part
        others = vectors[~is_held_out]
        if is_held_out.any() and len(others) and len(centres := _centres(others, groups[~is_held_out])):
            flattened = fit_projection(others).flattened
            distances[is_held_out] = euclidean_distances(flattened(vectors[is_held_out]), flattened(centres)).min(
                axis=1
            )
    return distances


def _held_out_known(bags: Sequence[Bag], groups: Sequence[str]) -> list[float]:
    """An example's n-gram would be known without its own group if one more group than usual has it."""
    vocabulary = fit_vocabulary(bags, groups, LEAST_GROUPS + 1)
    return [known_share(vocabulary, bag) for bag in bags]
