"""Boosted trees as arrays, which numpy alone can evaluate."""

from __future__ import annotations

import msgspec
import numpy as np

from pytest_s1a.models.learnt.features import Floats


class Trees(msgspec.Struct, frozen=True):
    """All nodes of all trees. A leaf is its own child on both sides."""

    bias: float
    depth: int
    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # a row for each node: up to the threshold, and above it
    values: np.ndarray

    def predict(self, rows: Floats) -> np.ndarray:
        """Return each row's probability."""
        nodes = np.broadcast_to(self.roots, (len(rows), len(self.roots)))
        for _ in range(self.depth):
            is_above = np.take_along_axis(rows, self.columns[nodes], axis=1) > self.thresholds[nodes]
            nodes = self.children[nodes, is_above.astype(np.intp)]
        return np.asarray(1 / (1 + np.exp(-self.bias - self.values[nodes].sum(axis=1, dtype=float))))
