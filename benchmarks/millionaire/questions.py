"""A bank of quiz questions, dealt into ladders that share none."""

from __future__ import annotations

import html
import random
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from benchmarks.data import once_per_file
from pytest_s1a import DataError, read_records

DIFFICULTIES = ("easy", "medium", "hard")
PER_DIFFICULTY = 5
WRONG_ANSWERS = 3

# Open Trivia DB's names, and a column for each wrong answer in a table.
_WRONG_COLUMNS = {f"wrong_{n}": (f"wrong {n}", f"wrong answer {n}", f"incorrect answer {n}") for n in (1, 2, 3)}
_COLUMNS = {
    "question": ("question",),
    "difficulty": ("difficulty",),
    "correct_answer": ("correct_answer", "answer", "correct"),
    "incorrect_answers": ("incorrect_answers", "wrong_answers"),
    **_WRONG_COLUMNS,
}
# Only with its semicolon: `html.unescape` alone would also make "cut©" of "cut&copy".
_ENTITY = re.compile(r"&#?\w{1,32};")


@dataclass(frozen=True, order=True)
class QuizQuestion:
    text: str
    right: str
    wrong: tuple[str, ...]


@dataclass(frozen=True)
class Bank:
    ladders: list[list[QuizQuestion]]
    note: str | None


@once_per_file
def read_bank(path: Path, encoding: str = "") -> Bank:
    records = read_records(path, _COLUMNS, required=["question", "difficulty", "correct_answer"], encoding=encoding)
    pools: dict[str, list[QuizQuestion]] = {difficulty: [] for difficulty in DIFFICULTIES}
    seen = set()
    for record in records:
        difficulty = record.text("difficulty").casefold()
        if difficulty not in pools:
            raise record.error(f"the difficulty is {difficulty[:40]!r}. Write easy, medium or hard.")
        text, right = record.text("question"), record.text("correct_answer")
        wrong = _listed(record) or [answer for column in _WRONG_COLUMNS if (answer := record.text(column))]
        if len(wrong) == 1 and {right.casefold(), wrong[0].casefold()} == {"true", "false"}:
            continue
        is_url_encoded = "%20" in text and " " not in text
        text, right, *wrong = (_plain(part, is_url_encoded) for part in (text, right, *wrong))
        if len(wrong) != WRONG_ANSWERS or len({right, *wrong} - {""}) != WRONG_ANSWERS + 1:
            raise record.error(
                "a question needs three wrong answers that differ from each other and from the right one. Give them "
                'as the list "incorrect_answers", or in the columns wrong_1, wrong_2 and wrong_3.'
            )
        if (text, right) not in seen:
            seen.add((text, right))
            pools[difficulty].append(QuizQuestion(text, right, tuple(sorted(wrong))))
    skipped = len(records) - len(seen)
    notes = [f"Left out {skipped:,} of {len(records):,} questions as repeated or true/false."] if skipped else []
    return Bank(_deal(path, pools), " ".join(records.notes + notes) or None)


def _listed(record: Mapping[str, Any]) -> list[str]:
    answers = record.get("incorrect_answers")
    if not isinstance(answers, list):
        return []
    return [str(answer) if isinstance(answer, str | int | float) else "" for answer in answers]


def _plain(text: str, is_url_encoded: bool) -> str:
    """Open Trivia DB writes HTML entities, or on request URL escapes."""
    text = unquote(text) if is_url_encoded else _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    return unicodedata.normalize("NFC", text.strip())


def _deal(path: Path, pools: Mapping[str, list[QuizQuestion]]) -> list[list[QuizQuestion]]:
    count = min(map(len, pools.values())) // PER_DIFFICULTY
    if not count:
        found = ", ".join(f"{len(pool)} {difficulty}" for difficulty, pool in pools.items())
        raise DataError(
            f"{path}: a ladder needs {PER_DIFFICULTY} four-option questions of each difficulty, and the file has "
            f"{found}. Add more."
        )
    ladders: list[list[QuizQuestion]] = [[] for _ in range(count)]
    for difficulty, pool in pools.items():
        # Sorted first, so that the order of the file's rows doesn't matter.
        deck = sorted(pool)
        random.Random(f"millionaire {difficulty}").shuffle(deck)
        for number, ladder in enumerate(ladders):
            ladder += deck[number * PER_DIFFICULTY : (number + 1) * PER_DIFFICULTY]
    return ladders
