"""A logged call as a text model learns from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pytest_s1a.models.learnt.features import Features


class Example(NamedTuple):
    features: Features
    answers: Mapping[str, str]  # the logged option, by the question's key
    group: str  # from `folds.name_groups`; the calls of one are alike, and so can't test each other
    is_earlier: bool = False  # than a drift, so its answer may be out of date
