"""Dealing questions into ladders that share none."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from benchmarks.data import content_hash

PER_DIFFICULTY = 5


@dataclass(frozen=True, order=True)
class QuizQuestion:
    text: str
    right: str
    wrong: tuple[str, ...]

    @cached_property
    def hash(self) -> int:
        """Of what a model sees, so it doesn't say which answer is right."""
        return content_hash(self.text, *sorted([self.right, *self.wrong]))


@dataclass(frozen=True)
class Rung:
    """All is drawn before the game, so that every player meets the same positions and the same 50:50."""

    question: QuizQuestion
    answers: tuple[str, ...]  # in the order shown
    decoy: str  # the wrong answer that a 50:50 leaves


Pools = Mapping[str, list[QuizQuestion]]  # by difficulty, the easiest first


def deal(pools: Pools) -> list[list[Rung]]:
    """From shuffled decks: one more question changes every ladder."""
    ladders: list[list[QuizQuestion]] = [[] for _ in range(min(map(len, pools.values())) // PER_DIFFICULTY)]
    for difficulty, pool in pools.items():
        # Sorted first, so that the order of the file's rows doesn't matter.
        deck = sorted(pool)
        random.Random(f"millionaire {difficulty}").shuffle(deck)
        for number, ladder in enumerate(ladders):
            ladder += deck[number * PER_DIFFICULTY : (number + 1) * PER_DIFFICULTY]
    return [_rungs(ladder, random.Random(f"millionaire {seed}")) for seed, ladder in enumerate(ladders)]


def _rungs(ladder: list[QuizQuestion], draw: random.Random) -> list[Rung]:
    orders = [draw.sample([question.right, *question.wrong], len(question.wrong) + 1) for question in ladder]
    return [Rung(one, tuple(order), draw.choice(one.wrong)) for one, order in zip(ladder, orders, strict=True)]


def deal_stably(batches: list[Pools]) -> list[list[Rung]]:
    """As many ladders, but one more question changes only a few, and none of another batch.

    The questions are halved again and again by the bits of their hashes. Each part makes the ladders that it can and
    hands the rest up, so a question touches only the parts that it lies in.
    """
    ladders: list[list[QuizQuestion]] = []

    def rest_of(decks: list[list[QuizQuestion]], bit: int) -> list[list[QuizQuestion]]:
        if min(map(len, decks)) < PER_DIFFICULTY:
            return decks
        halves = ([[one for one in deck if one.hash >> bit & 1 == side] for deck in decks] for side in (0, 1))
        decks = [low + high for low, high in zip(*(rest_of(half, bit + 1) for half in halves), strict=True)]
        while min(map(len, decks)) >= PER_DIFFICULTY:
            ladders.append([one for deck in decks for one in deck[:PER_DIFFICULTY]])
            decks = [deck[PER_DIFFICULTY:] for deck in decks]
        return decks

    for pools in batches:
        rest_of([sorted(pool, key=lambda one: (one.hash, one)) for pool in pools.values()], 0)
    ladders.sort(key=lambda ladder: content_hash(ladder[0].text))
    return [[_own_rung(question) for question in ladder] for ladder in ladders]


def _own_rung(question: QuizQuestion) -> Rung:
    answers = sorted([question.right, *question.wrong], key=lambda answer: content_hash(question.text, answer))
    decoy = min(question.wrong, key=lambda answer: content_hash("decoy", question.text, answer))
    return Rung(question, tuple(answers), decoy)
