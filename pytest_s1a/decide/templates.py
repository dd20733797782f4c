"""A site's template: what was constant in its logged requests, and slots for what varied.

It is a list of lines, one for each part of a request:

    system: Route the ticket from {2 words}. Today is {date}.
    user: Channel: {one of chat|email}. Ticket: {text}

{text} takes anything. So do {example} and {examples}, which a learnt model doesn't read; the second takes as much as
it can. {2 words} takes a name or an id of at most that many. {sha256 ...} stands for a long part without slots. With a
line for "last user", any number of messages may stand before it and those of "then user" and the like.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Generic, TypeVar

from pytest_s1a.core.text import digest
from pytest_s1a.decide.prompts import (
    HEADER,
    INSTRUCTIONS,
    LAST_USER,
    LATER,
    MAX_CHARACTERS,
    SCHEMA_NAME,
    SLOT,
    Part,
    Prompt,
    masked,
)

T = TypeVar("T")

TEXT = "{text}"
EXAMPLE = "{example}"
EXAMPLES = "{examples}"
# Scripts without spaces between words. Each character counts as one.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"\{{date\}}|[{UNSPACED}]|[^\W{UNSPACED}]+(?:[-.@/+'’][^\W{UNSPACED}]+)*")

_MAX_WRITTEN = 2000  # characters of a part without slots
_NOT_ALWAYS_LOGGED = (HEADER, SCHEMA_NAME)
_SENTENCE_BREAK = re.compile(r"\w{3}(?<!Mrs)(?<!Prof)[.!?]\s|[\n。]")


@dataclass
class Slots:
    """What a request has in its site's slots. With `has_history`, the conversation is to be read beside them."""

    texts: list[str] = field(default_factory=list)  # of {text} and {one of ...}
    names: list[str] = field(default_factory=list)  # of {2 words} and the like
    has_history: bool = False
    said: list[str] = field(default_factory=list)  # with it, the texts of each message that the template lists


@dataclass(frozen=True)
class Template:
    """A request may have anything in the `unlogged` places."""

    parts: tuple[Part, ...]
    unlogged: Sequence[str] = ()

    @classmethod
    def read(cls, lines: Iterable[str], unlogged: Sequence[str] = ()) -> Template:
        return cls(tuple(Part(*line.partition(": ")[::2]) for line in lines), unlogged)

    @property
    def lines(self) -> list[str]:
        """The template as it is saved."""
        return [f"{place}: {_shortened(text)}" for place, text in self.parts]

    @cached_property
    def key(self) -> str:
        return digest("\0".join(self.lines))[:12]

    @cached_property
    def instructions(self) -> list[Part]:
        return [part for part in self.parts if part.place in INSTRUCTIONS]

    @property
    def conversation(self) -> Sequence[Part]:
        return self.parts[len(self.instructions) :]

    @property
    def has_history(self) -> bool:
        return bool(self.parts) and self.parts[-1].place == LAST_USER

    @cached_property
    def size(self) -> int:
        """How much of a request it fixes."""
        written = (line.partition(": ")[2] for line in self.lines)
        return sum(_MAX_WRITTEN if text.startswith("{sha256 ") else len(SLOT.sub("", text)) for text in written)

    def match(self, prompt: Prompt) -> Slots | None:
        """Return what the request has in the slots, or None if anything else of it differs."""
        slots = Slots(has_history=self.has_history)
        places = [part.place for part in self.instructions]
        unchecked = [place for place in (*_NOT_ALWAYS_LOGGED, *self.unlogged) if place not in places]
        given = [part for part in prompt.instructions if part.place not in unchecked]
        if not _fill(slots, self.instructions, given):
            return None
        closing = sum(part.place.startswith(LATER) for part in self.parts)
        said = prompt.conversation(len(self.conversation) - closing - 1 if self.has_history else None, closing)
        if not self.has_history:
            return slots if _fill(slots, self.conversation, said) else None
        if len(said) != len(self.conversation):
            return None
        for pattern, part in zip(self.conversation, said, strict=True):
            if not _fill(own := Slots(), [pattern], [part]):
                return None
            slots.said.append("\n".join(own.texts or own.names))
        return slots


