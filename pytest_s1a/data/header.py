"""Which of a table's first rows names its columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pytest_s1a.core.errors import DataError
from pytest_s1a.data.columns import Columns
from pytest_s1a.data.decoding import place

# An export's title, filters and date take a handful of lines.
MAX_TITLE_LINES = 50

Rows = Iterator[tuple[int, list[str]]]  # the header first; each with the line on which it starts


@dataclass(frozen=True)
class Header:
    """One reading of a row. `start` is its offset in a text, or its index in a sheet."""

    start: int
    names: list[str]
    delimiter: str = ""

    @property
    def width(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def choose_header(candidates: list[Header], columns: Columns) -> Header | None:
    candidates = [header for header in candidates if header.width]
    if not candidates:
        return None
    best = max(candidates, key=lambda header: (columns.fit(header.names), header.width > 1))
    return best if columns.fit(best.names).matches else _guess_header(candidates)


def no_header(path: Path) -> DataError:
    return DataError(f"{place(path)}: no header in the first {MAX_TITLE_LINES} lines. Start with the columns' names.")


def _guess_header(candidates: list[Header]) -> Header:
    """Where no name is known: the first line that splits into several names, and into as many cells as the next."""
    readings = (same_line for _, same_line in groupby(candidates, key=lambda header: header.start))
    widest = [max(same_line, key=lambda header: header.width) for same_line in readings]
    split = [header for header in widest if header.width > 1]
    for header in split:
        below = (row for row in candidates if row.start > header.start and row.delimiter == header.delimiter)
        if len(next(below, header).names) == len(header.names):
            return header
    return split[0] if split else candidates[0]
