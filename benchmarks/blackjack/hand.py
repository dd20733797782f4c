"""One hand of gymnasium's Blackjack-v1."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from benchmarks.blackjack.values import BLACKJACK, action_values, total
from pytest_s1a import Scenario, View

_RULES = (
    "You play one hand of blackjack against the dealer. Cards count their number, face cards 10, and an ace 11 unless "
    "that takes the total over 21; a hand with an ace counted as 11 is soft. If your total goes over 21 you lose. When "
    "you stand, the dealer draws until reaching 17 or more, and loses above 21. Otherwise the higher total wins, and "
    "equal totals tie. A win pays 1 and a loss costs 1. Choose the action that wins most in the long run."
)
_STRATEGY = (
    " Follow this strategy. Hard hand: stand from 13 against a dealer's 2 or 3, from 12 against 4, 5 or 6, and from 17 "
    "against any other card. Soft hand: stand from 18 against 2 to 8, and from 19 against 9, 10 or an ace. "
    "Otherwise hit."
)
_OPTIONS = {"stand": "take no more cards", "hit": "take one more card"}  # in the order of gymnasium's actions
_LOSS = -1.0


class Hand:
    def __init__(self, seed: int) -> None:
        from gymnasium.envs.toy_text.blackjack import BlackjackEnv  # here, so that collection stays quick

        self._game: Any = BlackjackEnv(sab=True, natural=False)  # as Blackjack-v1 is registered
        self._game.reset(seed=seed)
        self._payoff: float | None = None
        self._regret = 0.0

    def observe(self) -> View:
        cards = self._cards
        points = total(sum(cards), 1 in cards)
        state = {
            "your_cards": [_name(card) for card in cards],
            "your_total": points,
            "hand": "soft" if points != sum(cards) else "hard",
            "dealer_card": _name(self._dealer),
        }
        if self._payoff is not None:
            return View(state, {}, self._payoff, metrics={"regret": self._regret})
        # A hand that is left here is lost, and with it all that it was still worth.
        regret = self._regret + max(self._values.values()) - _LOSS
        return View(state, _OPTIONS, _LOSS, progress=len(cards), expected=self.best(), metrics={"regret": regret})

    def act(self, key: str) -> None:
        self._regret += max(self._values.values()) - self._values[key]
        _, reward, over, _, _ = self._game.step(list(_OPTIONS).index(key))
        if over:
            self._payoff = float(reward)

    def best(self) -> str:
        return max(self._values, key=self._values.__getitem__)

    def picture(self) -> str:
        dealer = [int(card) for card in self._game.dealer] if self._payoff is not None else [self._dealer, None]
        rows = _draw("Dealer", dealer, 10) + _draw("You", self._cards, 105)
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 320 200" font-family="sans-serif">'
            f'<rect width="320" height="200" rx="10" fill="#1d6b47"/>{rows}</svg>'
        )

    @property
    def _cards(self) -> list[int]:
        return [int(card) for card in self._game.player]

    @property
    def _dealer(self) -> int:
        return int(self._game.dealer[0])

    @property
    def _values(self) -> dict[str, float]:
        cards = self._cards
        natural = len(cards) == 2 and total(sum(cards), 1 in cards) == BLACKJACK
        return action_values(sum(cards), 1 in cards, self._dealer, natural)


def _name(card: int) -> str:
    return "ace" if card == 1 else str(card)


def _draw(owner: str, cards: list[int] | list[int | None], top: int) -> str:
    parts = [f'<text x="14" y="{top + 14}" fill="#fff" font-size="13">{owner}</text>']
    for place, card in enumerate(cards):
        left = 14 + place * min(48, 250 // len(cards))
        face = "?" if card is None else "A" if card == 1 else card
        parts.append(
            f'<rect x="{left}" y="{top + 22}" width="42" height="60" rx="5" fill="#fff" stroke="#333"/>'
            f'<text x="{left + 21}" y="{top + 60}" text-anchor="middle" font-size="22">{face}</text>'
        )
    return "".join(parts)


def _rules(settings: Mapping[str, Any]) -> str:
    return _RULES + (_STRATEGY if settings["strategy"] else "")


SCENARIO = Scenario(
    "blackjack",
    description="one hand of blackjack",
    rules=_rules,
    episodes=100,
    max_steps=20,
    timeout=60,
    score_range=(-1, 1),
    rule=Hand.best,
    settings={"strategy": False},
    directions={"regret": "lower"},
)
