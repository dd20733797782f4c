"""The table in an .xlsx, .xls or .ods workbook."""

from __future__ import annotations

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data.columns import Columns, listing
from pytest_s1a.data.decoding import MAX_BYTES, MAX_VALUES, place, too_large_unpacked
from pytest_s1a.data.header import MAX_TITLE_LINES, Header, Rows, choose_header, no_header

_ZIP = b"PK\x03\x04"
SIGNATURES = (_ZIP, b"\xd0\xcf\x11\xe0")
# Room for the largest sheet within the other limits.
_MAX_MEMORY = 3 * 2**30
_MAX_SECONDS = 300
_SHRINK = "Delete stray cells far from the table, name one sheet in the setting sheet, or give a sample of the rows."
_PROBLEMS = {
    "size": f"over the limit of {MAX_VALUES:,} cells, empty ones too, or {MAX_BYTES // 2**20} MB of text. {_SHRINK}",
    "memory": f"its sheets don't fit into memory. {_SHRINK}",
    "password": "the workbook has a password. Save a copy without one.",
    "format": "this is no .xlsx, .xls or .ods workbook, or a damaged one. Save it again; if it is a zip, unpack it.",
}


def read_sheet(path: Path, data: bytes, wanted: str, columns: Columns, notes: list[str]) -> Rows:
    """The rows of the sheet `wanted`, or else of the only one that has the required columns."""
    book = _open(path, data, wanted)
    if wanted and not book["sheets"]:
        raise DataError(
            f'{place(path)}: no sheet "{printable(wanted, 40)}"; sheets found: {listing(book["names"])}. '
            "Correct the setting sheet."
        )
    headers = {name: _header(rows, columns) for name, rows in book["sheets"].items()}
    tables = {name: header for name, header in headers.items() if header}
    if not tables:
        raise no_header(path)
    suited = [name for name, header in tables.items() if columns.fit(header.names).has_required] or list(tables)
    if len(suited) > 1:
        raise DataError(
            f"{place(path)}: the records could be on any of the sheets {listing(suited)}. "
            "Say which with the setting sheet: --s1a-set sheet=NAME, or for a command --sheet NAME"
        )
    [name] = suited
    if len(book["names"]) > 1:
        notes.append(f'Read the sheet "{printable(name, 40)}".')
    header = tables[name]
    yield header.start + 1, header.names
    for line, cells in enumerate(book["sheets"][name][header.start + 1 :], header.start + 2):
        if any(map(str.strip, cells)) and cells != header.names:
            yield line, cells


def _header(rows: list[list[str]], columns: Columns) -> Header | None:
    return choose_header([Header(index, row) for index, row in enumerate(rows[: MAX_TITLE_LINES + 1])], columns)


def _open(path: Path, data: bytes, wanted: str) -> dict[str, Any]:
    if data.startswith(_ZIP) and _unpacked_size(data) > MAX_BYTES:
        raise too_large_unpacked(path)
    program = Path(__file__).with_name("workbook_process.py")
    command = [sys.executable, "-P", str(program), json.dumps([_MAX_MEMORY, wanted, MAX_VALUES, MAX_BYTES])]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=_MAX_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise DataError(f"{place(path)}: it wasn't read within {_MAX_SECONDS} s. {_SHRINK}") from None
    if b"ModuleNotFoundError" in done.stderr:
        raise DataError(f"{place(path)}: a workbook needs python-calamine. Run: pip install python-calamine")
    failure = "memory" if b"memory" in done.stderr.lower() else "format"
    book: dict[str, Any] = {"problem": failure} if done.returncode else json.loads(done.stdout)
    if "problem" in book:
        raise DataError(f"{place(path)}: {_PROBLEMS[book['problem']]}")
    return book


def _unpacked_size(data: bytes) -> int:
    """As the archive states it. One that understates it meets the limit on memory."""
    try:
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return 0  # calamine refuses it
