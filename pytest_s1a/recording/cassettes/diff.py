"""A short account of how a request differs from its recording."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_s1a.core.text import printable

_MAX_PLACES = 3
_CONTEXT = 30
_WIDTH = 140
_VOLATILE = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:\d\d(:\d\d)?([.,]\d+)?)?|\d\d?:\d\d:\d\d([.,]\d+)?"  # dates and times
    r"|\b1\d{9}(\d{3}|\d{6}|\d{9}|\.\d+)?\b"  # Unix times
    r"|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|0x[0-9a-f]{8,}"  # UUIDs and addresses
    r"|(?<=127\.0\.0\.1:)\d+|(?<=localhost:)\d+"
)


def is_volatile(recorded: str, sent: str) -> bool:
    """Tell whether they differ only in what changes from run to run."""
    return _VOLATILE.sub("", recorded) == _VOLATILE.sub("", sent)


def describe(recorded: str, sent: str) -> str:
    try:
        places = list(_differences("request", json.loads(recorded), json.loads(sent)))
    except (ValueError, RecursionError):
        places = []
    lines = []
    for place, old, new in places[:_MAX_PLACES] or [("request", recorded, sent)]:
        parting = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
        start = max(parting - _CONTEXT, 0)
        lead = "…" if start else ""
        lines += [f"  {printable(place, _WIDTH)}"]
        lines += [f"  {sign} {lead}{printable(text[start:], _WIDTH)}" for sign, text in (("-", old), ("+", new))]
    if len(places) > _MAX_PLACES:
        lines.append(f"  and {len(places) - _MAX_PLACES} more")
    return "\n".join(lines)


def _differences(place: str, old: Any, new: Any) -> Iterator[tuple[str, str, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys() or (place.endswith(".criteria") and list(old) != list(new)):
            yield f"{place} ({'order' if set(old) == set(new) else 'keys'})", ", ".join(old), ", ".join(new)
        for key in old:
            if key in new:
                yield from _differences(f"{place}.{key}", old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{place}[{index}]", *pair)
    elif old != new:
        yield place, json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
