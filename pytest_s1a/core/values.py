"""Checks and conversions of the plain values that JSON holds."""

from __future__ import annotations

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any

from pytest_s1a.core.errors import HarnessError

# Real states nest five or six levels; Python's own recursion gives out in the hundreds.
MAX_DEPTH = 64
# Far beyond any score or price, and small enough that no sum or variance overflows.
MAX_NUMBER = 1e50
_STRICT = json.JSONEncoder(allow_nan=False)


def is_number(value: object, most: float = MAX_NUMBER) -> bool:
    """A real number from -`most` to `most`, and no bool."""
    try:
        # The first two types are Real too, and far quicker to test for.
        return isinstance(value, (float, int, Real)) and not isinstance(value, bool) and abs(float(value)) <= most
    except OverflowError:
        return False


def is_json(value: Any) -> bool:
    try:
        text = _STRICT.encode(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return text.count("[") + text.count("{") <= MAX_DEPTH or not is_too_deep(value)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True


def as_json(value: Any, what: str) -> Any:
    """A copy of a user's value in plain JSON types, with text that can be written as UTF-8."""

    def from_numpy(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"it holds a {type(other).__name__}")
        return other.tolist()

    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=from_numpy)
        copy = json.loads(text.encode(errors="replace"))
    except (TypeError, ValueError, RecursionError) as error:
        raise HarnessError(f"{what} isn't JSON: {error}. Use dicts, lists, text and finite numbers.") from None
    if is_too_deep(copy):
        raise HarnessError(f"{what} nests deeper than {MAX_DEPTH} levels. Flatten it.")
    return copy


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged all the way down; any other value is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def stringify(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
