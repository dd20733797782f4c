"""A ladder of fifteen quiz questions, with safety nets, one 50:50 and the right to walk away."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.data import FILE_SETTINGS, FIXTURES, file_options
from benchmarks.millionaire.questions import Bank, read_bank
from pytest_s1a import Scenario, View

# By the number of right answers.
PRIZES = (
    *(0, 100, 200, 300, 500, 1_000),
    *(2_000, 4_000, 8_000, 16_000, 32_000),
    *(64_000, 125_000, 250_000, 500_000, 1_000_000),
)
SAFETY_NETS = (0, 1_000, 32_000)
TOP = len(PRIZES) - 1
LETTERS = "ABCD"
FIFTY_FIFTY = "fifty_fifty"
WALK_AWAY = "walk_away"
_SHIPPED = FIXTURES / "millionaire.jsonl"

RULES = (
    "Answer the quiz question. Each right answer raises your winnings, up to $1,000,000 after fifteen. A wrong answer "
    "ends the game and drops you to the last safety net that you reached: $0, $1,000 or $32,000. You may walk away "
    "with your winnings instead, and once in a game you may have two wrong answers removed."
)


def load(data: Path, settings: Mapping[str, Any]) -> Bank:
    bank = read_bank(Path(data), stable=settings["stable_order"], **file_options(settings))
    if settings["stable_order"] or Path(data).resolve() == _SHIPPED:
        return bank
    advice = "One more question would deal every ladder anew; with --s1a-set stable_order=on most would stay."
    return replace(bank, note=f"{bank.note or ''} {advice}".strip())


def samples(data: Path, settings: Mapping[str, Any]) -> list[list[list[str]]]:
    """With the right answers: they decide whether a game goes on and what a 50:50 leaves, and so what is asked."""
    return [
        [[rung.question.text, *rung.answers, rung.question.right, rung.decoy] for rung in ladder]
        for ladder in load(data, settings).ladders
    ]


class Millionaire:
    def __init__(self, bank: Bank, seed: int) -> None:
        rungs = bank.ladders[seed]
        self.questions = [rung.question for rung in rungs]
        self.note = bank.note
        self.level = 0
        self.winnings: int | None = None  # set when the game ends
        self._has_fifty_fifty = True
        self._answers = [dict(zip(LETTERS, rung.answers, strict=True)) for rung in rungs]
        self._decoys = [rung.decoy for rung in rungs]

    @property
    def safety_net(self) -> int:
        return max(net for net in SAFETY_NETS if net <= PRIZES[self.level])

    def observe(self) -> View:
        metrics = {"level": self.level}
        if self.winnings is not None:
            return View({"winnings": self.winnings}, {}, self.winnings, progress=self.level, metrics=metrics)
        question, answers = self.questions[self.level], self._answers[self.level]
        state = {
            "question": question.text,
            "number": self.level + 1,
            "winnings": PRIZES[self.level],
            "if_right": PRIZES[self.level + 1],
            "if_wrong": self.safety_net,
        }
        options = dict(answers)
        if self._has_fifty_fifty:
            options[FIFTY_FIFTY] = "remove two wrong answers"
        options[WALK_AWAY] = "stop and keep the winnings"
        right = next(letter for letter, answer in answers.items() if answer == question.right)
        # A game that breaks off pays as a wrong answer does, so that failing never beats playing.
        return View(state, options, self.safety_net, progress=self.level, expected=right, metrics=metrics)

    def act(self, key: str) -> None:
        view = self.observe()
        if key not in view.options:
            raise ValueError(f"{key!r} is not on offer.")
        if key == FIFTY_FIFTY:
            self._has_fifty_fifty = False
            kept = (self.questions[self.level].right, self._decoys[self.level])
            self._answers[self.level] = {k: answer for k, answer in self._answers[self.level].items() if answer in kept}
        elif key == WALK_AWAY:
            self.winnings = PRIZES[self.level]
        elif key != view.expected:
            self.winnings = self.safety_net
        else:
            self.level += 1
            if self.level == TOP:
                self.winnings = PRIZES[TOP]

    def picture(self) -> str:
        """The ladder: answered rungs in green, safety nets in bold, and the question at hand or the payout in gold."""
        marked = self.level + 1 if self.winnings is None else PRIZES.index(self.winnings)
        rungs = []
        for level in range(1, TOP + 1):
            y = (TOP - level) * 16
            fill = "#fc3" if level == marked else "#bdb" if level <= self.level else "#eee"
            weight = ' font-weight="bold"' if PRIZES[level] in SAFETY_NETS else ""
            rungs.append(
                f'<rect y="{y}" width="120" height="15" fill="{fill}"/>'
                f'<text x="112" y="{y + 12}"{weight}>${PRIZES[level]:,}</text>'
            )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="120" height="{TOP * 16}" font-family="sans-serif" '
            f'font-size="12" text-anchor="end">{"".join(rungs)}</svg>'
        )


SCENARIO = Scenario(
    "millionaire",
    description="a ladder of fifteen quiz questions",
    rules=RULES,
    data=_SHIPPED,
    samples=samples,
    max_steps=20,
    timeout=180,
    score_range=(0, PRIZES[TOP]),
    settings={"stable_order": False, **FILE_SETTINGS},
    directions={"level": "higher"},
)
