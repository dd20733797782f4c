"""A site's look-up model, as it is served: it lists whole turns of calls and ranks them, or abstains.

It holds names of tools, arguments and fields, shapes of tokens, and hashes of recurring words. The values that it
passes to a tool are the conversation's own, but for constants (see `mining`).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.features import Floats
from pytest_s1a.models.learnt.lookups.calls import Lookup
from pytest_s1a.models.learnt.lookups.conversation import Conversation, Option, Pattern
from pytest_s1a.models.learnt.lookups.trees import Trees
from pytest_s1a.models.learnt.ngrams import Vocabulary
from pytest_s1a.models.learnt.text_model import known_share

MOST_OPTIONS = 128


class Offer(NamedTuple):
    """A conversation, and the turns that could follow it, each with the number of its pattern."""

    conversation: Conversation
    options: Sequence[tuple[int, Option]]


class Layout(msgspec.Struct, frozen=True):
    """What a model's columns stand for. The patterns that call the same tools with the same constants share an aim."""

    patterns: list[Pattern]
    aims: list[int]  # by pattern
    kinds: list[str]  # of the events that it knows
    tools: list[str]  # whose calls it counts

    def offer(self, conversation: Conversation) -> Offer:
        found: dict[frozenset[Lookup], tuple[int, Option]] = {}
        for number, pattern in enumerate(self.patterns):
            for option in conversation.options(pattern):
                found.setdefault(frozenset(option.calls), (number, option))
        return Offer(conversation, list(found.values())[:MOST_OPTIONS])

    def rows(self, offer: Offer, by_words: Floats) -> Floats:
        """Return a row for each option. `by_words` has the score that the conversation's words give each aim."""
        conversation = offer.conversation
        last, *before = (*conversation.kinds, "", "", "")[:3]
        shared = [
            *conversation.features,
            *(last == kind for kind in self.kinds),
            *(self.kinds.index(kind) if kind in self.kinds else -1 for kind in before),
            *(conversation.calls_by_tool[tool] for tool in self.tools),
            *map(conversation.count_new, self.patterns),
        ]
        aims = np.array([self.aims[number] for number, _ in offer.options])
        own = [(number, *option.features) for number, option in offer.options]
        is_aim = aims[:, None] == np.arange(len(by_words))
        return np.hstack([own, is_aim, by_words[aims, None], np.tile(shared, (len(own), 1))], dtype=np.float32)


class Limits(msgspec.Struct, frozen=True):
    """Those within which a conversation is like the ones that had a look-up."""

    vocabulary: Vocabulary  # of the users
    least_known: list[float]  # shares, as `Conversation.user_bags`
    longest: tuple[int, int]  # as `Conversation.lengths`


class LookupModel(msgspec.Struct, frozen=True):
    """`vocabularies` and `weights` go as `Bags`. `seen` has a digest of each conversation that it learnt."""

    layout: Layout
    limits: Limits
    vocabularies: list[Vocabulary]
    weights: list[np.ndarray]  # by n-gram and aim
    trees: Trees
    seen: list[str] = []

    def predict(self, offer: Offer) -> list[float]:
        """Return the probability of each option, and last that of any other turn. Or abstain."""
        self._check(offer.conversation)
        sparse = map(Vocabulary.tf_idf, self.vocabularies, offer.conversation.bags)
        by_words = [values @ weights[columns] for (columns, values), weights in zip(sparse, self.weights, strict=True)]
        chances = self.trees.predict(self.layout.rows(offer, np.sum(by_words, axis=0)))
        chances /= max(chances.sum(), 1.0)
        return [*chances.tolist(), max(1.0 - float(chances.sum()), 0.0)]

    def _check(self, conversation: Conversation) -> None:
        limits = self.limits
        if any(length > longest for length, longest in zip(conversation.lengths, limits.longest, strict=True)):
            raise Abstention("too_long")
        known = (known_share(limits.vocabulary, bag) for bag in conversation.user_bags)
        if any(share < least for share, least in zip(known, limits.least_known, strict=True)):
            raise Abstention("unfamiliar")
        if any(event.kind not in self.layout.kinds for event in conversation.news):
            raise Abstention("unfamiliar")
