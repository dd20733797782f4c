"""Labelled cases from a Sys1 suite, JevBench's JSONL or a plain table."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.questions import Question, QuestionType
from pytest_s1a.core.text import printable
from pytest_s1a.data.case import Case, find_key, is_yes_no, truth
from pytest_s1a.data.columns import listing, simplify
from pytest_s1a.data.decoding import place
from pytest_s1a.data.json_text import JsonText, read_json
from pytest_s1a.data.records import Record, read_records

_COLUMNS = {
    "id": ("id", "case id"),
    "state": ("state", "text", "input"),
    "question": ("question", "instructions"),
    "options": ("options", "choices", "criteria"),
    "expected": ("expected", "label", "answer"),
    "type": ("type", "question type"),
    "group": ("group",),
    "family": ("family",),
}
_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "yesno": "noul", "score": "score"}
_SYS1_ANSWER = {"choice": "choice", "noul": "noul", "score": "level"}
_SEPARATORS = "\n|;,"  # the first of these that a cell holds parts its options
_JSON_CELL = re.compile(r'\[\s*["\'\d]|\{\s*["\']')


class CaseFile(list[Case]):
    """A file's cases, with what `evaluate` needs to know of the file."""

    def __init__(self, cases: Iterable[Case], *, is_sys1: bool, left_out: int, notes: Iterable[str] = ()) -> None:
        super().__init__(cases)
        self.is_sys1 = is_sys1
        self.left_out = left_out
        self.notes = list(notes)


def read_cases(path: str | os.PathLike[str], *, question: Question | None = None, encoding: str = "") -> CaseFile:
    """Every labelled case of a file, or a `DataError` that names the line.

    With `question`, the file needs only states and labels, and that question is asked of each.
    """
    records = read_records(path, _COLUMNS, required=("state",), present=("expected",), unique="id", encoding=encoding)
    is_sys1 = isinstance(records[0].get("expected"), dict) and "question" not in records[0]
    families = _sys1_families(Path(path), encoding) if is_sys1 else None
    cases: list[Case] = []
    lines: dict[str, int] = {}
    samples: dict[str, Case] = {}
    for number, record in enumerate(records, 1):
        if _is_left_out(record):
            continue
        case = _read_case(record, f"case-{number}", families, question)
        if case.id in lines:
            raise record.error(f'the id "{case.id}" is also that of line {lines[case.id]}. Give each row its own.')
        lines[case.id] = record.line
        first = samples.setdefault(case.sample, case)
        if first.key != case.key:
            raise record.error(
                f'the group "{case.sample}" expects "{case.key}" here and "{first.key}" on line {lines[first.id]}. '
                'A group holds paraphrases with one answer; if you meant a topic, name the column "family".'
            )
        cases.append(case)
    if not cases:
        raise DataError(f"{place(path)}: every case is unlabelled or excluded. Give a file with expected answers.")
    return CaseFile(cases, is_sys1=is_sys1, left_out=len(records) - len(cases), notes=records.notes)


def _is_left_out(record: Record) -> bool:
    """JevBench keeps unlabelled and withdrawn items among the others."""
    if not isinstance(record.get("question"), dict):
        return False
    provenance = record.get("provenance")
    excluded = isinstance(provenance, dict) and bool(provenance.get("exclude_reason"))
    return excluded or ("expected" in record and record["expected"] is None)


def _read_case(record: Record, name: str, families: Mapping[str, Question] | None, given: Question | None) -> Case:
    state, expected = record["state"], record.get("expected")
    if expected is None or not str(expected).strip():
        raise record.error("the expected answer is empty. Fill it in, or remove the row.")
    try:
        if families is not None:
            question, expected = _from_sys1(record, families)
        elif isinstance(record.get("question"), dict):
            question = Question.from_wire(record["question"])
        else:
            question, expected = (given, expected) if given else _from_table(record)
            state = record.text("state") if isinstance(state, str) else state
        return Case(
            record.text("id") or name,
            state if isinstance(state, str | dict | list) else record.text("state"),
            given or question,
            expected,
            record.text("group") or None,
            family=record.text("family") or None,
        )
    except ValueError as problem:
        raise record.error(f"{problem}. Correct it there.") from None


