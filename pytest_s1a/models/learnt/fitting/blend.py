"""Weighing several models' scores of the same options."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from pytest_s1a.models.learnt.features import Floats

_PENALTY = 0.3  # or a small log with few mistakes would make the model too sure


def fit_blend(scores: Floats, answers: NDArray[np.intp]) -> Floats:
    """Return the weights under which the answers are likeliest, none below zero.

    `scores` goes by example, option and model, and must come from fits that didn't see the example.
    """
    rows = np.arange(len(answers))
    exact = scores.astype(float)
    of_answers = exact[rows, answers].sum(axis=0)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(exact @ weights, axis=1)
        value = _PENALTY / 2 * weights @ weights - logs[rows, answers].sum()
        return value, np.tensordot(np.exp(logs), exact) - of_answers + _PENALTY * weights

    count = scores.shape[-1]
    found = minimize(loss, np.ones(count), jac=True, method="L-BFGS-B", bounds=[(0, None)] * count)
    return np.array(found.x, np.float32)
