"""Choosing the n-grams that a model knows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pytest_s1a.models.learnt.ngrams import Bag, Vocabulary

# An n-gram of one conversation teaches little, and may be a name or a secret.
LEAST_GROUPS = 2
_MOST_NGRAMS = 2**15


def fit_vocabulary(
    bags: Sequence[Bag], groups: Sequence[str], least_groups: int = LEAST_GROUPS, most: int = _MOST_NGRAMS
) -> Vocabulary:
    """Keep the n-grams that the most groups have."""
    by_group = defaultdict(list)
    for bag, group in zip(bags, groups, strict=True):
        by_group[group].append(bag.hashes)
    distinct = [np.unique(np.concatenate(found)) if found[1:] else found[0] for found in by_group.values()]
    hashes, counts = np.unique(np.concatenate(distinct), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most])
    kept = commonest[counts[commonest] >= least_groups]
    idf = 1 + np.log((1 + len(by_group)) / (1 + counts[kept]))
    return Vocabulary(hashes[kept], idf.astype(np.float32))


def tf_idf_rows(vocabulary: Vocabulary, bags: Sequence[Bag]) -> sparse.csr_array:
    columns, values = zip(*map(vocabulary.tf_idf, bags), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    shape = (len(bags), len(vocabulary.hashes))
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), shape)
