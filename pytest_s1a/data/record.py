"""One row of a data file, and the list of them."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data.decoding import place
from pytest_s1a.data.json_text import JsonText

_LIST_OR_OBJECT = re.compile(r'\[\s*["\'\d]|\{\s*["\']')
# numpy prints a list without commas, and Python would join its texts into one.
_QUOTED_TEXT = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")
_MAX_PYTHON_CHARACTERS = 100_000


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
        if isinstance(value, dict) and "name" in value:  # as an API gives a team or a category
            value = value["name"]
        if isinstance(value, str):
            return unicodedata.normalize("NFC", value.strip().replace("\N{NO-BREAK SPACE}", " "))
        if isinstance(value, list | dict):
            kind, advice = "a list", ""
            if isinstance(value, dict):
                kind, advice = "an object", f", or name one of its keys as the column: {self.headers[column]}.KEY"
            raise self.error(f"{self.describe(column)} is {kind}. Give one text or number{advice}.")
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return "" if value is None else str(value)

    def parsed(self, column: str) -> Any:
        """The value, or the list or object that a cell spells out as JSON or Python would."""
        value = self._fields.get(column)
        if not isinstance(value, str) or not _LIST_OR_OBJECT.match(cell := value.strip()):
            return value
        try:
            [(_, value)] = JsonText(self.path, cell).values()
        except (DataError, ValueError):
            value = _from_python(cell)
        if value is None:
            raise self.error(f'{self.describe(column)} looks like a list, but isn\'t one. Write ["a", "b"].')
        return value

    def describe(self, column: str) -> str:
        header = self.headers.get(column, column)
        return column if header.casefold() == column.casefold() else f'{column} (column "{printable(header, 40)}")'

    def with_value(self, column: str, value: Any, header: str) -> Record:
        return Record(self.path, self.line, {**self.headers, column: header}, {**self._fields, column: value})

    def error(self, problem: str) -> DataError:
        """An error to raise, which names this record's file and line. `problem` gives the cause and the next step."""
        return DataError(f"{place(self.path, self.line)}: {printable(problem)}")


class Records(list[Record]):
    """A file's records. `notes` are sentences that belong beside any score made from them."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []


def _from_python(cell: str) -> Any:
    if "'" not in cell or len(cell) > _MAX_PYTHON_CHARACTERS:
        return None
    try:
        value = ast.literal_eval(_QUOTED_TEXT.sub(lambda match: match[1] + "," * bool(match[2]), cell))
        return json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
