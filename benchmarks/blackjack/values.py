"""Exact action values for Blackjack-v1: an infinite deck, and a dealer who stands on every 17."""

from __future__ import annotations

from functools import cache

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}  # an ace is 1
BLACKJACK = 21
_DEALER_STANDS = 17


def total(points: int, has_ace: bool) -> int:
    """`points` counts every ace as 1."""
    return points + 10 if has_ace and points + 10 <= BLACKJACK else points


@cache
def action_values(points: int, has_ace: bool, dealer: int, natural: bool = False) -> dict[str, float]:
    """The expected payoff of each action, with optimal play after it."""
    hit = sum(
        chance
        * (
            -1.0
            if points + card > BLACKJACK
            else max(action_values(points + card, has_ace or card == 1, dealer).values())
        )
        for card, chance in CARDS.items()
    )
    if natural:  # it wins, unless the dealer has one too
        return {"stand": 1.0 - {1: CARDS[10], 10: CARDS[1]}.get(dealer, 0.0), "hit": hit}
    return {"stand": _standing(total(points, has_ace), dealer, dealer == 1), "hit": hit}


@cache
def _standing(player: int, points: int, has_ace: bool) -> float:
    dealer = total(points, has_ace)
    if dealer > BLACKJACK:
        return 1.0
    if dealer >= _DEALER_STANDS:
        return float((player > dealer) - (player < dealer))
    return sum(chance * _standing(player, points + card, has_ace or card == 1) for card, chance in CARDS.items())
