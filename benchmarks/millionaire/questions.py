"""A file of quiz questions, ours or a user's own."""

from __future__ import annotations

import html
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from benchmarks.data import once_per_file
from benchmarks.millionaire.ladders import PER_DIFFICULTY, Pools, QuizQuestion, Rung, deal, deal_stably
from pytest_s1a import DataError, read_records

DIFFICULTIES = ("easy", "medium", "hard")
WRONG_ANSWERS = 3

# Open Trivia DB's names, and a column for each wrong answer in a table.
_WRONG_COLUMNS = {f"wrong_{n}": (f"wrong {n}", f"wrong answer {n}", f"incorrect answer {n}") for n in (1, 2, 3)}
_COLUMNS = {
    "question": ("question",),
    "difficulty": ("difficulty",),
    "correct_answer": ("correct_answer", "answer", "correct"),
    "incorrect_answers": ("incorrect_answers", "wrong_answers"),
    "batch": ("batch",),
    **_WRONG_COLUMNS,
}
# Only with its semicolon: `html.unescape` alone would also make "cut©" of "cut&copy".
_ENTITY = re.compile(r"&#?\w{1,32};")


@dataclass(frozen=True)
class Bank:
    ladders: list[list[Rung]]
    note: str | None


@once_per_file
def read_bank(path: Path, /, *, stable: bool = False, **options: Any) -> Bank:
    """`stable` is the setting `stable_order`; `options` go to the reader."""
    # The difficulty is what can be missing: "-" and NULL are fair answers to a quiz question.
    records = read_records(
        path, _COLUMNS, required=["question"], present=["correct_answer"], label="difficulty", **options
    )
    found: list[tuple[str, str, QuizQuestion]] = []
    unanswered = 0
    for record in records:
        difficulty = unicodedata.normalize("NFKC", record.text("difficulty")).casefold().rstrip(". ")
        if difficulty not in DIFFICULTIES:
            raise record.error(f"the difficulty is {difficulty[:40]!r}. Write easy, medium or hard.")
        text, right = record.text("question"), record.text("correct_answer")
        if not right:
            if not options.get("skip_unlabelled"):
                raise record.error(
                    "the right answer is empty. Fill it in, or leave such rows out and count them: "
                    "--s1a-set skip_unlabelled=on"
                )
            unanswered += 1
            continue
        wrong = _listed(record.parsed("incorrect_answers"))
        wrong = wrong or [answer for column in _WRONG_COLUMNS if (answer := record.text(column))]
        if len(wrong) == 1 and {right.casefold(), wrong[0].casefold()} == {"true", "false"}:
            continue
        is_url_encoded = "%20" in text and " " not in text
        text, right, *wrong = (_plain(part, is_url_encoded) for part in (text, right, *wrong))
        if len(wrong) != WRONG_ANSWERS or len({right, *wrong} - {""}) != WRONG_ANSWERS + 1:
            raise record.error(
                "a question needs three wrong answers that differ from each other and from the right one. Give them "
                'as the list "incorrect_answers", or in the columns wrong_1, wrong_2 and wrong_3.'
            )
        batch = record.text("batch") if stable else ""
        found.append((batch, difficulty, QuizQuestion(text, right, tuple(sorted(wrong)))))

    # Of a repeated question the first counts; sorted, that doesn't depend on the order of the rows.
    batches = _batches(sorted(found) if stable else found)
    sizes = {level: sum(len(pools[level]) for pools in batches) for level in DIFFICULTIES}
    ladders = deal_stably(batches) if stable else [ladder for pools in batches for ladder in deal(pools)]
    if not ladders:
        counts = ", ".join(f"{size} {level}" for level, size in sizes.items())
        raise DataError(
            f"{path}: a ladder needs {PER_DIFFICULTY} four-option questions of each difficulty"
            f"{' in one batch' * (len(batches) > 1)}, and the file has {counts}. Add more."
        )
    reasons = {
        "as repeated or true/false": len(records) - unanswered - sum(sizes.values()),
        "for want of an answer": unanswered,
        "that fill no whole ladder": sum(sizes.values()) - sum(map(len, ladders)),
    }
    notes = [f"Left out {count:,} of {len(records):,} questions {why}." for why, count in reasons.items() if count]
    return Bank(ladders, " ".join(records.notes + notes) or None)


def _batches(found: list[tuple[str, str, QuizQuestion]]) -> list[Pools]:
    batches: dict[str, Pools] = {}
    seen = set()
    for batch, difficulty, question in found:
        if (question.text, question.right) not in seen:
            seen.add((question.text, question.right))
            batches.setdefault(batch, {level: [] for level in DIFFICULTIES})[difficulty].append(question)
    return list(batches.values())


def _listed(answers: object) -> list[str]:
    if not isinstance(answers, list):
        return []
    return [str(answer) if isinstance(answer, str | int | float) else "" for answer in answers]


def _plain(text: str, is_url_encoded: bool) -> str:
    """Open Trivia DB writes HTML entities, or on request URL escapes."""
    text = unquote(text) if is_url_encoded else _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    return unicodedata.normalize("NFC", text.strip())
