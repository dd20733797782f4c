"""JSON values as plain text, for models that weren't trained on JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.values import MAX_DEPTH


def as_text(value: Any) -> str:
    return " ".join(as_lines(value))


def as_lines(value: Any) -> list[str]:
    """A line for each field of an object or item of a list, so that a long one can be shortened on its own."""
    if isinstance(value, Mapping):
        return [close(_field(name, item, 1)) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [close(_inline(item, 1)) for item in value]
    return [] if value is None or value == "" else [_inline(value, 0)]


def _field(name: Any, value: Any, depth: int) -> str:
    return f"{_inline(name, depth).replace('_', ' ')}: {_inline(value, depth)}"


def _inline(value: Any, depth: int) -> str:
    if depth > MAX_DEPTH:
        raise ModelError(f"the input is nested more than {MAX_DEPTH} levels deep; flatten it")
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # tokenizers refuse half a surrogate pair
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        text = ", ".join(_field(name, item, depth + 1) for name, item in value.items())
    elif isinstance(value, list | tuple):
        text = ", ".join(_inline(item, depth + 1) for item in value)
    else:
        return "none" if value is None else json.dumps(value)
    return f"({text})" if text and depth > 1 else text or "none"


def close(line: str) -> str:
    """T5's tokenizer drops line breaks, so only a full stop tells two lines apart."""
    return line if line.rstrip().endswith((".", "?", "!")) else f"{line}."
