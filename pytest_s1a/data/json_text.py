"""JSON and JSONL, within limits, with the line on which each value starts."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import MAX_DEPTH, is_too_deep
from pytest_s1a.data.decoding import MAX_VALUES, place, read_text, within_memory

_SPACE = re.compile(r"[ \t\n]*")
_PUNCTUATION = re.compile(r"[ \t\n,:]*")
_LAST_COMMA = re.compile(r",\s*[]}]\Z")
_COMMAS_AT_ONCE = 100_000
_COMMAS = re.compile(rf'(?:(?:[^",]++|"(?:[^"\\]++|\\.)*+")*+,){{{_COMMAS_AT_ONCE}}}+')  # outside texts
# An export that clips a text can cut an emoji's two escapes apart, and half of one can't be sent or saved.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class _Refused(Exception):
    """Well-formed JSON that would be misread."""


def read_json(path: str | os.PathLike[str], encoding: str = "") -> Any:
    """One whole JSON document, through the same decoding and limits as `read_records`."""
    with within_memory(Path(path)):
        source = JsonText(Path(path), read_text(Path(path), encoding)[0])
        values = source.values()
        _, document = next(values)
        for start, _ in values:
            raise source.error(start, "a second JSON value starts here. The file must hold one document.")
    return document


class JsonText:
    """Positions are offsets into `text`. `items` and `members` walk what `values` has already checked."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = _ESCAPES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
        self._decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_constant)
        self._counted_to = 0
        self._line = 1
        self._check_size()

    def values(self) -> Iterator[tuple[int, Any]]:
        """The top-level values: one for JSON, one a line for JSONL."""
        return ((start, value) for start, value, _ in self.parts(unpack=False))

    def parts(self, *, unpack: bool = True) -> Iterator[tuple[int, Any, bool]]:
        """The same, but a list is never held whole: its items come one by one, each with True."""
        start = self._skip(_SPACE, 0)
        while start < len(self.text):
            if unpack and self.text[start] == "[":
                end = yield from self._unpacked(start)
            else:
                value, end = self._decode(start)
                if is_too_deep(value):
                    raise self._too_deep(start)
                yield start, value, False
            start = self._skip(_SPACE, end)

    def items(self, start: int) -> Iterator[tuple[int, Any]]:
        """What the list or object at `start` holds; an object's keys and values alternate."""
        start = self._skip(_SPACE, start + 1)
        while self.text[start] not in "]}":
            value, end = self._decode(start)
            yield start, value
            start = self._skip(_PUNCTUATION, end)

    def members(self, start: int) -> dict[str, int]:
        """Where the value of each key starts, in the object at `start`."""
        parts = self.items(start)
        return {key: next(parts)[0] for _, key in parts}

    def line(self, position: int) -> int:
        """Counts on from the last answer, so that a pass over the file stays linear."""
        if position < self._counted_to:
            self._counted_to, self._line = 0, 1
        self._line += self.text.count("\n", self._counted_to, position)
        self._counted_to = position
        return self._line

    def error(self, position: int, problem: str) -> DataError:
        return DataError(f"{place(self.path, self.line(position))}: {problem}")

    def _unpacked(self, opening: int) -> Generator[tuple[int, Any, bool], None, int]:
        """Returns where the list ends."""
        start = self._skip(_SPACE, opening + 1)
        goes_on = not self.text.startswith("]", start)
        while goes_on and start < len(self.text):
            value, end = self._decode(start)
            if is_too_deep([value]):
                raise self._too_deep(start)
            yield start, value, True
            start = self._skip(_SPACE, end)
            if goes_on := self.text.startswith(",", start):
                start = self._skip(_SPACE, start + 1)
        if not self.text.startswith("]", start):
            raise self._malformed(opening, json.JSONDecodeError("Expecting ',' delimiter", self.text, start))
        return start + 1

    def _check_size(self) -> None:
        """Parsed, a value takes up to fifty times the room, so they are counted first: each but one has its comma."""
        if self.text.count(",") < MAX_VALUES:
            return
        position = counted = 0
        while match := _COMMAS.match(self.text, position):
            position, counted = match.end(), counted + _COMMAS_AT_ONCE
            if counted >= MAX_VALUES:
                raise self.error(
                    position, f"over the limit of {MAX_VALUES:,} values in all. Give a sample of the rows."
                )

    def _skip(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self.text, position)
        return match.end() if match else position

    def _decode(self, start: int) -> tuple[Any, int]:
        try:
            return self._decoder.raw_decode(self.text, start)
        except json.JSONDecodeError as error:
            raise self._malformed(start, error) from None
        except RecursionError:
            raise self._too_deep(start) from None
        except _Refused as error:
            raise self.error(start, f"the value that starts here {error}") from None
        except ValueError:
            raise self.error(start, "a number here has thousands of digits. Put it in quotes.") from None

    def _malformed(self, start: int, error: json.JSONDecodeError) -> DataError:
        if self._skip(_SPACE, error.pos) >= len(self.text):
            return self.error(start, "the file ends inside the JSON value that starts here. Export it again, whole.")
        first = self.line(start)
        origin = f", in the value that starts on line {first}" if first != error.lineno else ""
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if self.text.startswith(("//", "/*", "#"), error.pos):
            cause = "JSON has no comments"
        elif _LAST_COMMA.search(self.text, max(error.pos - 200, 0), error.pos + 1):
            cause = "a comma stands before the closing bracket"
        return self.error(error.pos, f"not valid JSON at column {error.colno} ({cause}){origin}. Mend it there.")

    def _too_deep(self, start: int) -> DataError:
        return self.error(start, f"the value that starts here nests deeper than {MAX_DEPTH} levels. Flatten it.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _Refused(f'has the key "{printable(key, 60)}" twice in one object. Keep one of them.')
    return result


def _number(text: str) -> float:
    if math.isinf(number := float(text)):
        raise _Refused(f"has the number {printable(text, 30)}, which isn't finite. Put it in quotes.")
    return number


def _constant(text: str) -> float | None:
    """Python and pandas write a missing value as NaN."""
    return None if text == "NaN" else _number(text)
