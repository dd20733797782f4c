"""The values that a group of calls has in one slot, and what can be told from them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from pytest_s1a.audit.sites.alignment import words
from pytest_s1a.audit.sites.sample import Row
from pytest_s1a.decide.templates import name_length

FEW = 20  # values. A part with more varies freely, unless some of them are far more frequent than the rest
NEARLY_ALL = 0.9
MAX_NAME_WORDS = 8
_MIN_TEXT_WORDS = 3  # on average. A name has fewer
_MAX_READ = 2000  # characters of a value, which are enough to tell it from others
_MAX_VALUES = 200
_SENTENCE_END = re.compile(r"[\n。！？]|[.!?](?:\s|$)")
_BEFORE_A_VALUE = re.compile(r"[:：=\">\[]\s*$")
_AFTER_A_LABEL = re.compile(r"(?:</\w+>|\W)*$")


@dataclass
class Column:
    """`before` and `after` are the constant text around the slot."""

    values: Mapping[Row, str]
    before: str = ""
    after: str = ""

    @cached_property
    def counts(self) -> Counter[str]:
        """How many conversations have each value."""
        return Counter(value for value, _ in {(value, row.conversation) for row, value in self.values.items()})

    @cached_property
    def _wordings(self) -> set[tuple[str, ...]]:
        return {tuple(words(value[:_MAX_READ])) for value in self.counts}

    @property
    def variety(self) -> int:
        """How many values differ in more than numbers, ids and dates."""
        return len(self._wordings)

    @cached_property
    def is_wordy(self) -> bool:
        return fmean(map(len, self._wordings)) >= _MIN_TEXT_WORDS

    @cached_property
    def name_length(self) -> int | None:
        """The most words of a value, if nearly all are as short as names and ids."""
        lengths = [n for value in self.counts if (n := name_length(value)) is not None and n <= MAX_NAME_WORDS]
        return max(1, *lengths) if len(lengths) >= NEARLY_ALL * len(self.counts) else None

    @cached_property
    def recurring(self) -> list[str]:
        """The few values that stand out: down to the last that is half as frequent as all rarer ones together."""
        ranked = sorted(self.counts.items(), key=lambda item: (-item[1], item[0]))[:FEW]
        rarer = self.counts.total()
        found = 0
        for place, (_, count) in enumerate(ranked, 1):
            rarer -= count
            found = place if count > 1 and 2 * count >= rarer else found
        return [value for value, _ in ranked[:found]]

    @cached_property
    def usual_labels(self) -> set[str]:
        return usual_labels(self.values)

    @property
    def is_field(self) -> bool:
        """Whether it is a short value after its name, as in a form or in JSON."""
        is_plain = not any(re.search(r"[{|}?？]", value) for value in self.recurring)
        return is_plain and self.name_length is not None and bool(_BEFORE_A_VALUE.search(self.before))

    @property
    def words_around(self) -> int:
        """How many constant words are in its sentence."""
        return len(words(f"{_SENTENCE_END.split(self.before)[-1]} {_SENTENCE_END.split(self.after)[0]}"))

    def are_labels(self, labels: frozenset[str]) -> bool:
        return fmean(value.strip().casefold() in labels for value in self.values.values()) >= NEARLY_ALL

    def after_labels(self, labels: frozenset[str]) -> list[str] | None:
        """Return what follows the last line that ends in a label, if nearly all values have such a line."""
        values = list(self.values.values())[:_MAX_VALUES]
        ends = [end for value in values if (end := _after_label(value, labels)) is not None]
        return ends if len(ends) >= NEARLY_ALL * len(values) else None


def _after_label(value: str, labels: frozenset[str]) -> str | None:
    for line in reversed(list(re.finditer(r".+", value))):
        said = _AFTER_A_LABEL.sub("", line[0][-200:].casefold())
        if any(said.endswith(label) and not said[: -len(label)][-1:].isalnum() for label in labels):
            return value[line.end() :]
    return None


def explains_answers(groups: Mapping[Row, Hashable]) -> bool:
    """Tell whether a row's group all but gives its answer. So does the text that is judged, and no instruction."""
    by_group: dict[Hashable, list[Row]] = defaultdict(list)
    for row, group in groups.items():
        by_group[group].append(row)
    everywhere = usual_labels(groups)
    return sum(len(rows) for rows in by_group.values() if usual_labels(rows) - everywhere) >= NEARLY_ALL * len(groups)


def usual_labels(rows: Collection[Row]) -> set[str]:
    """Return what nearly all of these rows have in their answers."""
    given = Counter(label for row in rows for label in row.answer)
    return {label for label, count in given.items() if count >= NEARLY_ALL * len(rows)}
