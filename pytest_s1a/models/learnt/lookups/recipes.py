"""Where a call's arguments stand, and the calls that a conversation has there."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from pytest_s1a.models.learnt.lookups.calls import Leaf, Lookup, Path, Scalar, leaf_of
from pytest_s1a.models.learnt.lookups.events import Event, Holder

_MOST_OF_ONE_MESSAGE = 256  # combinations of values
_MOST_OF_OTHER_ORIGINS = 4


class Source(NamedTuple):
    """An argument, and the `place` of its value in a message of some `origin`. Without one, it is a constant's JSON."""

    argument: Path
    origin: str
    place: str


class Recipe(NamedTuple):
    """A tool, and a source for each argument. Those of one origin are taken from one message, and one item of it."""

    tool: str
    sources: tuple[Source, ...]


class Batch(NamedTuple):
    """The calls of a recipe whose newest values stand in the event `at`, each with the item that holds them."""

    at: int
    calls: dict[Lookup, Holder]


class _Filling(NamedTuple):
    at: int
    holder: Holder
    values: dict[Path, Leaf]


def batches(recipe: Recipe, events: Sequence[Event]) -> list[Batch]:
    """List the calls that a recipe makes of a conversation, from the newest message back."""
    by_origin = defaultdict(list)
    for source in recipe.sources:
        by_origin[source.origin].append(source)
    constants = {source.argument: leaf_of(json.loads(source.place)) for source in by_origin.pop("", ())}
    found = [list(islice(_fillings(sources, events), _MOST_OF_ONE_MESSAGE)) for sources in by_origin.values()]
    if not all(found):
        return []
    # The origin with the newest values leads, and the others add their few newest.
    leading, *others = sorted(found, key=lambda fillings: -fillings[0].at) or [[_Filling(len(events) - 1, (), {})]]
    combined = product(leading, *(fillings[:_MOST_OF_OTHER_ORIGINS] for fillings in others))
    by_event: dict[int, dict[Lookup, Holder]] = {}
    for first, *rest in islice(combined, _MOST_OF_ONE_MESSAGE):
        values = constants | first.values
        for filling in rest:
            values |= filling.values
        call = Lookup(recipe.tool, tuple((source.argument, values[source.argument]) for source in recipe.sources))
        by_event.setdefault(first.at, {}).setdefault(call, first.holder)
    return [Batch(at, calls) for at, calls in by_event.items()]


def _fillings(sources: Sequence[Source], events: Sequence[Event]) -> Iterator[_Filling]:
    """Yield the values of sources that share an origin."""
    arguments = [source.argument for source in sources]
    for at in reversed(range(len(events))):
        event = events[at]
        if event.origin == sources[0].origin and all(source.place in event.places for source in sources):
            columns = [event.places[source.place] for source in sources]
            for holder, values in islice(_rows(columns), _MOST_OF_ONE_MESSAGE):
                # Two arguments of one place, such as a first and a last name, are two of its values.
                if len({*zip((source.place for source in sources), values, strict=True)}) == len(values):
                    yield _Filling(at, holder, dict(zip(arguments, values, strict=True)))


def _rows(columns: Sequence[Sequence[tuple[Scalar, Holder]]]) -> Iterator[tuple[Holder, tuple[Scalar, ...]]]:
    """Join each of the innermost items with the values that are its own, or those of an item around it."""
    if len(columns) == 1:
        yield from ((holder, (value,)) for value, holder in columns[0])
        return
    by_holder: list[dict[Holder, list[Scalar]]] = [{} for _ in columns]
    for held, column in zip(by_holder, columns, strict=True):
        for value, holder in column:
            held.setdefault(holder, []).append(value)
    for holder in max(by_holder, key=lambda held: len(next(iter(held)))):
        around = [holder[:depth] for depth in range(len(holder), -1, -1)]
        choices = [next((held[one] for one in around if one in held), ()) for held in by_holder]
        yield from ((holder, values) for values in product(*choices))
