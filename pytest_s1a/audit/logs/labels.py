"""The small set that a site's plain answers come from, if there is one."""

from __future__ import annotations

from collections import Counter

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.shapes.label import fold

# A label may stand in a fixed sentence, such as "This ticket belongs to the billing queue."
MAX_LABEL_LENGTH = 120
# The share of answers that stand once estimates how often the next will be a new one (Good and Turing).
MAX_UNLABELLED_SHARE = 0.1

_MAX_SPELLINGS = 4 * MAX_OPTIONS


def could_be_label(answer: str) -> bool:
    return 0 < len(answer.strip()) <= MAX_LABEL_LENGTH


class AnswerCounts:
    """Counts short answers, up to more spellings than any set of labels has."""

    def __init__(self) -> None:
        self._spellings: Counter[str] = Counter()
        self._given: set[str] = set()
        self.is_full = False

    def add(self, answer: str, *, is_label: bool) -> None:
        """A table's label is one however long or rare it is."""
        answer = answer.strip()
        if not (is_label or could_be_label(answer)):
            return
        if answer not in self._spellings and len(self._spellings) >= _MAX_SPELLINGS:
            self.is_full = True
            return
        self._spellings[answer] += 1
        if is_label:
            self._given.add(answer)

    def labels(self) -> dict[str, int]:
        """How often each was given, under its most frequent spelling, in alphabetical order."""
        groups: dict[str, list[str]] = {}
        for answer in sorted(self._spellings, key=lambda one: (-self._spellings[one], len(one), one.swapcase())):
            groups.setdefault(fold(answer), []).append(answer)
        counts = {group[0]: sum(self._spellings[one] for one in group) for _, group in sorted(groups.items())}
        given = {fold(answer) for answer in self._given}
        return {label: count for label, count in counts.items() if count > 1 or fold(label) in given}
