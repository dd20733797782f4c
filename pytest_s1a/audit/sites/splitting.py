"""From sampled calls to templates. A group is split until all that differs within it varies freely."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_s1a.audit.sites.alignment import Aligner, words
from pytest_s1a.audit.sites.column import FEW, NEARLY_ALL, Column, explains_answers
from pytest_s1a.audit.sites.phrases import split_by_phrase
from pytest_s1a.audit.sites.sample import Row
from pytest_s1a.audit.sites.wording import are_courtesies, are_people, reads_as_instruction
from pytest_s1a.decide.prompts import HEADER, SCHEMA_NAME, TOOL_CHOICE, Part, masked
from pytest_s1a.decide.templates import EXAMPLE, EXAMPLES, TEXT, Template, slot_values

_MIN_NAMES = 3  # two prompts that differ in one word may well be two tasks
# A field's value with fewer conversations could be answered wrongly every time, and the margin wouldn't show it.
_MIN_FIELD_USES = 30
_MIN_FIXED_WORDS = 3
_MIN_PEOPLE = 5
_EXACT = (HEADER, TOOL_CHOICE, SCHEMA_NAME)
_END_OF_A_TEXT = re.compile(r"[\s.!?。！？]*")

Groups = list[list[Row]]


def learn_templates(rows: Sequence[Row]) -> Iterator[tuple[Template, int]]:
    """Yield each template, with the number of rows that it was learnt from."""
    aligner = Aligner()
    waiting = _by(rows, lambda row: tuple(p if p.place in _EXACT else p.place for p in row.prompt.instructions))
    while waiting:
        group = _Group(waiting.pop(), aligner)
        if parts := next((parts for parts in group.splits() if len(parts) > 1), None):
            waiting += parts
        else:
            yield group.template, len(group.rows)


@dataclass(eq=False)
class _Slot:
    part: int
    column: Column


class _Group:
    """Calls whose instructions have the same places."""

    def __init__(self, rows: list[Row], aligner: Aligner) -> None:
        self.rows = rows
        self._aligner = aligner
        self._instructions = len(rows[0].prompt.instructions)

    def splits(self) -> Iterator[Groups]:
        """Yield ways to split the group, the cheapest and surest first. Each rests on those before it having failed."""
        for at in range(self._instructions):  # most prompts are constant, and needn't be aligned
            column = Column({row: row.prompt.instructions[at].text for row in self.rows})
            if len(column.recurring) == len(column.counts) < _MIN_PEOPLE and self._conversation_varies:
                yield _by(self.rows, column.values.get)
        if self._opening is not None and not self._is_agent:
            yield self._by_worked_examples()
        yield _by(self.rows, lambda row: None in self._values[row])
        named = [slot.column for slot in self._slots if self._is_instruction(slot) and not self._is_context(slot)]
        yield from (_by_values(column, column.recurring) for column in named)
        # Retrieved passages recur one by one, and what a task's prompts share recurs together.
        if wordy := [column for column in named if column.is_wordy]:
            joined = Column({row: "\n".join(column.values[row] for column in wordy) for row in self.rows})
            yield split_by_phrase(joined, self._aligner, (), is_judged=False, is_system=True)
        for column in named:
            if len(column.counts) < (_MIN_NAMES if column.name_length else FEW):
                yield _by(self.rows, column.values.get)
        for column in (slot.column for slot in self._slots if self._is_beside_text(slot)):
            if not column.is_field and self._is_free(self._judged) and _is_in_instruction(column):
                yield _by_values(column, column.recurring)
        for slot in self._judged:
            others = [one.column for one in self._judged if one is not slot]
            is_system = slot.part < self._instructions
            yield split_by_phrase(slot.column, self._aligner, others, is_judged=True, is_system=is_system)
        yield _by(self.rows, lambda row: self.template.match(row.prompt) is None)

    @cached_property
    def template(self) -> Template:
        slots = iter(self._slots)
        parts = []
        for part, (first, *others) in zip(self._parts[self.rows[0]], self._constants, strict=True):
            text = first + "".join(self._written(next(slots)) + constant for constant in others)
            before, slot, after = text.rpartition(TEXT)
            # That every text of a sample ends in a full stop says nothing of the prompt.
            parts.append(Part(part.place, before + slot if slot and _END_OF_A_TEXT.fullmatch(after) else text))
        return Template(tuple(parts))

    def _written(self, slot: _Slot) -> str:
        column = slot.column
        if slot in self._examples:
            return EXAMPLE
        if slot in self._judged:
            ends = column.after_labels(self._labels)
            return f"{EXAMPLES}{opening}{TEXT}" if ends and (opening := self._opening_of(ends)) else TEXT
        if column.recurring and not _are_people(column) and (self._is_beside_text(slot) or slot in self._profile):
            is_closed = len(column.counts) - len(column.recurring) < FEW
            if not (is_closed and column.name_length and (column.is_field or _is_in_instruction(column))):
                return TEXT  # such as a greeting
            least = min(_MIN_FIELD_USES, max(column.counts.values()) / 2)
            usual = sorted(value for value in column.recurring if column.counts[value] >= least)
            return TEXT if re.search(r"[{|}]", "".join(usual)) else f"{{one of {'|'.join(usual)}}}"
        length = column.name_length
        return f"{{{length} word{'s' * (length > 1)}}}" if length else TEXT

    @cached_property
    def _is_agent(self) -> bool:
        """Whether conversations grow from call to call. Then no message in them is a worked example."""
        lengths = {(row.conversation, len(row.prompt.said)) for row in self.rows}
        return len(lengths) > len({row.conversation for row in self.rows})

    @cached_property
    def _opening(self) -> int | None:
        """How many messages the template lists: those that are constant, and one more. None if it lists all."""
        conversations = [row.prompt.said for row in self.rows]
        if len({tuple(message.role for message in said) for said in conversations}) == 1:
            return None
        count = 0
        for first, *others in zip(*conversations, strict=False):
            if any(other.role != first.role for other in others):
                break
            count += 1
            if any(masked(other.text) != masked(first.text) for other in others):
                break
        return count

    @cached_property
    def _closing(self) -> int:
        """How many messages before the user's last the template lists: those with fixed text, or one of a few."""
        for count in itertools.count() if self._opening is not None else ():
            before = {
                row: parts[0] for row in self.rows if len(parts := row.prompt.conversation(0, count + 1)) > count + 1
            }
            if len(before) < len(self.rows) or len({part.place for part in before.values()}) > 1:
                return count
            column = Column({row: masked(part.text) for row, part in before.items()})
            is_few = len(column.recurring) == len(column.counts) and not self._is_agent
            if not is_few and len(words(" ".join(self._aligner.constants(column.counts)))) < _MIN_FIXED_WORDS:
                return count
        return 0

    def _said(self, row: Row) -> list[Part]:
        return row.prompt.conversation(self._opening, self._closing)

    def _by_worked_examples(self) -> Groups:
        earlier = {row: repr(row.prompt.conversation()[:-1]) for row in self.rows if row.prompt.said[1:]}
        recurring = Column({row: masked(text) for row, text in earlier.items()}).recurring
        return _by(self.rows, lambda row: text if (text := masked(earlier.get(row, ""))) in recurring else None)

    @cached_property
    def _parts(self) -> dict[Row, list[Part]]:
        return {row: [*row.prompt.instructions, *(Part(p, masked(t)) for p, t in self._said(row))] for row in self.rows}

    @cached_property
    def _constants(self) -> list[list[str]]:
        return [self._aligner.constants([p.text for p in parts]) for parts in zip(*self._parts.values(), strict=True)]

    @cached_property
    def _values(self) -> dict[Row, list[list[str] | None]]:
        return {
            row: [slot_values(constants, part.text) for constants, part in zip(self._constants, parts, strict=True)]
            for row, parts in self._parts.items()
        }

    @cached_property
    def _slots(self) -> list[_Slot]:
        def column(part: int, at: int) -> Column:
            values = {row: found[at] for row in self.rows if (found := self._values[row][part])}
            return Column(values, *self._constants[part][at : at + 2])

        return [
            _Slot(part, column(part, at)) for part, found in enumerate(self._constants) for at in range(len(found) - 1)
        ]

    @cached_property
    def _labels(self) -> frozenset[str]:
        given = Counter(label for row in self.rows for label in row.answer)
        return frozenset(label for label, count in given.items() if count > 1)

    def _opening_of(self, texts: Sequence[str]) -> str | None:
        """Return the words that lead up to a text after a list of examples, such as "Ticket: "."""
        first, *others = self._aligner.constants(texts)
        return first if others and words(first) else None

    @cached_property
    def _examples(self) -> list[_Slot]:
        """The slots of examples that are retrieved for each call. Their labels give them away."""
        found: list[_Slot] = []
        for before, slot in zip([None, *self._slots], self._slots, strict=False):
            if slot.column.are_labels(self._labels):
                found += [before, slot] if before and self._is_text(before.column) else []
            elif (
                self._is_text(slot.column)
                and (ends := slot.column.after_labels(self._labels))
                and not self._opening_of(ends)
            ):
                found.append(slot)
        return found if any(slot not in found and slot.column.variety > 1 for slot in self._slots) else []

    @cached_property
    def _conversation_varies(self) -> bool:
        """Whether the text to judge is in the conversation, and not pasted into the instructions."""
        return Column({row: " ".join(one.text for one in row.prompt.said[-2:]) for row in self.rows}).variety > 1

    @cached_property
    def _judged(self) -> list[_Slot]:
        """The slots of the text that the answer is about."""
        slots = [slot for slot in self._slots if slot not in self._examples and not self._is_instruction(slot)]
        if self._is_agent:
            return slots
        return (
            [slot for slot in slots if self._is_text(slot.column)]
            or [slot for slot in slots if slot.column.is_wordy and explains_answers(slot.column.values)]
            or sorted(slots, key=lambda slot: (slot.column.variety, len(slot.column.counts)))[-1:]
        )

    def _is_instruction(self, slot: _Slot) -> bool:
        return slot.part < self._instructions and slot not in self._examples and not self._is_pasted(slot)

    def _is_context(self, slot: _Slot) -> bool:
        """Whether a slot of the instructions is about the customer or the case, so that its values are no tasks."""
        values = set(slot.column.recurring or slot.column.counts)
        others = (one.column for one in self._slots if one is not slot and self._is_instruction(one))
        is_retrieved = slot.column.is_wordy and any(2 * len(values & one.counts.keys()) > len(values) for one in others)
        return is_retrieved or slot in self._profile or _are_people(slot.column)

    @cached_property
    def _profile(self) -> list[_Slot]:
        """The fields of the instructions, if each has a few values and together they have many."""
        fields = [one for one in self._slots if self._is_instruction(one) and one.column.is_field]
        few = [one for one in fields if one.column.recurring and len(one.column.counts) <= FEW]
        return few if len({tuple(one.column.values[row] for one in few) for row in self.rows}) > FEW else []

    def _is_pasted(self, slot: _Slot) -> bool:
        column = slot.column
        return not self._conversation_varies and column.is_wordy and column.variety > FEW // 2

    def _is_beside_text(self, slot: _Slot) -> bool:
        return slot not in (*self._examples, *self._judged) and not self._is_instruction(slot)

    def _is_text(self, column: Column) -> bool:
        return column.is_wordy and column.variety > FEW

    def _is_free(self, slots: Sequence[_Slot]) -> bool:
        return any(slot.column.variety > FEW for slot in slots)


def _is_in_instruction(column: Column) -> bool:
    """Tell whether the few values of a slot beside the judged text are the app's words, and not its users'."""
    values = column.recurring
    if not values or _are_people(column) or explains_answers(column.values):
        return False
    if column.words_around > 1:
        return True
    texts = [value + column.after[:1] for value in values]
    is_usual = column.counts[values[0]] >= NEARLY_ALL * column.counts.total()
    is_worded = not column.words_around or is_usual or all(map(reads_as_instruction, texts))
    return is_worded and all(map(words, values)) and not are_courtesies(texts)


def _are_people(column: Column) -> bool:
    return len(column.counts) >= _MIN_PEOPLE and bool(column.name_length) and are_people(column.counts, column.before)


def _by_values(column: Column, values: Sequence[str]) -> Groups:
    """Make a group for each of these values, and one for the other rows."""
    return _by(list(column.values), lambda row: value if (value := column.values[row]) in values else None)


def _by(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> Groups:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
