"""Keeping foreign text harmless in terminals, paths and files."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections.abc import Iterable
from typing import Any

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
