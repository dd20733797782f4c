"""The entries of a log file, one at a time, with their lines.

Of JSON and Parquet, no more than a few entries are held in memory. A CSV file is held whole, as any table is.
"""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

from pytest_s1a.audit.logs.values import BROKEN, LENIENT_JSON, mended, parse
from pytest_s1a.core.errors import DataError
from pytest_s1a.data import parquet
from pytest_s1a.data.columns import Columns, simplify
from pytest_s1a.data.decoding import place
from pytest_s1a.data.records import read_cells

# A request that fills a window of a million tokens is about 4 MB, and a photo in base64 about 7.
MAX_ENTRY = 32 * 2**20
# Half an hour of reading. Statistics gain nothing from more.
MAX_BYTES = 16 * 2**30

_CHUNK = 2**18
_MAX_WRAPPERS = 8
# OTLP's lists of further wrappers, and the lists that are known to be wrappers even when they are empty.
_OUTER = ("resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs")
_INNER = ("spans", "logRecords", "data", "interactions", "observations")
# One of these stands in the header of each log that is a table.
_MARKS = ("trace_id", "span_kind", "call_type", "request", "messages")
_LOG_COLUMNS = Columns({name: name for name in _MARKS}, (), "")
# Spreadsheets and databases change the case of the names, and calls would be lost or misread without these.
_NAMES = {
    simplify(name): name
    for name in (
        *(*_MARKS, "type", "response", "tools", "system", "model", "error", "status", "cache_hit", "spend"),
        *("proxy_server_request", "model_parameters", "conversation_id", "session_id", "task_id"),
    )
}
_FILLER = re.compile(r"[\s\ufeff\x1a,:]*")
_CUT_TOKEN = re.compile(r"[\w.+\\-]*\s*")


class _Cut(Exception):
    """The file ends inside a value."""


def read_entries(path: Path, is_entry: Callable[[Any], bool]) -> Generator[tuple[int, Any], None, None]:
    """Yield JSONL's lines, a list's items or a table's rows.

    An object that wraps a list of what `is_entry` knows gives that list's items. A damaged line, or the end of a file
    that was cut off, is `BROKEN`.
    """
    line = 1
    try:
        for line, value in _values(path, is_entry):
            for entry in _unwrapped(value, is_entry, 0):
                yield line, entry
    except (_Cut, EOFError):
        yield line, BROKEN
    except (gzip.BadGzipFile, zlib.error):
        raise DataError(f"{place(path)}: the gzip archive is damaged. Export or copy it again.") from None
    except UnicodeError:
        raise DataError(f"{place(path)}: the text is damaged. Export it again as UTF-8.") from None
    except OSError as error:
        raise DataError(f"{place(path)}: {error.strerror}. Check the path and its permissions.") from None


def _values(path: Path, is_entry: Callable[[Any], bool]) -> Iterator[tuple[int, Any]]:
    with path.open("rb") as file:
        if file.peek().startswith(parquet.SIGNATURE):
            yield from _lines(path, parquet.json_lines(path, file))
            return
    with _opened(path) as text:
        layout = _layout(text)
    if layout is None:
        yield from _rows(path)
        return
    with _opened(path) as text:
        lines = iter(lambda: text.readline(MAX_ENTRY + 1), "")
        yield from _lines(path, lines) if layout == "lines" else _Document(path, text, is_entry).values()


