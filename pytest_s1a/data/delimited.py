"""CSV and TSV as spreadsheets and helpdesks export them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pytest_s1a.core.errors import DataError
from pytest_s1a.data.columns import Columns
from pytest_s1a.data.decoding import place
from pytest_s1a.data.header import MAX_TITLE_LINES, Header, Rows, choose_header, no_header

# Excel's own limits are 16,384 columns and 32,767 characters a cell.
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 1_000_000
# Lines are cheap to make and dear to parse, so a file of little else is refused before that.
MAX_LINES = 10_000_000
MAX_LINE_CHARACTERS = 16_000_000
_LATE_HEADER_CHARACTERS = 200_000  # how far to look for a header that stands too low

_DELIMITERS = ",;\t|"
_MAY_BE_UNQUOTED = "\t|"
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?\s*\n', re.IGNORECASE)
_QUOTING_ADVICE = (
    'A cell that holds a delimiter, a quote or a line break goes in quotes, with its own quotes doubled ("").'
)

# The limit is the whole process's, so it is only ever raised.
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))


def read_table(path: Path, text: str, columns: Columns, notes: list[str]) -> Rows:
    """The header and then each row that isn't blank, with the line on which it starts."""
    _check_lines(path, text)
    stated = _EXCEL_DELIMITER_LINE.match(text)
    if stated:
        text = text[stated.end() - 1 :]
    header = _find_header(text, stated[1] if stated else _DELIMITERS, columns)
    if header is None or _has_late_header(text, header, columns):
        raise no_header(path)
    if len(header.names) > MAX_COLUMNS:
        raise DataError(f"{place(path)}: over {MAX_COLUMNS:,} columns. Check that each row has a line of its own.")
    rows = _rows(path, text, header, quoted=_is_quoted(path, text, header, notes))
    first, names = next(rows)
    yield first, names
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise DataError(
                f"{place(path, line)}: {len(cells)} cells, but the header on line {first} has {len(names)}. "
                + _QUOTING_ADVICE
            )
        if cells != names:  # exports that were joined repeat their header
            yield line, cells


def _check_lines(path: Path, text: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise DataError(f"{place(path)}: over the limit of {MAX_LINES:,} lines. Give a sample of the rows.")
    start = 0
    while len(text) - start > MAX_LINE_CHARACTERS:
        if (end := text.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)) < 0:
            line = text.count("\n", 0, start) + 1
            raise DataError(
                f"{place(path, line)}: over the limit of {MAX_LINE_CHARACTERS:,} "
                "characters a line. Check that each row has a line of its own."
            )
        start = end + 1


def _has_late_header(text: str, guessed: Header, columns: Columns) -> bool:
    """Whether `guessed` lacks a required column, and a wider line below the limit, with no quotes, has them all."""
    if not columns.required or columns.fit(guessed.names).has_required:
        return False
    below = islice(_lines(text[:_LATE_HEADER_CHARACTERS], 0), MAX_TITLE_LINES + 1, None)
    readings = (line.split(delimiter) for line in below if '"' not in line for delimiter in _DELIMITERS)
    return any(len(names) > len(guessed.names) and columns.fit(names).has_required for names in readings)


def _lines(text: str, start: int) -> Iterator[str]:
    """Unlike `splitlines`, this leaves alone the form feeds and Unicode separators inside a cell."""
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _find_header(text: str, delimiters: str, columns: Columns) -> Header | None:
    """What stands inside a cell is never the header, however well its words would do."""
    candidates: list[Header] = []
    named: set[tuple[str, int]] = set()  # the delimiter and the length of each reading that knows a column's name
    start = row_end = 0
    for line in islice(_lines(text, 0), MAX_TITLE_LINES + 1):
        readings = list(_readings(text, start, delimiters)) if start >= row_end else []
        if rows := [(row, end) for row, end in readings if (row.delimiter, len(row.names)) in named]:
            readings = rows
        in_use = {header.delimiter for header in candidates if header.width > 1}
        row_end = max([row_end, *(end for row, end in readings if row.delimiter in in_use)])
        for row, _ in readings:
            candidates.append(row)
            if row.width > 1 and columns.fit(row.names).matches:
                named.add((row.delimiter, len(row.names)))
        start += len(line)
    return choose_header(candidates, columns)


def _readings(text: str, start: int, delimiters: str) -> Iterator[tuple[Header, int]]:
    """The row at `start` under each delimiter, and where it ends."""
    for delimiter in delimiters:
        reader = csv.reader(_lines(text, start), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            names = next(reader)
        except csv.Error:
            continue
        end = start + sum(map(len, islice(_lines(text, start), reader.line_num)))
        yield Header(start, names[: MAX_COLUMNS + 1], delimiter), end


def _is_quoted(path: Path, text: str, header: Header, notes: list[str]) -> bool:
    """Databases write TSV with no quoting at all, so a cell may begin with a quote, and a later one end with one."""
    if header.delimiter not in _MAY_BE_UNQUOTED or '"' not in text:
        return True
    gaps = len(header.names) - 1
    joined, is_plain = None, True
    try:
        for line, cells in _rows(path, text, header, quoted=True):
            first, *others = header.delimiter.join(cells).split("\n")
            if others:
                joined = joined or line
                is_plain &= first.count(header.delimiter) == gaps == others[-1].count(header.delimiter)
    except DataError:
        return any(line.strip() and line.count(header.delimiter) != gaps for line in _lines(text, header.start))
    if joined and is_plain and gaps:
        notes.append(f"Read each line as a row, and quotes as text: those from line {joined} on would join whole rows.")
        return False
    return True


def _rows(path: Path, text: str, header: Header, *, quoted: bool) -> Rows:
    # Strict, because a lenient reader lets one stray quote swallow the rows below it.
    reader = csv.reader(
        _lines(text, header.start),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    first = line = text.count("\n", 0, header.start) + 1
    too_long = f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters. Shorten it, or close its quote."
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if max(map(len, cells)) > MAX_CELL_CHARACTERS:
                    raise DataError(f"{place(path, line)}: {too_long}")
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        problem = too_long if "limit" in str(error) else f"a quote in this row isn't closed properly. {_QUOTING_ADVICE}"
        raise DataError(f"{place(path, line)}: {problem}") from None
