"""Which examples from before a drift still hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pytest_s1a.models.learnt.fitting.examples import Example

_LEAST_CONTRADICTIONS = 2  # one may be the chat model's slip
_MOST_LATER = 2_000  # examples that are compared
_BLOCK = 250


def up_to_date(examples: Sequence[Example], rows: Sequence[int]) -> list[int]:
    """Return the rows without the earlier examples of an answer that texts like them mostly no longer get.

    Those would outvote the few later ones. Only `rows` are looked at, so nothing leaks from the calls that are judged.
    """
    earlier = [examples[row] for row in rows if examples[row].is_earlier]
    if not earlier:
        return list(rows)
    later = sorted((examples[row] for row in rows if not examples[row].is_earlier), key=lambda one: one.group)
    vectors = np.array([one.features.vector for one in earlier])
    met: Counter[tuple[str, str]] = Counter()
    contradicted: Counter[tuple[str, str]] = Counter()
    for start in range(0, min(len(later), _MOST_LATER), _BLOCK):
        block = later[start : start + _BLOCK]
        nearest = (np.array([one.features.vector for one in block]) @ vectors.T).argmax(axis=1)
        for one, at in zip(block, nearest, strict=True):
            for question, option in earlier[at].answers.items():
                met[question, option] += 1
                contradicted[question, option] += one.answers.get(question) != option
    outdated = {key for key, count in contradicted.items() if count >= _LEAST_CONTRADICTIONS and 2 * count > met[key]}
    return [row for row in rows if not examples[row].is_earlier or outdated.isdisjoint(examples[row].answers.items())]
