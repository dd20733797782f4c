"""What replacing some calls saves, net of the decision model's cost and of the provider's prompt cache."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_s1a.analysis.statistics import ratio
from pytest_s1a.core.episode import total


class CacheUse(NamedTuple):
    """A logged call's input, how much of it came from the cache, and what one such token would cost more uncached."""

    input_tokens: int
    cached_tokens: int
    extra_dollars: float | None


class Spending(NamedTuple):
    """One call's dollars or seconds: the chat model's, and the decision model's if a threshold has it asked."""

    chat: float | None
    decision: float | None
    is_replaced: bool
    conversation: str = ""
    cache: CacheUse | None = None
    weight: float = 1.0


def net_share(calls: Sequence[Spending]) -> float | None:
    """Return the share that is saved, among the calls whose figure is known."""
    known = [call for call in calls if call.chat is not None]
    if (own := total(call.decision and call.weight * call.decision for call in known)) is None:
        return None
    saved = _chat(call for call in known if call.is_replaced) - own - _lost_cache(calls)
    return ratio(saved, _chat(known))


def _chat(calls: Iterable[Spending]) -> float:
    return math.fsum(call.weight * (call.chat or 0.0) for call in calls)


def _lost_cache(calls: Iterable[Spending]) -> float:
    """Add up what chat calls pay for the tokens that the replaced calls before them would have cached.

    Such a call finds in the cache only what the first of those found there. Without a price for that, they count as
    having saved nothing.
    """
    conversations = defaultdict(list)
    for call in calls:
        if call.cache is not None:
            conversations[call.conversation].append((call.cache, call))
    lost = 0.0
    for turns in conversations.values():
        replaced: list[tuple[CacheUse, Spending]] = []
        for cache, call in sorted(turns, key=lambda turn: turn[0].input_tokens):
            if call.is_replaced:
                replaced.append((cache, call))
                continue
            if replaced and (tokens := cache.cached_tokens - replaced[0][0].cached_tokens) > 0:
                saved = _chat(one for _, one in replaced)
                lost += saved if cache.extra_dollars is None else call.weight * tokens * cache.extra_dollars
            replaced = []
    return lost
