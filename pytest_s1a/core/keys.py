"""The option that a label means, however it is spelled."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0"), False),
}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # as pandas and spreadsheets write one


def find_key(label: object, keys: Collection[str]) -> str | None:
    """Return the one key that a label means, whatever its case. For a yes or a no, `TRUE` and `1` are alike too."""
    if isinstance(label, str) and label in keys:
        return label
    if not isinstance(label, str | int | float):
        return None
    alike = [key for key in keys if fold(key) == fold(label)]
    if not alike and is_yes_no(keys):
        alike = [key for key in keys if truth(key) == truth(label)]
    return alike[0] if len(alike) == 1 else None


def truth(label: object) -> bool | None:
    return _TRUTHS.get(fold(label))


def is_yes_no(keys: Collection[str]) -> bool:
    return len(keys) == 2 and {truth(key) for key in keys} == {True, False}


def fold(label: object) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
