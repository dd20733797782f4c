"""Fitting a head. Nothing else imports scikit-learn."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.models.local.heads import Head

_WEAKNESS = 30  # scikit-learn's C. Vectors of length one need large weights before any answer is sure
_MAX_ITERATIONS = 300
_DECIMALS = 4  # rounded here, so that the head that is measured is the one that is saved


def fit_head(vectors: NDArray[np.float32], answers: Sequence[str]) -> Head:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    options = sorted(set(answers))
    if len(options) == 1:
        return Head(options, [[0.0] * vectors.shape[1]], [0.0])
    places = {option: place for place, option in enumerate(options)}
    # One thread gives the same digits on any number of cores. A fit that stops short is judged like any other.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=_WEAKNESS, max_iter=_MAX_ITERATIONS)
        model.fit(vectors.astype(float), [places[answer] for answer in answers])
    weights, biases = model.coef_, model.intercept_
    if len(options) == 2:  # it has one row, for the second against the first
        weights, biases = np.vstack([np.zeros_like(weights), weights]), np.append(0.0, biases)
    return Head(options, weights.round(_DECIMALS).tolist(), biases.round(_DECIMALS).tolist())
