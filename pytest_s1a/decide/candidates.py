"""Which of a conversation's values are offered for one argument."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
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
    def _mentions(self) -> list[Mention]:
        return mentions(self._messages)

    @cached_property
    def _newest(self) -> list[Mention]:
        """The newest mention of each value."""
        by_value: dict[Any, Mention] = {}
        for mention in self._mentions:
            by_value.setdefault(mention.value, mention)
        return list(by_value.values())

    def offer(self, name: str, schemas: Sequence[Mapping[str, Any]]) -> list[tuple[Any, str]]:
        """List the values that fit one of `schemas`, each with its context, newest first.

        Where there are too many, those stay that stood under a name like the argument's, or look like its examples.
        """
        if not schemas:
            return []
        words = _words(name[:MAX_LENGTH])
        shapes = {shape_of(example) for schema in schemas for example in _examples(schema)}
        keys = {key for key in {mention.key for mention in self._mentions} if _words(key[:MAX_LENGTH]) & words}
        named = {mention.value for mention in self._mentions if mention.key in keys}
        newest = self._newest
        unlike = [
            -(value in named) - bool(shapes and isinstance(value, str) and shape_of(value) in shapes)
            for value in (mention.value for mention in newest)
        ]
        # The schemas take the most time, so they are tried only until enough values fit.
        typed = ((at, _typed(newest[at].value, schemas)) for at in sorted(range(len(newest)), key=unlike.__getitem__))
        kept = islice((pair for pair in typed if pair[1] is not None), MAX_CANDIDATES)
        return [(value, newest[at].context) for at, value in sorted(kept)]


def _typed(value: Any, schemas: Sequence[Mapping[str, Any]]) -> Any:
    """Return `value` as one of the schemas takes it, or None. Only 2.0 changes its type, to 2."""
    for schema in schemas:
        if fits(value, schema):
            return value
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT
    return _typed(int(value), schemas) if is_whole else None


def words_of_name(name: str) -> set[str]:
    """Return an identifier's words in lower case, whether underscores or capitals part them."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


@lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    """Return a name's words, so that `orderId` and `orders` meet. "id" alone would match every id."""
    words = {word.removesuffix("s") for word in words_of_name(name)}
    return frozenset(words - {"id"} or words)


def _examples(schema: Mapping[str, Any]) -> list[str]:
    listed = schema.get("examples")
    quoted = [match[1] or match[2] for match in _EXAMPLE.finditer(str(schema.get("description", "")))]
    return [one for one in (*quoted, *(listed if isinstance(listed, list) else ())) if isinstance(one, str)]


@lru_cache(maxsize=4096)
def shape_of(text: str) -> str:
    """Return a text's shape. Codes of capitals are alike if they are as long, and other words at any length."""
    return re.sub(r"[^\W_]+", lambda run: _shape_of_word(run[0]), text)


def _shape_of_word(word: str) -> str:
    return "9" if word.isdigit() else "A" * len(word) if word.isupper() else "Aa" if word.istitle() else "a"
