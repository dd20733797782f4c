"""The JSON files of results: reading one, with a message for whatever is wrong with it, and laying one out."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable, shown

FORMAT = 1
MAX_BYTES = 1 << 30  # an episode with a picture of each of its steps stays far below
WHAT_TO_NAME = "Name a results folder, a job folder, a saved benchmark run or a file from --s1a-json."


def read_result(file: Path) -> dict[str, Any]:
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise DataError(f"{file} is not a plain file of at most 1 GB. {WHAT_TO_NAME}")
        # From bytes, json finds the encoding itself: a shell on Windows may have saved UTF-16.
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise DataError(f"Can't read {file}: {error.strerror}.") from None
    except MemoryError:
        raise DataError(f"There isn't enough memory to read {file}. Read it on a larger machine.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not JSON, or is damaged ({error}). Restore it, or run again.") from None
    if not isinstance(data, dict):
        raise DataError(f"{file} holds no results. {WHAT_TO_NAME}")
    return data


def check_format(found: object, where: str | Path, newest: int = FORMAT) -> None:
    if type(found) is not int or found < 1:
        raise DataError(f"{where} is damaged (its format is {shown(found)}). Restore it, or run again.")
    if found > newest:
        raise DataError(
            f"{where} has format {shown(found)}, and this release reads format {newest}. Upgrade pytest-s1a."
        )


@contextlib.contextmanager
def naming(where: str | Path) -> Iterator[None]:
    """Whatever the block finds missing or wrong is damage of this file."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        what, _, place = str(error).partition(" - at `$")  # as msgspec words it
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{place.strip('.`')}: {what}".lstrip(": ")
        raise DataError(f"{where} is damaged ({printable(cause, 200)}). Restore it, or run again.") from None


def dumps(value: Any, depth: int, _indent: str = "") -> str:
    """JSON that is indented down to `depth`, and on one line below it: short to store, and easy to diff."""
    nested = isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value)
    if depth <= 0 or not (nested or (value and isinstance(value, dict))):
        return json.dumps(value, default=str)
    inner = _indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(str(key))}: {dumps(item, depth - 1, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{_indent}}}"
    return "[\n" + ",\n".join(inner + dumps(item, depth - 1, inner) for item in value) + f"\n{_indent}]"
