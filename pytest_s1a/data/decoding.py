"""From a file's bytes to its text, however it was saved."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable

# 100,000 tickets of 2,000 characters fit, and so does the parsed file in a laptop's memory.
MAX_BYTES = 256 * 2**20
# About as many rows as a spreadsheet holds.
MAX_RECORDS = 1_000_000
# 100,000 rows of a helpdesk's widest export, with 200 columns.
MAX_VALUES = 20_000_000

_GZIP = b"\x1f\x8b"
_MARKDOWN_FENCE = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)
_CHUNK_BYTES = 2**20
_SHRINK = "Give a sample of the rows, or drop the columns that aren't needed."
_EXPORT = "Export the data as CSV, JSONL, JSON or a workbook."
_BINARY_FORMATS = {b"%PDF-": "a PDF document", b"SQLite format 3\x00": "an SQLite database"}
# A free guess takes English in Windows-1252 for some other code page, and garbles its few accents.
_DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def place(path: str | os.PathLike[str], line: int | None = None) -> str:
    """How every message names a spot in a file."""
    name = printable(os.fspath(path))
    return name if line is None else f"{name} line {line}"


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise DataError(f"{place(path)}: there isn't enough memory to read it. Give a sample of the rows.") from None


def read_text(path: Path, encoding: str = "") -> tuple[str, list[str]]:
    """The file's text, with every kind of line end as "\\n", and a note if it wasn't Unicode."""
    return decode(path, read_bytes(path), encoding)


def decode(path: Path, data: bytes, encoding: str) -> tuple[str, list[str]]:
    for signature, kind in _BINARY_FORMATS.items():
        if data.startswith(signature):
            raise DataError(f"{place(path)}: this is {kind}. {_EXPORT}")
    text, encoding = _decode(path, data, (encoding or "").strip())
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise DataError(f"{place(path, line)}: a NUL character. Remove it, or export the data as text.")
    # Files joined with `cat` keep their byte order marks, and old Windows tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if fence := _MARKDOWN_FENCE.fullmatch(text):  # as copied from a chat; the line end keeps the lines' numbers
        text = fence[1]
    if not text or text.isspace():
        raise DataError(f"{place(path)}: the file is empty. Check that the export finished.")
    note = f"Read the file as {encoding}. If that garbles its letters, give the setting encoding."
    return text, [] if encoding.startswith("utf") else [note]


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    data = _read_file(path)
    if not data.startswith(_GZIP):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.write(file.read(_CHUNK_BYTES)):
                if unpacked.tell() > MAX_BYTES:
                    raise too_large_unpacked(path)
    except (OSError, EOFError, zlib.error):
        raise DataError(f"{place(path)}: the gzip archive is damaged or cut off. Copy it again, whole.") from None
    return unpacked.getvalue()


def too_large_unpacked(path: Path) -> DataError:
    return DataError(f"{place(path)}: unpacked, it is over the limit of {MAX_BYTES // 2**20} MB. {_SHRINK}")


def _read_file(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise DataError(f"{place(path)}: this is a folder. Name a data file in it.")
        if path.exists() and not path.is_file():
            raise DataError(f"{place(path)}: this is a pipe or a device. Save the data to a file and give that.")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise DataError(
                f"{place(path)}: {size / 2**20:,.0f} MB is over the limit of {MAX_BYTES // 2**20} MB. {_SHRINK}"
            )
        return path.read_bytes()
    except FileNotFoundError:
        raise DataError(f"{place(path)}: no such file. Check the path.") from None
    except OSError as error:
        raise DataError(f"{place(path)}: {error.strerror}. Check the path and its permissions.") from None


def _decode(path: Path, data: bytes, encoding: str) -> tuple[str, str]:
    advice = "Save it as UTF-8, or give the setting encoding, such as cp1251 or shift_jis."
    if encoding:
        try:
            return data.decode(encoding), codecs.lookup(encoding).name
        except (LookupError, ValueError) as error:
            raise DataError(f"{place(path)}: {printable(str(error), 200)}. {advice}") from None
    from charset_normalizer import from_bytes

    # Left to its defaults, the library finds "Â£5" more likely than "£5" in some files of valid UTF-8.
    matches = from_bytes(data, cp_isolation=_DETECTED, threshold=0.5)
    if (match := min(matches, key=lambda match: match.encoding != "utf_8", default=None)) is None:
        raise DataError(f"{place(path)}: this is not text in Unicode or Windows-1252. {advice}")
    return str(match), match.encoding
