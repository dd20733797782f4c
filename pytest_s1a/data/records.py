"""The one reader of data files: CSV, TSV, JSONL and JSON, as records that know their line."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data.columns import Columns, listing
from pytest_s1a.data.decoding import MAX_VALUES, place, read_text, within_memory
from pytest_s1a.data.delimited import Row, read_table
from pytest_s1a.data.json_text import JsonText

# About as many rows as a spreadsheet holds.
MAX_RECORDS = 1_000_000

_JSONL_SUFFIXES = (".jsonl", ".ndjson")
_JSON_SUFFIXES = (".json", *_JSONL_SUFFIXES)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Record(Mapping[str, Any]):
    """One row: wanted columns under the caller's names, any others under the file's.

    A table's values are text as it stood in the cell; JSON keeps its types. `headers` gives the file's own name for
    each column.
    """

    path: Path
    line: int
    headers: Mapping[str, str]
    _fields: dict[str, Any]

    def __getitem__(self, column: str) -> Any:
        return self._fields[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def text(self, column: str) -> str:
        """The value as trimmed text, the same from a table as from JSON; empty where there is none."""
        value = self._fields.get(column)
        if isinstance(value, str):
            return unicodedata.normalize("NFC", value.strip().replace("\N{NO-BREAK SPACE}", " "))
        if isinstance(value, list | dict):
            kind = "a list" if isinstance(value, list) else "an object"
            raise self.error(f"{_describe(self, column)} is {kind}. Give one text or number.")
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return "" if value is None else str(value)

    def error(self, problem: str) -> DataError:
        """An error to raise, which names this record's file and line. `problem` gives the cause and the next step."""
        return DataError(f"{place(self.path, self.line)}: {printable(problem)}")


class Records(list[Record]):
    """A file's records. `notes` are sentences that belong beside any score made from them."""

    notes: list[str]


def read_records(
    path: str | os.PathLike[str],
    columns: Mapping[str, str | Sequence[str]] | None = None,
    *,
    required: Sequence[str] = (),
    present: Sequence[str] = (),
    unique: str | None = None,
    hint: str = "",
    encoding: str = "",
) -> Records:
    """Every record of a file, in its order, or a `DataError` that names the line, the cause and the next step.

    `columns` gives all the names that each wanted column may have in the file, best first; case, spaces and
    punctuation don't count. `required` columns must be filled in every record; `present` ones must be in the file,
    and may have gaps. No two records may have the same text in the `unique` column. `hint` ends the message about a
    missing column, with its name for "{column}". `encoding` is needed only beyond Unicode and Windows-1252.
    """
    path = Path(path)
    required, present = ([names] if isinstance(names, str) else names for names in (required, present))
    accepted = dict(columns or {})
    for column in (*required, *present, *([unique] if unique else [])):
        accepted.setdefault(column, column)
    wanted = Columns(accepted, required, hint)
    with within_memory(path):
        text, notes = read_text(path, encoding)
        records, header_line = _read(path, text, wanted)
    records.notes = notes
    for column in present:
        if not any(column in record for record in records):
            raise wanted.missing(column, records[0].headers.values(), place(path, header_line))
    for column in required:
        _check_filled(records, column)
    if unique:
        _check_unique(records, unique)
    return records


def _read(path: Path, text: str, wanted: Columns) -> tuple[Records, int]:
    """The records, and the line that names their columns."""
    if _MARKUP_START.match(text):
        raise DataError(f"{place(path)}: this is HTML or XML. Export the data as CSV, JSONL or JSON.")
    if _JSON_START.match(text) or path.suffix.lower() in _JSON_SUFFIXES:
        records = _within_limits(path, _from_json(JsonText(path, text), wanted))
        header_line = records[0].line
    else:
        rows = read_table(path, text, wanted)
        header_line, header = next(rows)
        sources = wanted.sources(header, place(path, header_line))
        records = _within_limits(path, _from_table(path, rows, header, sources))
    return records, header_line


def _within_limits(path: Path, found: Iterator[Record]) -> Records:
    records = Records()
    values = 0
    for record in found:
        records.append(record)
        values += len(record)
        if len(records) > MAX_RECORDS or values > MAX_VALUES:
            raise record.error(
                f"over the limit of {MAX_RECORDS:,} records or {MAX_VALUES:,} values in all. "
                "Give a sample of the rows, or drop the columns that aren't needed."
            )
    if not records:
        raise DataError(f"{place(path)}: there are no records in the file. Check that the export selected some.")
    return records


def _from_table(path: Path, rows: Iterator[Row], header: list[str], sources: dict[str, int]) -> Iterator[Record]:
    headers = {column: header[position].strip() for column, position in sources.items()}
    for line, cells in rows:
        cells += [""] * (len(header) - len(cells))
        yield Record(path, line, headers, {column: cells[position] for column, position in sources.items()})


def _from_json(source: JsonText, wanted: Columns) -> Iterator[Record]:
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for start, value in _json_objects(source, wanted):
        if not isinstance(value, dict):
            raise source.error(start, 'this is not a record. Write each as an object: {"column": "value", ...}.')
        line, keys = source.line(start), tuple(value)
        if keys not in layouts:
            sources = wanted.sources(keys, place(source.path, line))
            layouts[keys] = {column: keys[position] for column, position in sources.items()}
        yield Record(source.path, line, layouts[keys], {column: value[key] for column, key in layouts[keys].items()})


def _json_objects(source: JsonText, wanted: Columns) -> Iterator[tuple[int, Any]]:
    """JSONL's lines, a list's items, or the items of the list that an API wraps in an object, page after page."""
    values = source.parts()
    first = list(islice(values, 2))
    is_document = len(first) == 1 and source.path.suffix.lower() not in _JSONL_SUFFIXES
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
        key: wanted.fit(list(member[0]))
        for key, member in value.items()
        if isinstance(member, list) and member and isinstance(member[0], dict)
    }
    if not fits:
        return []
    own, best = wanted.fit(list(value)), max(fits.values())
    is_wrapper = (best > own or not own.has_required) if is_document else (best.has_required and not own.has_required)
    return [key for key, fit in fits.items() if fit == best] if is_wrapper else []


def _describe(record: Record, column: str) -> str:
    header = record.headers.get(column, column)
    return column if header.casefold() == column.casefold() else f'{column} (column "{printable(header, 40)}")'


def _check_filled(records: list[Record], column: str) -> None:
    empty = [record for record in records if record[column] is None or not str(record[column]).strip()]
    if empty:
        lines = listing(str(record.line) for record in empty[1:])
        others = f", as on line{'s' * (len(empty) > 2)} {lines}" if lines != "none" else ""
        raise empty[0].error(f"{_describe(empty[0], column)} is empty{others}. Fill it in, or remove the row.")


def _check_unique(records: list[Record], column: str) -> None:
    seen: dict[str, Record] = {}
    for record in records:
        value = record.text(column)
        if value and (first := seen.setdefault(value, record)) is not record:
            raise record.error(
                f'{_describe(record, column)} "{printable(value, 60)}" is also on line {first.line}. '
                "Give each row its own, or remove the repeat."
            )
