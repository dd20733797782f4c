"""Kernel ridge regression, with the error that each example would have had without its own group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from pytest_s1a.models.learnt.features import Floats

_DENSE_FROM = 0.03  # of the rows; a column that has more is multiplied faster as a dense one


def solve(kernel: Floats, targets: Floats, groups: Sequence[str], penalty: float) -> tuple[Floats, Floats]:
    """Return the examples' coefficients, and how far each one's own group moves its prediction.

    The kernel is overwritten. One inverse gives every group's held-out prediction exactly, with no further fit.
    """
    kernel[np.diag_indices_from(kernel)] += penalty
    factor, _ = lapack.spotrf(kernel.T, overwrite_a=True)
    coefficients, _ = lapack.spotrs(factor, targets)
    root, _ = lapack.strtri(factor, overwrite_c=True)  # the inverse is root @ root.T
    residuals = coefficients / np.einsum("ij,ij->i", root, root)[:, None]
    by_group = defaultdict(list)
    for row, group in enumerate(groups):
        by_group[group].append(row)
    for rows in by_group.values():
        if len(rows) > 1:
            block = root[rows]
            residuals[rows] = np.linalg.solve(block @ block.T, coefficients[rows])
    return coefficients, residuals - penalty * coefficients


def dot_products(rows: sparse.csr_array) -> Floats:
    is_dense = np.bincount(rows.indices, minlength=rows.shape[1]) > _DENSE_FROM * rows.shape[0]
    dense = rows[:, is_dense].toarray()
    rest = rows[:, ~is_dense]
    products: Floats = (rest @ rest.T).toarray()
    products += dense @ dense.T
    return products