def _rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the rows of a table that has a log's columns, and nothing for any other file."""
    try:
        rows = read_cells(path, _LOG_COLUMNS)
        _, header = next(rows)
    except DataError:  # the reader of labelled tables knows more columns, and says what is wrong
        return
    names = [_NAMES.get(simplify(name), name.strip()) for name in header]
    if _LOG_COLUMNS.fit(names).matches:
        for line, cells in rows:
            values = [None if cell in ("", "\\N") else cell for cell in cells]  # ClickHouse writes \N for null
            yield line, dict(zip_longest(names, values[: len(names)]))


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
        yield stack.enter_context(io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape"))


def _layout(text: TextIO) -> str | None:
    """Tell whether a text is JSON in "lines" or one "document", and return None if it is neither.

    It is in lines also where its first is only the end of an entry, as `tail -c` leaves it.
    """
    head: list[str] = []
    try:
        for line in islice(iter(lambda: text.readline(MAX_ENTRY), ""), 1000):
            is_endless = len(line) == MAX_ENTRY
            if line := line.strip("\ufeff \t\n"):
                head.append(line if len(line) < 200 else line[:100] + line[-100:])
            if len(head) == 3 or is_endless:
                break
    except EOFError:
        pass
    if not head:
        return None
    is_whole = [bool(re.match(r'\{\s*"', line)) and line.endswith("}") for line in head]
    starts = re.match(r'\{\s*("|$)|\[\s*([{\]]|$)', head[0])
    if len(head) > 1 and any(is_whole) and not (starts and (head[0][0] == "[" or head[0][-1] in "[{,")):
        return "lines"
    return "document" if starts else None


def _too_long(path: Path, line: int) -> DataError:
    return DataError(
        f"{place(path, line)}: this entry is over the limit of {MAX_ENTRY // 2**20} MB. "
        "Remove it, or export the log without images and files."
    )


def _check_total(path: Path, characters: int) -> None:
    if characters > MAX_BYTES:
        raise DataError(f"{place(path)}: unpacked, it is over the limit of {MAX_BYTES // 2**30} GB. Give a part of it.")


def _lines(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    total = 0
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ENTRY:
            raise _too_long(path, number)
        _check_total(path, total := total + len(line))
        if line := line.strip("\ufeff\x1a \t\n,"):
            yield number, parse(line)


def _unwrapped(value: Any, is_entry: Callable[[Any], bool], depth: int) -> Iterator[Any]:
    lists = []
    if isinstance(value, list):
        lists = [value]
    elif isinstance(value, dict) and not is_entry(value):
        lists = [
            member
            for key, member in value.items()
            if isinstance(member, list) and (key in _OUTER or (is_entry(member[0]) if member else key in _INNER))
        ]
    if not lists or depth > _MAX_WRAPPERS:
        yield value
        return
    for items in lists:
        for item in items:
            yield from _unwrapped(item, is_entry, depth + 1)


class _Document:
    """Walks lists and wrappers through a window of the text, and leaves each entry to the JSON decoder."""

    def __init__(self, path: Path, text: TextIO, is_entry: Callable[[Any], bool]) -> None:
        self._path = path
        self._text = text
        self._is_entry = is_entry
        self._window = ""
        self._at = 0  # in the window
        self._dropped = 0  # characters before the window
        self._line = 1

    def values(self) -> Iterator[tuple[int, Any]]:
        while first := self._next():
            yield from self._list(0, self._entry) if first == "[" else self._object(0)

    def _entry(self, depth: int) -> Iterator[tuple[int, Any]]:
        yield self._line, self._value()

    def _list(self, depth: int, read: Callable[[int], Iterator[tuple[int, Any]]]) -> Iterator[tuple[int, Any]]:
        self._at += 1
        while self._is_before("]"):
            yield from read(depth + 1)

    def _object(self, depth: int) -> Iterator[tuple[int, Any]]:
        if self._next() != "{" or depth > _MAX_WRAPPERS:
            yield from self._entry(depth)
            return
        line = self._line
        held = 0
        is_wrapper = False
        members: dict[str, Any] = {}
        self._at += 1
        while self._is_before("}"):
            start = self._dropped + self._at
            key = str(self._value())
            if self._next() != "[" or self._is_entry(members):
                members[key] = self._value()
            else:
                items = self._list(depth, self._object if key in _OUTER else self._entry)
                first = list(islice(items, 1))
                if key in _OUTER or (self._is_entry(first[0][1]) if first else key in _INNER):
                    is_wrapper = True
                    yield from first
                    yield from items
                    continue
                members[key] = [item for _, item in first]
                for _, item in items:
                    members[key].append(item)
                    if self._dropped + self._at - start > MAX_ENTRY:
                        raise _too_long(self._path, line)
            if (held := held + self._dropped + self._at - start) > MAX_ENTRY:
                raise _too_long(self._path, line)
        if not is_wrapper or self._is_entry(members):
            yield line, members

    def _is_before(self, closing: str) -> bool:
        """Tell whether the list or object goes on, and if not, pass its end."""
        if not (found := self._next()):
            raise _Cut
        self._at += found == closing
        return found != closing

    def _next(self) -> str:
        """Return the first character of the next token, or nothing at the end of the file."""
        while True:
            match = _FILLER.match(self._window, self._at)
            self._advance(match.end() if match else self._at)
            if self._at < len(self._window) or not self._read_on():
                return self._window[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = LENIENT_JSON.raw_decode(self._window, self._at)
                # A number may go on in the next chunk.
                if self._window[end - 1] in '"]}' or not self._is_last_token(end) or not self._read_on():
                    break
            except json.JSONDecodeError as error:
                if not (error.msg.startswith("Unterminated") or self._is_last_token(error.pos)):
                    line = self._line + self._window.count("\n", self._at, error.pos)
                    cause = error.msg.removesuffix(" at")
                    raise DataError(f"{place(self._path, line)}: not valid JSON ({cause}). Mend it there.") from None
                if not self._read_on():
                    raise _Cut from None
            except (ValueError, RecursionError):
                raise DataError(
                    f"{place(self._path, self._line)}: this entry nests too deeply, or has a number with thousands "
                    "of digits. Remove it."
                ) from None
        value = mended(value, self._window[self._at : end])
        self._advance(end)
        return value

    def _is_last_token(self, position: int) -> bool:
        return bool(_CUT_TOKEN.fullmatch(self._window, position))

    def _advance(self, position: int) -> None:
        self._line += self._window.count("\n", self._at, position)
        self._at = position

    def _read_on(self) -> bool:
        """Read as much again as is held, so that a long entry is parsed only a few times. Return False at the end."""
        held = len(self._window) - self._at
        if held > MAX_ENTRY:
            raise _too_long(self._path, self._line)
        if not (more := self._text.read(min(max(held, _CHUNK), MAX_ENTRY + 1 - held))):
            return False
        self._dropped += self._at
        self._window = self._window[self._at :] + more
        self._at = 0
        _check_total(self._path, self._dropped)
        return True
