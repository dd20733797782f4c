"""The messages of a conversation, as the look-up model reads them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pytest_s1a.models.learnt import ngrams
from pytest_s1a.models.learnt.text import normalized, words
from pytest_s1a.wires.message import ToolCall

Scalar = str | int | float
Leaf = Scalar | tuple[str]  # what can't be copied, such as true or a list, is its JSON in a tuple
Holder = tuple[str | int, ...]  # the path to the innermost item of a list that a value stands in

USER = "user"
ASSISTANT = "assistant"
_ID = re.compile(r"(?<![!-~])[!-/:-?A-~]*+[\d@][!-~]*+")


class Lookup(NamedTuple):
    """A tool call that can be hashed. Each argument goes by its path through the nested objects."""

    tool: str
    arguments: tuple[tuple[tuple[str, ...], Leaf], ...]

    @classmethod
    def of(cls, call: ToolCall) -> Lookup:
        return cls(call.name, tuple(_leaves(call.arguments or {}, ())))

    @property
    def call(self) -> ToolCall:
        arguments: dict[str, Any] = {}
        for (*parents, name), leaf in self.arguments:
            holder = arguments
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = value_of(leaf)
        return ToolCall(self.tool, arguments)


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


def leaf_of(value: Any) -> Leaf:
    is_scalar = isinstance(value, Scalar) and not isinstance(value, bool)
    return value if is_scalar else (json.dumps(value, sort_keys=True),)


def value_of(leaf: Leaf) -> Any:
    return json.loads(leaf[0]) if isinstance(leaf, tuple) else leaf


def _leaves(arguments: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Leaf]]:
    for name, value in sorted(arguments.items()):
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), leaf_of(value)
