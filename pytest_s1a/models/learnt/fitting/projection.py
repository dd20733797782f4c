"""Finding the main axes of the examples' vectors."""

from __future__ import annotations

import numpy as np

from pytest_s1a.models.learnt.features import Floats
from pytest_s1a.models.learnt.text_model import Projection

_MAIN_AXES = 64  # on Banking77, their pairs do as well as a Gaussian kernel on all axes


def fit_projection(vectors: Floats) -> Projection:
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    _, axes = np.linalg.eigh(centred.T @ centred)
    return Projection(mean, np.ascontiguousarray(axes[:, -_MAIN_AXES:]))
