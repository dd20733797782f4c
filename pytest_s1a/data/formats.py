"""Labelled cases from a Sys1 suite, JevBench's JSONL or a plain table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.keys import find_key, fold, is_yes_no, truth
from pytest_s1a.core.questions import MAX_OPTIONS, Question, QuestionType
from pytest_s1a.core.text import printable
from pytest_s1a.data.case import Case
from pytest_s1a.data.columns import Columns, listing, simplify
from pytest_s1a.data.decoding import place
from pytest_s1a.data.json_text import read_json
from pytest_s1a.data.labels import is_blank, is_footer, is_placeholder, leave_out, name_labels
from pytest_s1a.data.record import Record, Records
from pytest_s1a.data.records import check, load

_COLUMNS = {
    "id": ("id", "case id"),
    "state": ("state", "text", "input"),
    "question": ("question", "instructions"),
    "options": ("options", "choices", "criteria"),
    "expected": ("expected", "label", "answer", "category", "intent", "class"),
    "type": ("type", "question type"),
    "group": ("group",),
    "family": ("family",),
}
_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "yesno": "noul", "score": "score"}
_SYS1_ANSWER = {"choice": "choice", "noul": "noul", "score": "level"}
_SEPARATORS = "\n|;,"  # the first of these that a cell holds parts its options


class CaseFile(list[Case]):
    """A file's cases, with what `evaluate` needs to know of the file.

    `notes` are sentences that belong beside the score. `numbered` holds the ids that the file didn't give: they come
    from a case's place in it, so they don't say which case it is.
    """

    def __init__(
        self,
        cases: Iterable[Case],
        *,
        is_sys1: bool,
        left_out: int,
        notes: Iterable[str] = (),
        numbered: Iterable[str] = (),
    ) -> None:
        super().__init__(cases)
        self.is_sys1 = is_sys1
        self.left_out = left_out
        self.notes = list(notes)
        self.numbered = frozenset(numbered)


def read_cases(
    path: str | os.PathLike[str],
    *,
    question: Question | None = None,
    encoding: str = "",
    sheet: str = "",
    skip_unlabelled: bool = False,
) -> CaseFile:
    """Every labelled case of a file, or a `DataError` that names the line.

    With `question`, the file needs only states and labels, and that question is asked of each. The other arguments
    are those of `read_records`.
    """
    wanted = Columns(_COLUMNS, ("state",), "")
    records = load(Path(path), wanted, ("expected",), encoding, sheet)
    total, answer = len(records), records[0].get("expected")
    is_sys1 = isinstance(answer, dict) and "name" not in answer and "question" not in records[0]
    families = _sys1_families(Path(path), encoding) if is_sys1 else None
    is_plain = not (question or is_sys1 or any(_has_options(record) for record in records))
    if is_plain and not all(map(_is_yes_no_row, records)):
        name_labels(records, "expected")
    numbers = {id(record): number for number, record in enumerate(records, 1)}
    records[:] = [record for record in records if not _is_left_out(record)]
    if not records:
        raise DataError(f"{place(path)}: every case is unlabelled or excluded. Give a file with expected answers.")
    if len(records) < total:
        records.notes.append(f"Left out {total - len(records):,} of {total:,} cases as unlabelled or excluded.")
    unlabelled = [one for one in records if _is_unlabelled(one, question) or is_footer(records, one)]
    leave_out(records, unlabelled, "expected", allowed=skip_unlabelled)
    check(records, wanted, "id")
    choices = _choices_among_labels(records) if is_plain else {}
    cases: list[Case] = []
    lines: dict[str, int] = {}
    samples: dict[str, Case] = {}
    for record in records:
        case = _read_case(record, f"case-{numbers[id(record)]}", families, question, choices)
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
    numbered = (case.id for case, record in zip(cases, records, strict=True) if not record.text("id"))
    return CaseFile(cases, is_sys1=is_sys1, left_out=total - len(cases), notes=records.notes, numbered=numbered)


def _has_options(record: Record) -> bool:
    return not is_blank(record.get("options")) or isinstance(record.get("question"), dict)


def _is_yes_no_row(record: Record) -> bool:
    label = record.get("expected")
    return is_placeholder(label) or (bool(record.text("question")) and truth(label) is not None)


def _label(record: Record) -> Any:
    label = record.get("expected")
    return record.text("expected") if isinstance(label, dict) and "name" in label else label


def _is_unlabelled(record: Record, given: Question | None) -> bool:
    """A "-" or a NULL is an answer only where it is one of the question's options."""
    label = _label(record)
    if is_blank(label) or not is_placeholder(label):
        return is_blank(label)
    try:
        if given or isinstance(record.get("question"), dict):
            return find_key(label, (given or Question.from_wire(record["question"])).options) is None
        return find_key(label, _options(record)) is None
    except ValueError:
        return False  # reading the case names what is wrong


def _as_option(record: Record) -> str:
    label = fold(record.text("expected"))
    return label.rstrip(". ") or label


def _choices_among_labels(records: Records) -> dict[str, Question]:
    """For a file without options: under each question's text, a choice among its labels, unless they are yes and no.

    They are in lower case and sorted, so that no row's spelling or place changes another's request.
    """
    asked: dict[str, list[Record]] = {}
    for record in records:
        if simplify(record.text("type")) in ("", "choice"):
            asked.setdefault(record.text("question"), []).append(record)
    choices = {}
    for text, rows in asked.items():
        labels = sorted({_as_option(row) for row in rows})
        if all(truth(label) is not None for label in labels) and (text or not is_yes_no(labels)):
            continue
        if not 2 <= len(labels) <= MAX_OPTIONS:
            raise rows[0].error(
                f"there are no options, and the labels can't serve as those: a choice needs 2 to {MAX_OPTIONS}, and "
                f'{rows[0].describe("expected")} holds {len(labels):,}. List them in a column "options", such as a|b.'
            )
        choices[text] = Question("choice", text or None, dict.fromkeys(labels))
    if options := sorted({label for choice in choices.values() for label in choice.options}):
        header = printable(records[0].headers["expected"], 40)
        records.notes.append(f'The options are the labels in the column "{header}": {listing(options)}.')
    return choices


def _is_left_out(record: Record) -> bool:
    """JevBench keeps unlabelled and withdrawn items among the others."""
    if not isinstance(record.get("question"), dict):
        return False
    provenance = record.get("provenance")
    excluded = isinstance(provenance, dict) and bool(provenance.get("exclude_reason"))
    return excluded or ("expected" in record and record["expected"] is None)


def _read_case(
    record: Record,
    name: str,
    families: Mapping[str, Question] | None,
    given: Question | None,
    choices: Mapping[str, Question],
) -> Case:
    state, expected = record["state"], _label(record)
    try:
        if families is not None:
            question, expected = _from_sys1(record, families)
        elif isinstance(record.get("question"), dict):
            question = Question.from_wire(record["question"])
        else:
            question, expected = (given, expected) if given else _from_table(record, choices)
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


def _from_table(record: Record, choices: Mapping[str, Question]) -> tuple[Question, Any]:
    instructions, expected, options = record.text("question") or None, _label(record), _options(record)
    if (choice := choices.get(instructions or "")) and simplify(record.text("type")) in ("", "choice"):
        return choice, _as_option(record)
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
    cell = record.parsed("options")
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
