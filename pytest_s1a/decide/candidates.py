"""Which of a conversation's values are offered for one argument."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pytest_s1a.decide.mentions import MAX_LENGTH, Mention, mentions
from pytest_s1a.decide.schemas import fits
from pytest_s1a.wires.message import Message

# Every option costs tokens and takes probability from the right one.
MAX_CANDIDATES = 32
_MAX_EXACT = 2**53  # above it a float may not be the whole number that was written
_EXAMPLE = re.compile(r"(?<!\w)['\"`]([^'\"`\n]{1,60})['\"`](?!\w)|\be\.g\.,? ([^\s,;)'\"`]*\w)")


class Candidates:
    """It reads the conversation once, when the first argument needs it."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    @cached_property
    def _by_value(self) -> dict[Any, list[Mention]]:
        by_value: dict[Any, list[Mention]] = {}
        for mention in mentions(self._messages):
            by_value.setdefault(mention.value, []).append(mention)
        return by_value

    def offer(self, name: str, schemas: Sequence[Mapping[str, Any]]) -> list[tuple[Any, str]]:
        """List the values that fit one of `schemas`, each with its context, newest first.

        Where there are too many, those stay that stood under a name like the argument's, or look like its examples.
        """
        if not schemas:
            return []
        words = _words(name)
        shapes = {shape_of(example) for schema in schemas for example in _examples(schema)}
        keys = {mention.key for found in self._by_value.values() for mention in found}
        alike = {key for key in keys if _words(key) & words}
        fitting = []
        for value, found in self._by_value.items():
            if (typed := _typed(value, schemas)) is not None:
                is_named_alike = any(mention.key in alike for mention in found)
                likeness = is_named_alike + (isinstance(typed, str) and shape_of(typed) in shapes)
                fitting.append((likeness, typed, found[0].context))
        kept = sorted(range(len(fitting)), key=lambda place: -fitting[place][0])[:MAX_CANDIDATES]
        return [fitting[place][1:] for place in sorted(kept)]


def _typed(value: Any, schemas: Sequence[Mapping[str, Any]]) -> Any:
    """Return `value` as one of the schemas takes it, or None. Only 2.0 changes its type, to 2."""
    if any(fits(value, schema) for schema in schemas):
        return value
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT
    return _typed(int(value), schemas) if is_whole else None


def _words(name: str) -> set[str]:
    """Return a name's words, so that `orderId` and `orders` meet. "id" alone would match every id."""
    words = {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[:MAX_LENGTH])}
    return words - {"id"} or words


def _examples(schema: Mapping[str, Any]) -> list[str]:
    listed = schema.get("examples")
    quoted = [match[1] or match[2] for match in _EXAMPLE.finditer(str(schema.get("description", "")))]
    return [one for one in (*quoted, *(listed if isinstance(listed, list) else ())) if isinstance(one, str)]


def shape_of(text: str) -> str:
    """Return a text's shape. Codes of capitals are alike if they are as long, and other words at any length."""
    return re.sub(r"[^\W_]+", lambda run: _shape_of_word(run[0]), text)


def _shape_of_word(word: str) -> str:
    return "9" if word.isdigit() else "A" * len(word) if word.isupper() else "Aa" if word.istitle() else "a"
