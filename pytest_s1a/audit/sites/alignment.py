"""What a set of texts has in common, in order: a patience diff of all of them at once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

from pytest_s1a.decide.templates import WORD

Tokens = tuple[str, ...]

_TOKEN = re.compile(rf"{WORD.pattern}|\s|\S")
# These stand within names and ids, and mark no place between two slots.
_JOINERS = frozenset(" ,.-'’/@")
_ANCHOR_LENGTHS = (1, 3)  # tokens: a word, and for words that texts use too, two with the space between
_MANY_TEXTS = 8  # fewer share many a word by chance
_ANCHOR_OF_FEW = 7


class Aligner:
    """It keeps each text's tokens, since a text is aligned again in every group that it falls into."""

    def __init__(self) -> None:
        self._tokens: dict[str, Tokens] = {}

    def tokens(self, text: str) -> Tokens:
        if text not in self._tokens:
            self._tokens[text] = tuple(_TOKEN.findall(text))
        return self._tokens[text]

    def constants(self, texts: Collection[str]) -> list[str]:
        """Return the text around the slots: one piece more than there are slots. A few texts may lack some of it."""
        distinct = sorted(set(texts))
        return distinct if len(distinct) == 1 else _constants([self.tokens(text) for text in distinct])


def words(text: str) -> list[str]:
    """List a text's words, without numbers, ids and dates."""
    return [word for word in WORD.findall(text.casefold()) if word != "{date}" and not any(map(str.isdigit, word))]


def _constants(texts: Sequence[Tokens]) -> list[str]:
    if len(set(texts)) == 1:
        return ["".join(texts[0])]
    start = _common_length(zip(*texts, strict=False))
    end = _common_length(zip(*(text[start:][::-1] for text in texts), strict=False))
    middles = [text[start : len(text) - end] for text in texts]
    pieces = ["", ""]
    if cuts := _at_anchor(middles):
        left = _constants([text[:at] for text, at in cuts])
        right = _constants([text[at:] for text, at in cuts])
        pieces = [*left[:-1], left[-1] + right[0], *right[1:]]
    if len(pieces) == 1:  # the texts that were aligned are all the same, and the others aren't
        pieces = ["", ""]
    pieces[0] = "".join(texts[0][:start]) + pieces[0]
    pieces[-1] += "".join(texts[0][len(texts[0]) - end :])
    return pieces


def _common_length(columns: Iterable[Tokens]) -> int:
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def _at_anchor(texts: Sequence[Tokens]) -> list[tuple[Tokens, int]]:
    """Find a run of tokens that every text has, and most have equally often. Returns those, with its first place.

    A word of the prompt passes that test, and one that free texts happen to share doesn't.
    """
    for length in _ANCHOR_LENGTHS if len(texts) >= _MANY_TEXTS else (_ANCHOR_OF_FEW,):
        shared = {run for run in _runs(texts[0], length) if not _JOINERS.issuperset(run)}
        counts = []
        for text in texts:
            counts.append(Counter(filter(shared.__contains__, _runs(text, length))))
            if not (shared := shared & counts[-1].keys()):
                return []
        least = {run: min(count[run] for count in counts) for run in shared}
        agreeing = {run: sum(count[run] == least[run] for count in counts) for run in shared}
        if 2 * (most := max(agreeing.values())) > len(texts):
            best = [run for run in counts[0] if agreeing.get(run) == most]
            anchor = best[len(best) // 2]  # the middle one, so that the recursion stays shallow
            aligned = (text for text, count in zip(texts, counts, strict=True) if count[anchor] == least[anchor])
            return [(text, list(_runs(text, length)).index(anchor)) for text in aligned]
    return []


def _runs(text: Tokens, length: int) -> Iterable[Tokens]:
    return zip(*(text[start:] for start in range(length)), strict=False)
