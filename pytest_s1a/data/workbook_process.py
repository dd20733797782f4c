"""A program: a workbook on standard input, and the cells of its sheets as JSON on standard output.

calamine lays a sheet out as a full grid and copies a shared text into each cell, so a small file can ask for
gigabytes, and Rust aborts a process that can't have them. That mustn't be pytest's. Nothing of ours is imported, so
that it starts at once.
"""

from __future__ import annotations

import contextlib
import io
import json
import sys
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum


def read(wanted: str, max_values: int, max_characters: int) -> dict[str, Any]:
    """The sheet that is wanted, or else every visible one that isn't empty."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted:
        chosen = [name for name in names if name.strip().casefold() == wanted.casefold()]
        chosen = chosen or [name for number, name in enumerate(names, 1) if str(number) == wanted]
    else:
        chosen = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    found, values, characters = {}, 0, 0
    for name in chosen:
        sheet = book.get_sheet_by_name(name)
        values += (sheet.end[0] + 1) * (sheet.end[1] + 1) if sheet.end else 0
        if values > max_values:
            return {"problem": "size"}
        found[name] = [_cells(row) for row in sheet.to_python(skip_empty_area=False)]
        characters += sum(len(cell) for row in found[name] for cell in row)
        if characters > max_characters:
            return {"problem": "size"}
    return {"names": names, "sheets": found}


def _cells(row: list[Any]) -> list[str]:
    while row and row[-1] == "":
        row.pop()
    return [_text(cell) for cell in row]


def _text(cell: object) -> str:
    """What the cell would be in a CSV export, without its number format."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")


def _limit_memory(most: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # Windows has no such limit; a lower one stands
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


if __name__ == "__main__":
    memory, *arguments = json.loads(sys.argv[1])
    _limit_memory(memory)
    try:
        answer = json.dumps(read(*arguments))
    except PasswordError:
        answer = json.dumps({"problem": "password"})
    except CalamineError as error:
        answer = json.dumps({"problem": "size" if "limit exceeded" in str(error) else "format"})
    sys.stdout.write(answer)
