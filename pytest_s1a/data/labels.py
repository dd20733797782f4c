"""What a label column really says: a name, a number that stands for a name, or nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_s1a.data.columns import listing, simplify
from pytest_s1a.data.record import Record, Records

# How spreadsheets, databases and pandas write "no value". NA, N/A and none may be labels.
_NO_VALUE = re.compile(r"[-–—]*|#N/A|#(REF|VALUE|NUM|NULL|DIV/0)!|#NAME\?|(?i:null|\(null\))|\\N|NaN|<NA>")
_FOOTER = re.compile(r"(grand )?totals?[\W\d]*", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*")
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0)?")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_placeholder(value: object) -> bool:
    return value is None or (isinstance(value, str) and bool(_NO_VALUE.fullmatch(value.strip())))


def is_footer(records: Sequence[Record], record: Record) -> bool:
    """A last row of "Total" and figures. One of them may stand in the label's column."""
    if record is not records[-1]:
        return False
    words = [text for value in record.values() if not is_blank(value) and not _FIGURE.fullmatch(text := str(value))]
    return len(words) == 1 and bool(_FOOTER.fullmatch(words[0].strip()))


def leave_out(records: Records, unlabelled: Sequence[Record], column: str, *, allowed: bool) -> None:
    """Takes `unlabelled` out of `records` and counts them, or refuses them."""
    if not unlabelled:
        return
    first = unlabelled[0]
    if len(unlabelled) == len(records):
        raise first.error(f"{first.describe(column)} is empty, as in every row. Give a file with labels.")
    if not allowed:
        value = first.text(column)
        state = f'is empty ("{value}")' if value else "is empty"
        problem = f"{first.describe(column)} {state}{as_on(unlabelled[1:])}. Fill it in"
        if is_footer(records, first):
            problem = "this is a row of totals. Remove it"
        raise first.error(
            f"{problem}, or leave such rows out and count them with the setting "
            "skip_unlabelled: --s1a-set skip_unlabelled=on"
        )
    records.notes.append(f"Left out {len(unlabelled):,} of {len(records):,} rows as unlabelled.")
    dropped = set(map(id, unlabelled))
    records[:] = [record for record in records if id(record) not in dropped]


def as_on(others: Sequence[Record]) -> str:
    lines = listing(str(record.line) for record in others)
    return f", as on line{'s' * (len(others) > 1)} {lines}" if others else ""


def name_labels(records: Records, column: str) -> None:
    """Where every label is a number, and a column such as label_text gives each number one name, takes the names."""
    first = next(record for record in records if column in record)
    own = simplify(first.headers[column]).removesuffix("id")
    source = next((name for name in first if simplify(name) in (f"{own}text", f"{own}name")), None)
    if source is None:
        return
    numbers: list[str | None] = []
    names: dict[str, str] = {}
    for record in records:
        number, name = _WHOLE_NUMBER.fullmatch(record.text(column)), record.get(source)
        if not number and not is_placeholder(record.get(column)):
            return
        if number and isinstance(name, str) and not is_placeholder(name) and names.setdefault(number[1], name) != name:
            return
        numbers.append(number[1] if number else None)
    if names:
        records[:] = [
            record.with_value(column, names.get(number or ""), first.headers[source])
            for record, number in zip(records, numbers, strict=True)
        ]
