"""Numbers as text, and columns for a terminal, for Markdown and for a spreadsheet."""

from __future__ import annotations

import csv
import io
import math
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from pytest_s1a.analysis.statistics import Interval
from pytest_s1a.core.text import printable

ABSENT = "-"
UNKNOWN = "unknown"
GAP = "  "


def number(value: float | None, digits: int = 3, *, sign: bool = False) -> str:
    """So many significant digits, and never an exponent in the range of real scores and prices."""
    if value is None:
        return ABSENT
    plus = "+" if sign and value else ""
    if not value or not math.isfinite(value) or not 1e-9 <= abs(value) < 1e12:
        return f"{value + 0.0:{plus}.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{plus},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def score(value: float | None, *, sign: bool = False, decimals: int = 3) -> str:
    """Fixed decimals, so that a column of scores can be read down; fewer as scores grow."""
    if value is None or not 10**-decimals <= abs(value or 1) < 100:
        return number(value, 2, sign=sign)
    return f"{value + 0.0:{'+' if sign and value else ''}.{decimals if abs(value) < 10 else 1}f}"


def span(interval: Interval | None, *, sign: bool = False) -> str:
    return f"[{score(interval[0], sign=sign)}, {score(interval[1], sign=sign)}]" if interval else ABSENT


def dollars(value: float | None) -> str:
    return UNKNOWN if value is None else number(value, 2 if value < 0.01 else 3)


def columns(table: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """One line for each line of cells. The columns in `left` are text, and the others are set to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def padded(index: int, cell: str) -> str:
        room = " " * (widths[index] - cell_len(cell))
        return cell + room if index in left else room + cell

    return [GAP.join(padded(index, cell) for index, cell in enumerate(cells)).rstrip() for cells in table]


def fits(lines: Sequence[str], width: int) -> bool:
    return all(cell_len(line) <= width for line in lines)


def wrap(text: str, width: int, indent: int = 0) -> list[str]:
    """Paths and flags stay whole, so that they can be copied."""
    return textwrap.wrap(
        text,
        max(width, indent + 20),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )


def markdown_text(text: str) -> str:
    """Text that makes no link, tag, mention, formula or new cell."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@|:(?=//)|(?<=www)\.", lambda match: f"<span>{match[0]}</span>", text)


def markdown_code(lines: Sequence[str], language: str) -> list[str]:
    """A fenced block that nothing in it can close, and an empty line."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return [fence + language, *lines, fence, ""]


def markdown_table(table: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    rule = [":--" if index in left else "--:" for index in range(len(table[0]))]
    head, *body = [[markdown_text(cell) for cell in cells] for cells in table]
    return [f"| {' | '.join(cells)} |" for cells in (head, rule, *body)]


def csv_text(keys: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for cells in [keys, *(map(record.get, keys) for record in records)]:
        writer.writerow(spreadsheet_text(printable(cell)) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
