"""The messages of a conversation, as the look-up model reads them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_s1a.models.learnt import ngrams
from pytest_s1a.models.learnt.lookups.calls import Lookup, Scalar
from pytest_s1a.models.learnt.text import normalized, words

Holder = tuple[str | int, ...]  # the path to the innermost item of a list that a value stands in

USER = "user"
ASSISTANT = "assistant"
_ID = re.compile(r"(?<![!-~])[!-/:-?A-~]*+[\d@][!-~]*+")


@dataclass(frozen=True, eq=False)
class Event:
    """One message. `origin` is its role, or for a result, the name of its tool and "()".

    `places` has its values by where they stand: a path in JSON, or in text a token's shape. `kind` is the origin with
    a result's form, which tells an error from a record.
    """

    origin: str
    kind: str
    text: str
    calls: Sequence[Lookup]
    places: Mapping[str, Sequence[tuple[Scalar, Holder]]]

    @property
    def is_result(self) -> bool:
        return self.origin.endswith("()")

    @cached_property
    def values(self) -> frozenset[Scalar]:
        return frozenset(value for found in self.places.values() for value, _ in found)

    @cached_property
    def bag(self) -> ngrams.Bag:
        """Its words, without any that could be an id: they teach nothing, and mustn't be saved."""
        return ngrams.of_words(_ID.sub(" ", self.text))

    @cached_property
    def words(self) -> frozenset[str]:
        return words_of(self.text)

    @cached_property
    def phrases(self) -> Mapping[Holder, Mapping[str, frozenset[str]]]:
        """The texts among its values with their words, by what holds them."""
        found: dict[Holder, dict[str, frozenset[str]]] = defaultdict(dict)
        for values in self.places.values():
            for value, holder in values:
                if isinstance(value, str) and (own := words_of(value)):
                    found[holder][value] = own
        return dict(found)


def words_of(text: str) -> frozenset[str]:
    return frozenset(words(normalized(text)))