def _sys1_families(path: Path, encoding: str) -> dict[str, Question]:
    document = read_json(path, encoding)
    families = document.get("families") if isinstance(document, dict) else None
    if not isinstance(families, list):
        raise DataError(f'{place(path)}: the cases are in the Sys1 format, but the list "families" is missing. Add it.')
    questions = {}
    for number, family in enumerate(families, 1):
        try:
            name = family.get("id") if isinstance(family, dict) else None
            if not isinstance(name, str) or name in questions:
                raise ValueError("it needs an id of its own, and a question")
            questions[name] = Question.from_wire(family.get("question"))
        except ValueError as problem:
            raise DataError(f"{place(path)}: family {number}: {printable(str(problem), 200)}. Correct it.") from None
    return questions


def _from_sys1(record: Record, families: Mapping[str, Question]) -> tuple[Question, Any]:
    family, expected, order = record.text("family"), record["expected"], record.get("option_order")
    if family not in families:
        raise ValueError(f"the family \"{printable(family, 60)}\" isn't among the suite's: {listing(families)}")
    question = families[family]
    field = _SYS1_ANSWER[question.type]
    if not isinstance(expected, dict) or expected.get("type") != question.type or field not in expected:
        raise ValueError(f'for this family, expected must be {{"type": "{question.type}", "{field}": ...}}')
    if question.type == "choice" and order is not None:
        if not isinstance(order, list) or sorted(order, key=str) != sorted(question.options):
            raise ValueError(f"option_order must name each option once: {listing(question.options)}")
        question = replace(question, criteria={key: question.criteria[key] for key in order})
    return question, expected[field]


def _from_table(record: Record) -> tuple[Question, Any]:
    instructions, expected, options = record.text("question") or None, record["expected"], _options(record)
    if stated := record.text("type"):
        if simplify(stated) not in _TYPES:
            raise ValueError(
                f'the type "{printable(stated, 40)}" is none of choice, yes/no and score '
                "(if the column means something else, rename it)"
            )
        kind = _TYPES[simplify(stated)]
    elif not options and truth(expected) is None:
        raise ValueError(
            f'there are no options, and the expected answer "{printable(str(expected), 60)}" is neither yes nor no; '
            'a column "options" lists them, such as "billing|returns|other"'
        )
    else:
        kind = "noul" if not options or (instructions and is_yes_no(options)) else "choice"

    if kind == "choice":
        if len(options) < 2:
            raise ValueError(f'a choice needs two options or more, parted by "|"; found: {listing(options)}')
        return Question(kind, instructions, options), expected
    if kind == "score":
        levels = [description or name for name, description in options.items()]
        return Question(kind, instructions, levels), _level(expected, list(options))
    if options and not is_yes_no(options):
        raise ValueError(f"a yes/no question can't have the options {listing(options)}")
    if not instructions:
        raise ValueError('a yes/no case needs its question, in a column "question"')
    criteria = {str(truth(key)).lower(): description for key, description in options.items() if description}
    return Question(kind, instructions, criteria or None), expected


def _level(expected: Any, names: list[str]) -> Any:
    """A level by its name, or else by its place from 0, unless the names are numbers that could be taken for places."""
    if (name := find_key(expected, names)) is not None:
        return names.index(name)
    if any(name.isdigit() for name in names):
        raise ValueError(f'the expected answer "{expected}" isn\'t among the options: {listing(names)}')
    return expected


def _options(record: Record) -> dict[str, Any]:
    cell = record.get("options")
    if isinstance(cell, str) and _JSON_CELL.match(cell.strip()):
        try:
            [(_, cell)] = JsonText(record.path, cell).values()
        except (DataError, ValueError):
            raise ValueError('the options look like JSON, but aren\'t; write ["a", "b"] or a|b') from None
    if isinstance(cell, dict):
        return cell
    if not isinstance(cell, list):
        text = record.text("options")
        separator = next((mark for mark in _SEPARATORS if mark in text), "|")
        cell = [part for part in text.split(separator) if part.strip()]
    if not all(isinstance(option, str | int | float) and str(option).strip() for option in cell):
        raise ValueError("each option in a list must be a text or a number")
    names = [str(option).strip() for option in cell]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the options repeat {listing(repeated)}")
    return dict.fromkeys(names)
