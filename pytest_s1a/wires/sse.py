"""Server-sent events whose data is JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_s1a.core.text import shown
from pytest_s1a.wires.errors import StreamCutOff, WireError

DONE = "data: [DONE]\n\n"
# Not `splitlines`, which also splits at characters that JSON leaves unescaped, such as U+2028.
_LINE_END = re.compile(r"\r\n|\r|\n")


def event(data: dict[str, Any], name: str | None = None) -> str:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data, separators=(',', ':'))}\n\n"


def read_events(text: str) -> Iterator[dict[str, Any] | None]:
    """Each event's data, and None for `[DONE]`. Comments and names are passed over."""
    lines = _LINE_END.split(text.removeprefix("\ufeff").rstrip("\r\n"))
    data: list[str] = []
    for line in lines:
        if line.startswith("data:"):
            data.append(line[5:])
        elif not line and data:
            yield from _parsed(data, is_last=False)
            data = []
    yield from _parsed(data, is_last=True)


def _parsed(lines: list[str], *, is_last: bool) -> Iterator[dict[str, Any] | None]:
    data = "\n".join(lines).strip()
    if data == "[DONE]":
        yield None
    elif data:
        try:
            value = json.loads(data)
        except ValueError:
            raise (StreamCutOff() if is_last else WireError(f"an event isn't JSON: {shown(data)}")) from None
        if value is not None:
            yield value
