"""The text of a call, as a learnt model reads it."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from pytest_s1a.core.text import digest

# Counted before anything is tokenized, so a huge text costs nothing.
MAX_LATEST_CHARACTERS = 40_000
MAX_EARLIER_CHARACTERS = 200_000

_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"  # Thai, Lao, Japanese and Chinese, where each character counts as a word
# Else all but spaces and punctuation. Python's \w lacks combining marks, and would cut Hindi words into letters.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-¿\u2000-\u206f\u3000-\u303f{_UNSPACED}]+")
_ASCII_RUN = re.compile(r"[\w@./:+=%-]+", re.ASCII)
_VARYING = re.compile(
    r"[\d@]|://|^(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\W*$"
)


class Text(NamedTuple):
    """`latest` is what came since the assistant's last turn, and `earlier` the messages before it, oldest first."""

    latest: str
    earlier: tuple[str, ...] = ()

    @property
    def lengths(self) -> tuple[int, int]:
        return len(self.latest), sum(map(len, self.earlier))

    @property
    def is_too_long(self) -> bool:
        latest, earlier = self.lengths
        return latest > MAX_LATEST_CHARACTERS or earlier > MAX_EARLIER_CHARACTERS

    def wording(self) -> str:
        """Return a digest that ignores case, punctuation, numbers, dates and ids: they don't make a text a new one."""
        text = normalized(" ".join([*self.earlier, self.latest])[-MAX_LATEST_CHARACTERS - MAX_EARLIER_CHARACTERS :])
        text = _ASCII_RUN.sub(lambda run: " " if _VARYING.search(run[0]) else run[0], text)
        return digest(" ".join(words(text)))[:12]


def normalized(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(text: str) -> list[str]:
    return _WORD.findall(text)