class Templates(Generic[T]):
    """Templates, each with a value of the caller's. Of those that fit a request, the one that fixes most counts."""

    def __init__(self, entries: Iterable[tuple[Template, T]]) -> None:
        self._entries = sorted(entries, key=lambda entry: (-entry[0].size, entry[0].key))
        self._by_opening: dict[str, list[int]] = {}
        for at, (template, _) in enumerate(self._entries):
            system = next((text for place, text in template.parts if place == "system"), TEXT)
            self._by_opening.setdefault("" if SLOT.search(system) else system, []).append(at)

    def find(self, prompt: Prompt) -> tuple[T, Slots] | None:
        system = next((text for place, text in prompt.instructions if place == "system"), "")
        for at in sorted({*self._by_opening.get(system, ()), *self._by_opening.get("", ())}):
            template, value = self._entries[at]
            if (slots := template.match(prompt)) is not None:
                return value, slots
        return None


def slot_values(constants: Sequence[str], text: str, slots: Sequence[str] = ()) -> list[str] | None:
    """Return what stands between the constants. None is ever taken back, so this takes linear time."""
    first, *others = constants
    if not others:
        return [] if text == first else None
    start = len(first)
    end = len(text) - len(others[-1])
    if start > end or not text.startswith(first) or not text.endswith(others[-1]):
        return None
    values = []
    for constant, slot in zip(others[:-1], chain(slots, repeat(TEXT)), strict=False):
        if (at := (text.rfind if slot == EXAMPLES else text.find)(constant, start, end)) < 0:
            return None
        values.append(text[start:at])
        start = at + len(constant)
    return [*values, text[start:end]]


def name_length(value: str) -> int | None:
    """Count the words of a name or an id. None for what goes beyond one sentence or one line."""
    return None if len(value) > _MAX_WRITTEN or _SENTENCE_BREAK.search(value) else len(WORD.findall(value))


def _fill(slots: Slots, patterns: Sequence[Part], given: Sequence[Part]) -> bool:
    if len(patterns) != len(given) or any(one.place != part.place for one, part in zip(patterns, given, strict=True)):
        return False
    for pattern, part in zip(patterns, given, strict=True):
        for slot, value in _values(pattern.text, part):
            if value is None or not _takes(slot, value):
                return False
            if slot == TEXT or slot.startswith("{one of "):
                slots.texts.append(value)
            elif slot[1].isdigit():
                slots.names.append(value)
    return True


def _values(pattern: str, part: Part) -> Iterator[tuple[str, str | None]]:
    """Yield each slot with its value, or one with None if the constants aren't there."""
    if pattern == TEXT:
        yield TEXT, part.text
        return
    text = part.text if part.place in INSTRUCTIONS else masked(part.text)
    constants, slots = _pieces(pattern)
    if len(text) > MAX_CHARACTERS or (values := slot_values(constants, text, slots)) is None:
        yield pattern, None
    else:
        yield from zip(slots, values, strict=True)


@lru_cache(maxsize=4096)
def _pieces(pattern: str) -> tuple[list[str], list[str]]:
    pieces = SLOT.split(pattern)
    return pieces[::2], pieces[1::2]


def _takes(slot: str, value: str) -> bool:
    kind, _, rest = slot[1:-1].partition(" ")
    if kind.isdigit():
        return (length := name_length(value)) is not None and length <= int(kind)
    if kind == "one":
        return value in rest.removeprefix("of ").split("|")
    return kind != "sha256" or slot == _shortened(value)


def _shortened(text: str) -> str:
    return f"{{sha256 {digest(text)[:32]}}}" if len(text) > _MAX_WRITTEN and not SLOT.search(text) else text
