"""Reading a file of results, and holding what it says to the types of the records that it was written from."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import MAX_NUMBER, is_number

MAX_BYTES = 1 << 30  # an episode with a picture of each of its steps stays far below
WHAT_TO_NAME = "Name a results folder, a job folder, a saved benchmark run or a file from --s1a-json."
_LARGEST = MAX_NUMBER**2  # a cost is a price times a count
_PLAIN: dict[Any, Callable[[Any], bool]] = {
    Any: lambda value: True,
    str: lambda value: isinstance(value, str),
    bool: lambda value: isinstance(value, bool),
    int: lambda value: type(value) is int and 0 <= value <= _LARGEST,  # each counts something
    float: lambda value: is_number(value, _LARGEST),
}
_NEVER_NEGATIVE = ("seconds", "waited", "cost_usd", "known_cost_usd")

Check = Callable[[Any], None]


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


def check_format(found: object, known: int, where: str | Path) -> None:
    if type(found) is not int or found < 1:
        raise DataError(f"{where} is damaged (its format is {shown(found)}). Restore it, or run again.")
    if found != known:
        raise DataError(
            f"{where} has format {shown(found)}, and this release reads format {known}. Upgrade pytest-s1a."
        )


@contextlib.contextmanager
def naming(where: str | Path) -> Iterator[None]:
    """Whatever the block finds missing or wrong is damage of this file."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{where} is damaged ({printable(cause, 200)}). Restore it, or run again.") from None


def check(value: Any, kind: Any) -> None:
    """Raises ValueError unless `value` fits the annotation `kind`, all the way down."""
    _check_for(kind)(value)


@cache
def _check_for(kind: Any) -> Check:
    origin, parts = get_origin(kind), get_args(kind)
    if kind in _PLAIN:
        return _such_that(_PLAIN[kind])
    if origin is Literal:
        return _such_that(lambda value: value in parts)
    if origin in (Union, UnionType):
        [inner] = [_check_for(part) for part in parts if part is not type(None)]
        return lambda value: None if value is None else inner(value)
    if origin in (Mapping, dict):
        return _each(_check_for(parts[1]), dict, dict.values)
    if origin in (tuple, list):
        return _each(
            _check_for(parts[0]), list | tuple, iter, len(parts) if origin is tuple and ... not in parts else 0
        )
    return _record(kind)


def _such_that(holds: Callable[[Any], bool]) -> Check:
    def check_value(value: Any) -> None:
        if not holds(value):
            raise _misfit(value)

    return check_value


def _each(check_item: Check, container: Any, items: Callable[[Any], Any], length: int = 0) -> Check:
    def check_items(value: Any) -> None:
        if not isinstance(value, container) or (length and len(value) != length):
            raise _misfit(value)
        for item in items(value):
            check_item(item)

    return check_items


def _record(kind: Any) -> Check:
    """A dataclass, a NamedTuple, or a TypedDict of which any key may be missing."""
    checks = {name: _check_for(hint) for name, hint in get_type_hints(kind).items()}
    is_dict = is_typeddict(kind)
    assert is_dict or is_dataclass(kind) or hasattr(kind, "_fields")

    def check_members(record: Any) -> None:
        if not isinstance(record, dict if is_dict else kind):
            raise _misfit(record)
        for name, check_member in checks.items():
            if is_dict and name not in record:
                continue
            value = record[name] if is_dict else getattr(record, name)
            try:
                check_member(value)
                if name in _NEVER_NEGATIVE and value and value < 0:
                    raise _misfit(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    return check_members


def _misfit(value: Any) -> ValueError:
    return ValueError(f"{shown(value)} doesn't belong there")
