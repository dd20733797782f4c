"""A change detector for one site: it tells from checks when the share of changed answers is over the margin.

It is a Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo, "E-detectors"). Every turn adds 1 to the evidence, and
every turn that was drawn for a check multiplies it by the outcome of a bet that is fair at the margin. Within the
margin, the evidence is therefore expected to be at most the number of turns, whatever the rate of checks was, and
Ville's inequality bounds the chance that it ever gets far beyond. tools/simulate_drift.py measures it.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from cachetools import LRUCache

DEFAULT_CHECK = 0.02
FALSE_STOPS = 0.01  # the chance of one, within the margin
HORIZON = 1_000_000  # turns
HEAD_START = 100_000  # turns; a wrong model is likeliest to show at the start
CLOSER = 10  # times as many checks while a site is new or in doubt

_STOP_AT = (HORIZON + HEAD_START) / FALSE_STOPS
_TIMES_THE_MARGIN = (1.25, 2, 5, 15)  # each bet is the best one against such a drift
_MARGINS = (1e-6, 0.99)  # beyond these, no bet has an outcome
_NEW_FOR = 4  # changed answers that the drawn turns would hold at the margin
_DOUBT_FROM = 10  # times the evidence that is usual where no answer changes
_LONGEST_CONVERSATION = 100  # turns; beyond them it counts as another, or one id on all calls would hide any drift
_REMEMBERED = 4096  # conversations


@dataclass
class _Conversation:
    """One that has had a changed answer. `excess` is what a bet of 1 on each of its checks has won since."""

    excess: float = 0.0
    turns: float = 0.0
    places: set[int] = field(default_factory=set)


class Detector:
    """Count every turn, draw turns at `rate` before anyone answers them, and report each that the model decided.

    `usual` is the rate while nothing is in doubt.
    """

    def __init__(self, margin: float, usual: float) -> None:
        self._margin = margin = min(max(margin, _MARGINS[0]), _MARGINS[1])
        self._usual = usual
        drifts = (min(times * margin, (1 + margin) / 2) for times in _TIMES_THE_MARGIN)
        self._stakes = [(drift - margin) / (1 - margin) for drift in drifts]
        self._evidence = [float(HEAD_START)] * len(self._stakes)
        self._conversations: LRUCache[Hashable, _Conversation] = LRUCache(_REMEMBERED)
        self._turns = 0  # since the last check
        self._drawn = 0
        self.is_new = True
        self.is_in_doubt = False
        self.has_drifted = False

    @property
    def rate(self) -> float:
        return min(self._usual * CLOSER, 1.0) if self.is_new or self.is_in_doubt else self._usual

    def count(self, turns: int = 1) -> None:
        self._turns += turns

    def report(self, differs: bool, passed: int, conversation: Hashable, place: int | None = None) -> None:
        """Take in a check, with the drawn turns that the chat model answered since the check before it was drawn.

        Those changed no answer. They count only with a check, so checks that fail or come late tilt nothing.
        Where strangers may share a `conversation`, give the turn's `place` in it: one that recurs tells them apart.
        """
        won = differs / self._margin - 1
        before = self._excess_before(won, conversation, place) if differs or self._conversations else 0.0
        # What a conversation has won isn't staked on it again, so its turns may be as alike as they like.
        self._evidence = [
            (evidence + self._turns) * (1 - stake) ** passed * (1 + stake * won / (1 + stake * before))
            for evidence, stake in zip(self._evidence, self._stakes, strict=True)
        ]
        self._turns = 0
        self._drawn += passed + 1
        self.is_new = self._drawn * self._margin < _NEW_FOR
        most = max(evidence * stake for evidence, stake in zip(self._evidence, self._stakes, strict=True))
        self.is_in_doubt = most * self._usual >= _DOUBT_FROM
        self.has_drifted |= sum(self._evidence) >= _STOP_AT * len(self._evidence)

    def _excess_before(self, won: float, name: Hashable, place: int | None) -> float:
        conversation = self._conversations.pop(name, None)
        if conversation is None or place in conversation.places:
            conversation = _Conversation()
        before = conversation.excess
        conversation.excess += won
        conversation.turns += 1 / self.rate
        if place is not None:
            conversation.places.add(place)
        if conversation.excess > 0 and conversation.turns < _LONGEST_CONVERSATION:
            self._conversations[name] = conversation
        return before
