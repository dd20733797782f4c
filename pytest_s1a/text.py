"""Keeping foreign text harmless in terminals, paths and files."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from pytest_s1a.errors import HarnessError

# Control characters, line and paragraph separators, bidirectional overrides, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, limit: int | None = None) -> str:
    """One line that a terminal shows and doesn't obey."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shown(value: Any) -> str:
    """Any value, short enough for a message."""
    return printable(repr(value), 120)


def as_json(value: Any, what: str) -> Any:
    """A copy of a user's value in plain JSON types, with text that can be written as UTF-8."""

    def from_numpy(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"it holds a {type(other).__name__}")
        return other.tolist()

    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=from_numpy)
        return json.loads(text.encode(errors="replace"))
    except (TypeError, ValueError, RecursionError) as error:
        raise HarnessError(f"{what} isn't JSON: {error}. Use dicts, lists, text and finite numbers.") from None


def slug(text: str, limit: int = 80) -> str:
    """A file name for `text` on any system. Where something had to change, a digest keeps two texts apart."""
    safe = re.sub(r"[^a-z0-9_.,=-]+", "_", text.lower()).strip(".")
    if safe == text and 0 < len(safe) <= limit:
        return safe
    return f"{safe[: limit - 9]}-{digest(text)[:8]}"


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode(errors="surrogatepass") if isinstance(content, str) else content).hexdigest()


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return (f'Did you mean "{close[0]}"? ' if close else "") + f"Known: {', '.join(names)}."
