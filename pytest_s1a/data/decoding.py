"""From a file's bytes to its text, however it was saved."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable

# 100,000 tickets of 2,000 characters fit, and so does the parsed file in a laptop's memory.
MAX_BYTES = 256 * 2**20
# 100,000 rows of a helpdesk's widest export, with 200 columns.
MAX_VALUES = 20_000_000

_SAVE_AS_CSV = 'Save the sheet as "CSV UTF-8" and give that file.'
_BINARY_FORMATS = {
    b"PK\x03\x04": f"a workbook (.xlsx, .ods, .numbers) or a zip archive. {_SAVE_AS_CSV}",
    b"\xd0\xcf\x11\xe0": f"an Excel 97 workbook (.xls) or a protected one. {_SAVE_AS_CSV}",
    b"\x1f\x8b": "a gzip archive. Unpack it and give the file inside.",
    b"%PDF-": "a PDF document. Export the data as CSV, JSONL or JSON.",
    b"PAR1\x15": "a Parquet file. Export the data as CSV, JSONL or JSON.",
    b"SQLite format 3\x00": "an SQLite database. Export the data as CSV, JSONL or JSON.",
}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE_BYTES = 4096
# Western text has an accent here and there; Cyrillic, Greek or Japanese code pages have whole words of high bytes.
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_FOREIGN_RUN_LENGTH = 3
# Windows-1252 text forms a valid UTF-8 sequence only by rare accident; above this share, the file mixes the two.
_ACCIDENTAL_UTF8_SHARE = 0.1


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


def read_text(path: Path) -> str:
    """The file's text, with every kind of line end as "\\n"."""
    data = _read_bytes(path)
    for signature, kind in _BINARY_FORMATS.items():
        if data.startswith(signature):
            raise DataError(f"{place(path)}: this is {kind}")
    text = _decode(path, data).replace("\r\n", "\n").replace("\r", "\n")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise DataError(f"{place(path, line)}: binary data, not text. Export the data as CSV, JSONL or JSON.")
    # Files joined with `cat` keep their byte order marks, and old Windows tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if not text or text.isspace():
        raise DataError(f"{place(path)}: the file is empty. Check that the export finished.")
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise DataError(f"{place(path)}: this is a folder. Name a CSV, JSONL or JSON file in it.")
        if path.exists() and not path.is_file():
            raise DataError(f"{place(path)}: this is a pipe or a device. Save the data to a file and give that.")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise DataError(
                f"{place(path)}: {size / 2**20:,.0f} MB is over the limit of {MAX_BYTES // 2**20} MB. "
                "Give a sample of the rows, or drop the columns that aren't needed."
            )
        return path.read_bytes()
    except FileNotFoundError:
        raise DataError(f"{place(path)}: no such file. Check the path.") from None
    except OSError as error:
        raise DataError(f"{place(path)}: {error.strerror}. Check the path and its permissions.") from None


def _decode(path: Path, data: bytes) -> str:
    declared = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None) or _unmarked_utf16(data)
    encoding = declared or "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
    if b"\x00" in data and not declared:
        raise DataError(f"{place(path)}: binary data, not text. Export the data as CSV, JSONL or JSON.")
    utf8_share = 1.0 if declared else _utf8_share(data)
    if utf8_share >= 0.5:
        raise DataError(
            f"{place(path, line)}: the file is {encoding.upper()}, but this line is damaged or in another encoding. "
            "Mend the line, or export the file again as UTF-8."
        )
    if utf8_share <= _ACCIDENTAL_UTF8_SHARE and _is_western(data):
        return data.decode("cp1252")
    raise DataError(
        f"{place(path, line)}: the text is not UTF-8, UTF-16 or Windows-1252, and a guess could garble it. "
        'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
    )


def _unmarked_utf16(data: bytes) -> str | None:
    """Delimiters and line ends are ASCII, so UTF-16 has many zero bytes, nearly all on one side of each pair."""
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) * 20 < len(sample) or min(even, odd) * 10 >= max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _utf8_share(data: bytes) -> float:
    """Of the characters beyond ASCII, the share that is valid UTF-8."""
    readable = data.decode("utf-8", "ignore")
    valid = len(readable) - len(readable.encode("ascii", "ignore"))
    invalid = len(data) - len(readable.encode())
    return valid / (valid + invalid)


def _is_western(data: bytes) -> bool:
    if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data):  # Windows-1252 leaves these five bytes undefined
        return False
    runs = [match.end() - match.start() for match in _HIGH_RUN.finditer(data)]
    return sum(length for length in runs if length >= _FOREIGN_RUN_LENGTH) * 2 < sum(runs)
