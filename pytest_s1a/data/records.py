"""The one reader of data files: tables, workbooks, JSON and Parquet, as records that know their line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data import parquet, workbook
from pytest_s1a.data.columns import Columns, listing
from pytest_s1a.data.decoding import MAX_RECORDS, MAX_VALUES, decode, place, read_bytes, within_memory
from pytest_s1a.data.delimited import read_table
from pytest_s1a.data.header import Rows
from pytest_s1a.data.json_text import JsonText
from pytest_s1a.data.labels import as_on, is_blank, is_footer, is_placeholder, leave_out, name_labels
from pytest_s1a.data.record import Record, Records

_JSONL_SUFFIXES = (".jsonl", ".ndjson")
_JSON_SUFFIXES = (".json", *_JSONL_SUFFIXES)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


def read_records(
    path: str | os.PathLike[str],
    columns: Mapping[str, str | Sequence[str]] | None = None,
    *,
    required: Sequence[str] = (),
    present: Sequence[str] = (),
    unique: str | None = None,
    hint: str = "",
    encoding: str = "",
    sheet: str = "",
    label: str | None = None,
    skip_unlabelled: bool = False,
) -> Records:
    """Every record of a file, in its order, or a `DataError` that names the line, the cause and the next step.

    `columns` gives all the names that each wanted column may have in the file, best first; case, spaces and
    punctuation don't count. `required` columns must be filled in every record; `present` ones must be in the file,
    and may have gaps. No two records may have the same text in the `unique` column. `hint` ends the message about a
    missing column, with its name for "{column}". `encoding` is needed only beyond Unicode and Windows-1252, and
    `sheet` only where several of a workbook's would do.

    `label` is the required column that holds the labels. There, NULL and its like count as empty, and
    `skip_unlabelled` leaves such rows out.
    """
    if skip_unlabelled and not label:
        raise ValueError('skip_unlabelled needs to know the column of the labels, such as label="queue".')
    required, present = ([names] if isinstance(names, str) else [*names] for names in (required, present))
    required += [label] if label and label not in required else []
    accepted = dict(columns or {})
    is_named_exactly = isinstance(accepted.get(label or ""), str)
    for column in (*required, *present, *([unique] if unique else [])):
        accepted.setdefault(column, column)
    wanted = Columns(accepted, required, hint)
    records = load(Path(path), wanted, present, encoding, sheet)
    if label:
        if not is_named_exactly:
            name_labels(records, label)
        unlabelled = [one for one in records if is_placeholder(one.text(label)) or is_footer(records, one)]
        leave_out(records, unlabelled, label, allowed=skip_unlabelled)
    check(records, wanted, unique)
    return records


def load(path: Path, wanted: Columns, present: Sequence[str], encoding: str, sheet: str) -> Records:
    """The records of a file that has the required and the `present` columns, filled or not."""
    records, sheet = Records(), str(sheet or "").strip()
    with within_memory(path):
        values = 0
        for record in _read(path, wanted, [*wanted.required, *present], encoding, sheet, records.notes):
            records.append(record)
            values += len(record)
            if len(records) > MAX_RECORDS or values > MAX_VALUES:
                raise record.error(
                    f"over the limit of {MAX_RECORDS:,} records or {MAX_VALUES:,} values in all. "
                    "Give a sample of the rows, or drop the columns that aren't needed."
                )
    if not records:
        raise DataError(f"{place(path)}: there are no records in the file. Check that the export selected some.")
    for column in (*wanted.required, *present):
        if not any(column in record for record in records):
            raise wanted.missing(column, records[0].headers.values(), place(path, records[0].line))
    return records


def read_cells(path: Path, wanted: Columns) -> Rows:
    """Return the header and the rows of a CSV or TSV file. `wanted` tells the header from the lines above it."""
    text, _ = decode(path, read_bytes(path), "")
    return read_table(path, text, wanted, [])


def check(records: Sequence[Record], wanted: Columns, unique: str | None) -> None:
    for column in wanted.required:
        if empty := [record for record in records if is_blank(record.get(column))]:
            first, *others = empty
            if column not in first:
                raise wanted.missing(column, first.headers.values(), place(first.path, first.line))
            raise first.error(f"{first.describe(column)} is empty{as_on(others)}. Fill it in, or remove the row.")
    if unique:
        _check_unique(records, unique)


def _read(
    path: Path, wanted: Columns, needed: Sequence[str], encoding: str, sheet: str, notes: list[str]
) -> Iterator[Record]:
    data = read_bytes(path)
    if data.startswith(workbook.SIGNATURES):
        return _from_table(path, workbook.read_sheet(path, data, sheet, wanted, notes), wanted, needed)
    if data.startswith(parquet.SIGNATURE):
        return _from_json(JsonText(path, parquet.as_json_lines(path, data)), wanted, is_lines=True)
    text, remarks = decode(path, data, encoding)
    del data  # it may be as large as the text
    notes += remarks
    if _MARKUP_START.match(text):
        raise DataError(f"{place(path)}: this is HTML or XML. Export the data as CSV, JSONL or JSON.")
    name = path.name.lower().removesuffix(".gz")
    if _JSON_START.match(text) or name.endswith(_JSON_SUFFIXES):
        return _from_json(JsonText(path, text), wanted, is_lines=name.endswith(_JSONL_SUFFIXES))
    return _from_table(path, read_table(path, text, wanted, notes), wanted, needed)


def _from_table(path: Path, rows: Rows, wanted: Columns, needed: Sequence[str]) -> Iterator[Record]:
    first, header = next(rows)
    sources = wanted.sources(header, place(path, first))
    for column in needed:
        if column not in sources:
            raise wanted.missing(column, header, place(path, first))
    headers = {column: header[position].strip() for column, position in sources.items()}
    for line, cells in rows:
        cells += [""] * (len(header) - len(cells))
        yield Record(path, line, headers, {column: cells[position] for column, position in sources.items()})


def _from_json(source: JsonText, wanted: Columns, *, is_lines: bool) -> Iterator[Record]:
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for start, found in _json_objects(source, wanted, is_lines=is_lines):
        if not isinstance(found, dict):
            raise source.error(start, 'this is not a record. Write each as an object: {"column": "value", ...}.')
        value = wanted.with_nested(found)
        line, keys = source.line(start), tuple(value)
        if keys not in layouts:
            sources = wanted.sources(keys, place(source.path, line))
            layouts[keys] = {column: keys[position] for column, position in sources.items()}
        yield Record(source.path, line, layouts[keys], {column: value[key] for column, key in layouts[keys].items()})


def _json_objects(source: JsonText, wanted: Columns, *, is_lines: bool) -> Iterator[tuple[int, Any]]:
    """JSONL's lines, a list's items, or the items of the list that an API wraps in an object, page after page."""
    values = source.parts()
    first = list(islice(values, 2))
    is_document = len(first) == 1 and not is_lines
    for start, value, is_item in chain(first, values):
        may_wrap = isinstance(value, dict) and not is_item
        keys = _lists_of_records(value, wanted, is_document=is_document) if may_wrap else []
        if len(keys) > 1:
            raise source.error(start, f"the records could be any of the lists {listing(keys)}. Keep only one of them.")
        if keys:
            yield from source.items(source.members(start)[keys[0]])
        else:
            yield start, value


def _lists_of_records(value: dict[str, Any], wanted: Columns, *, is_document: bool) -> list[str]:
    """The keys of the lists that best fit the wanted columns; none where the object is itself a record."""
    fits = {
        key: wanted.fit(list(wanted.with_nested(member[0])))
        for key, member in value.items()
        if isinstance(member, list) and member and isinstance(member[0], dict)
    }
    if not fits:
        return []
    own, best = wanted.fit(list(wanted.with_nested(value))), max(fits.values())
    is_wrapper = (best > own or not own.has_required) if is_document else (best.has_required and not own.has_required)
    return [key for key, fit in fits.items() if fit == best] if is_wrapper else []


def _check_unique(records: Sequence[Record], column: str) -> None:
    seen: dict[str, Record] = {}
    for record in records:
        value = record.text(column)
        if value and (first := seen.setdefault(value, record)) is not record:
            raise record.error(
                f'{record.describe(column)} "{printable(value, 60)}" is also on line {first.line}. '
                "Give each row its own, or remove the repeat."
            )
