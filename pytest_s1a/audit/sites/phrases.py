"""Instructions that only some of a group's calls have, within a slot that seems to vary freely."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from pytest_s1a.audit.sites.alignment import Aligner, words
from pytest_s1a.audit.sites.column import NEARLY_ALL, Column, explains_answers, usual_labels
from pytest_s1a.audit.sites.sample import Row
from pytest_s1a.audit.sites.wording import LONG, are_courtesies, reads_as_instruction
from pytest_s1a.decide.templates import WORD, slot_values

_LENGTH = 4  # tokens; shorter runs recur in any text
_READ_AT_EACH_END = 150  # tokens
_MIN_SHARING = 3  # conversations
_MAX_TRIED = 200
# Pasted text is new nearly every time. A prompt that this many conversations have is a task of its own.
_MIN_USES = 10
_MIN_TEXTS = 5
_PROSE = frozenset([""])


def split_by_phrase(
    column: Column, aligner: Aligner, others: Sequence[Column], *, is_judged: bool, is_system: bool
) -> list[list[Row]]:
    """Group the rows by their instructions. In a text that `is_judged`, a phrase is one only if it gives itself away.

    Greetings, signatures and stock sentences recur there too. `others` are the rest of what is judged.
    """
    phrases = [_Phrase(rows, column, others, aligner) for rows in _sharing_a_run(column, aligner)]
    least = min(_MIN_USES, column.counts.total() / 2)
    frequent = [one for one in phrases if len({row.conversation for row in one.rows}) >= least]
    if not is_judged:
        phrases = [one for one in phrases if not one.is_retrieved_among(frequent)]
        frequent = [one for one in frequent if one in phrases]
    chosen = [one for one in frequent if one.changes_answers or (not is_judged and one.is_most_of_a_prompt)]
    if not chosen:
        worded = (
            one for one in phrases if one.is_whole or reads_as_instruction(one.text, _LENGTH if is_system else LONG)
        )
        chosen = _alternatives([one for one in worded if not is_judged or one.leaves_a_text], len(column.values))
        if (
            is_judged
            and chosen
            and (explains_answers(_first_of(chosen)) or are_courtesies([one.text for one in chosen]))
        ):
            chosen = []
    groups = _first_of(chosen)
    by_group = defaultdict(list)
    for row in column.values:
        by_group[groups.get(row)].append(row)
    return list(by_group.values())


@dataclass(eq=False)
class _Phrase:
    """The rows of a column that share a run of words."""

    rows: frozenset[Row]
    column: Column
    others: Sequence[Column]
    aligner: Aligner

    @cached_property
    def _constants(self) -> list[str]:
        return self.aligner.constants([self.column.values[row] for row in self.rows])

    @cached_property
    def text(self) -> str:
        """All that they have in common."""
        return " ".join(self._constants)

    @cached_property
    def leaves_a_text(self) -> bool:
        """Whether something is left to be judged."""

        def rest_of(row: Row) -> str:
            own = slot_values(self._constants, self.column.values[row]) or ()
            return " ".join([*own, *(other.values[row] for other in self.others)])

        rest = Column({row: rest_of(row) for row in self.rows})
        return rest.is_wordy and rest.variety >= _MIN_TEXTS

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole sentence or line, with which the rows open or close."""
        first, *_, last = *self._constants, *self._constants[-1:]
        return bool(re.search(r"\w[.!?。！？]?\s*(?:\n|(?<=[.!?。！？])\s*)$", first) or re.match(r"\W*\n\W*\w", last))

    @property
    def is_most_of_a_prompt(self) -> bool:
        usual = fmean(len(self.column.values[row]) for row in self.rows)
        return len(words(self.text)) >= _LENGTH and len(self.text) >= 2 / 3 * usual

    @cached_property
    def is_passage(self) -> bool:
        """Whether it is long, and stands in different places."""
        return len(self._constants) > 2 and any(len(words(piece)) >= LONG for piece in self._constants[1:-1])

    def is_retrieved_among(self, phrases: Sequence[_Phrase]) -> bool:
        """Tell whether most of its rows have one of the passages that other rows have too, in any mix."""
        crossing = [one.rows for one in phrases if self.rows - one.rows and one.rows - self.rows and one.is_passage]
        return 2 * len(self.rows & frozenset().union(*crossing)) > len(self.rows)

    @property
    def changes_answers(self) -> bool:
        """Whether it lists the answers that follow it, or they are answers that other rows don't get."""
        said = f" {' '.join(WORD.findall(self.text.casefold()))} "
        usual = usual_labels(self.rows)
        given = {label for row in self.rows for label in row.answer}
        named = {label for label in given if f" {' '.join(WORD.findall(label))} " in said}
        if len(named) > 1 and not named <= usual:
            return True
        if usual - self.column.usual_labels:  # it gives the answer away, so it may be what is judged
            return False

        def telling(row: Row) -> frozenset[str]:
            return row.answer - self.column.usual_labels or _PROSE

        elsewhere = {label for row in self.column.values if row not in self.rows for label in telling(row)}
        return fmean(elsewhere.isdisjoint(telling(row)) for row in self.rows) >= NEARLY_ALL and self.leaves_a_text


def _alternatives(phrases: Sequence[_Phrase], rows: int) -> list[_Phrase]:
    """Return phrases of which nearly every row has just one, if there are such."""
    found = []
    covered: set[Row] = set()
    for phrase in phrases:
        if covered.isdisjoint(phrase.rows):
            found.append(phrase)
            covered |= phrase.rows
    return found if len(covered) >= NEARLY_ALL * rows else []


def _first_of(phrases: Sequence[_Phrase]) -> dict[Row, int]:
    return {row: at for at, phrase in reversed(list(enumerate(phrases))) for row in phrase.rows}


def _sharing_a_run(column: Column, aligner: Aligner) -> list[frozenset[Row]]:
    """List the sets of rows that share a run of words, the largest first."""
    runs = {value: set(_runs(aligner.tokens(value))) for value in sorted(column.counts)}
    uses = column.counts  # a conversation repeats its opening in every call, which makes no phrase of it
    counts: Counter[int] = Counter()
    for value, found in runs.items():
        counts.update(found if uses[value] == 1 else dict.fromkeys(found, uses[value]))
    total = uses.total()
    shared = {run for run, count in counts.items() if _MIN_SHARING <= count < total}
    places = defaultdict(list)
    for at, value in enumerate(column.values.values()):
        for run in runs[value] & shared:
            places[run].append(at)
    rows = list(column.values)
    ranked = sorted({tuple(found) for found in places.values()}, key=lambda found: (-len(found), found))
    return [frozenset(rows[at] for at in found) for found in ranked[:_MAX_TRIED]]


def _runs(tokens: Sequence[str]) -> Iterator[int]:
    """Yield a hash of each run. Blanks beyond the ends let an opening or a closing word count as one."""
    marks = [token for token in tokens if not token.isspace()]
    del marks[_READ_AT_EACH_END:-_READ_AT_EACH_END]
    padded = [*[""] * (_LENGTH - 1), *marks, *[""] * (_LENGTH - 1)]
    return map(hash, zip(*(padded[start:] for start in range(_LENGTH)), strict=False))
