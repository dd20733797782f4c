"""The turns that a conversation offers, and the numbers by which they are ranked. None of them is a value itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from pytest_s1a.models.learnt.lookups.calls import Leaf, Lookup
from pytest_s1a.models.learnt.lookups.events import ASSISTANT, USER, Event, Holder
from pytest_s1a.models.learnt.lookups.recipes import Batch, Recipe, batches
from pytest_s1a.models.learnt.ngrams import Bag

MOST_OF_A_PATTERN = 12  # options
_MOST_IN_A_TURN = 32  # calls of one step
_NEVER = 999  # as an age


class Step(NamedTuple):
    """One call of a recipe, or with `takes_all`, all of one message that haven't been made."""

    recipe: Recipe
    takes_all: bool


Pattern = tuple[Step, ...]  # of a whole turn


class Option(NamedTuple):
    calls: tuple[Lookup, ...]
    features: tuple[int, ...]


class Bags(NamedTuple):
    last_user: Bag
    all_user: Bag
    last_assistant: Bag
    results: Bag  # since the assistant's last turn


class Conversation:
    """It remembers each step's options, which the models of several folds ask for."""

    def __init__(self, events: Sequence[Event], *, allows_parallel: bool = True) -> None:
        self.events = events
        self._allows_parallel = allows_parallel
        self._made = {call: at for at, event in enumerate(events) for call in event.calls}
        self._users = [event for event in events if event.origin == USER]
        self._said = [event for event in events if event.origin == ASSISTANT and event.text]
        self._results = [event for event in events if event.is_result]
        self._calling = [event for event in events if event.calls]
        self._last_user = max((at for at, event in enumerate(events) if event.origin == USER), default=-1)
        self._options: dict[Step, list[Option]] = {}

    @cached_property
    def news(self) -> Sequence[Event]:
        """What came since the assistant's last turn."""
        start = max((at + 1 for at, event in enumerate(self.events) if event.origin == ASSISTANT), default=0)
        return self.events[start:]

    @cached_property
    def kinds(self) -> list[str]:
        """Those of the user's messages and the results, the newest first."""
        return [event.kind for event in reversed(self.events) if event.origin == USER or event.is_result]

    @cached_property
    def calls_by_tool(self) -> Counter[str]:
        return Counter(call.tool for event in self._calling for call in event.calls)

    @cached_property
    def lengths(self) -> tuple[int, int]:
        """Of the conversation in messages, and of the user's longest in characters."""
        return len(self.events), max((len(event.text) for event in self._users), default=0)

    @cached_property
    def bags(self) -> Bags:
        results = [event for event in self.news if event.is_result]
        return Bags(*map(_merged, (self._users[-1:], self._users, self._said[-1:], results)))

    @cached_property
    def user_bags(self) -> tuple[Bag, Bag, Bag]:
        """Those of the user's first message, which tends to have the topic, of the last, and of all."""
        return _merged(self._users[:1]), self.bags.last_user, self.bags.all_user

    @cached_property
    def features(self) -> list[int]:
        """What holds for all of its options."""
        user = self._users[-1] if self._users else Event(USER, USER, "", (), {})
        last = self.events[-1]
        echoes = [self._echoes(one) for one in self._results if one.origin == last.origin] or [-1]
        return [
            self._allows_parallel,
            len(self.events),
            len(self._users),
            len(self.events) - self._last_user,
            len(self._made),
            len(self._calling[-1].calls) if self._calling else 0,
            len(last.text),
            len(self._said[-1].text) if self._said else 0,
            len(user.text),
            user.text.count("?") + user.text.count("？"),
            len(user.values),
            # An agent stops going through a list at the record that the user has described.
            echoes[-1],
            echoes[-1] - max(echoes[:-1], default=0),
        ]

    def options(self, pattern: Pattern) -> list[Option]:
        """List the turns that fit a pattern, the likelier first."""
        if len(pattern) == 1:
            return self._options_of(pattern[0])
        found: dict[frozenset[Lookup], Option] = {}
        for parts in islice(product(*(self._options_of(step)[:3] for step in pattern)), MOST_OF_A_PATTERN):
            calls = tuple(call for part in parts for call in part.calls)
            if len(set(calls)) == len(calls):
                features = tuple(map(max, *(part.features for part in parts)))
                found.setdefault(frozenset(calls), Option(calls, features))
        return list(found.values())

    def count_new(self, pattern: Pattern) -> int:
        """Count a pattern's options that begin with a call which hasn't been made."""
        return sum(option.calls[0] not in self._made for option in self.options(pattern))

    def _options_of(self, step: Step) -> list[Option]:
        if step not in self._options:
            found: dict[frozenset[Lookup], Option] = {}
            for number, batch in enumerate(batches(step.recipe, self.events)):
                for calls in self._turns(batch, takes_all=step.takes_all):
                    if len(found) < MOST_OF_A_PATTERN and frozenset(calls) not in found:
                        found[frozenset(calls)] = Option(calls, (number, *self._features_of(calls, batch)))
            self._options[step] = list(found.values())
        return self._options[step]

    def _turns(self, batch: Batch, *, takes_all: bool) -> list[tuple[Lookup, ...]]:
        if takes_all:
            new = tuple(call for call in batch.calls if call not in self._made)
            return [new] if 1 < len(new) <= _MOST_IN_A_TURN else []
        # No call is made twice before the user has spoken again, so the model can't go round in a circle.
        calls = [call for call in batch.calls if self._made.get(call, -1) <= self._last_user]
        if len(calls) > MOST_OF_A_PATTERN:
            event = self.events[batch.at]
            calls.sort(key=lambda call: (-self._echoes(event, [batch.calls[call]]), call in self._made))
        return [(call,) for call in calls[:MOST_OF_A_PATTERN]]

    def _features_of(self, calls: Sequence[Lookup], batch: Batch) -> tuple[int, ...]:
        first = calls[0]
        now = len(self.events)
        event = self.events[batch.at]
        listed = list(batch.calls)
        place = listed.index(first)
        new = [call for call in listed if call not in self._made]
        values = {value for call in calls for _, value in call.arguments if value in event.values}
        same_tool = [at for call, at in self._made.items() if call.tool == first.tool]
        holder = batch.calls[first]
        return (
            len(calls),
            now - self._made[first] if first in self._made else _NEVER,
            now - batch.at,
            sum(one.origin == USER for one in self.events[batch.at + 1 :]),
            place,
            -1 if first in self._made else new.index(first),
            len(listed),
            len(new),
            len(listed) - len(new),
            place > 0 and bool(self._calling) and listed[place - 1] in self._calling[-1].calls,
            sum(all(value in self._user_values for _, value in call.arguments) for call in listed),
            self._echoes(event, [holder]) if holder else -1,
            len(same_tool),
            now - max(same_tool) if same_tool else _NEVER,
            self.events[-1].origin == f"{first.tool}()",
            *(_age(values, events) for events in (self._users, self._said, self._results, self._calling)),
        )

    def _echoes(self, event: Event, holders: Iterable[Holder] | None = None) -> int:
        """Count the texts in an event, or in some items of it, whose words the user has all said."""
        phrases = event.phrases
        held = phrases.values() if holders is None else (phrases.get(holder, {}) for holder in holders)
        return len({text for texts in held for text, words in texts.items() if words <= self._user_words})

    @cached_property
    def _user_words(self) -> frozenset[str]:
        return frozenset().union(*(event.words for event in self._users))

    @cached_property
    def _user_values(self) -> frozenset[Leaf]:
        return frozenset().union(*(event.values for event in self._users))


def _age(values: Collection[Leaf], events: Sequence[Event]) -> int:
    """Count how many of the events back all the values have been seen."""
    left = set(values)
    for age, event in enumerate(reversed(events)):
        if not (left := left - event.values):
            return age
    return _NEVER


def _merged(events: Sequence[Event]) -> Bag:
    every = [event.bag.hashes for event in events] or [np.zeros(0, np.uint32)]
    hashes = np.unique(np.concatenate(every)) if every[1:] else every[0]
    return Bag(hashes, np.ones(len(hashes), np.float32))
