"""The calls that templates are learnt from: those with the lowest digests, so that the log's order doesn't count."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import could_be_label
from pytest_s1a.audit.sites.answers import chosen_values
from pytest_s1a.core.text import digest
from pytest_s1a.decide.prompts import MAX_CHARACTERS, Prompt
from pytest_s1a.decide.shapes import frame
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.wires.message import read_message

_MAX_CALLS = 2000
_MAX_CHARACTERS = 8 * MAX_CHARACTERS  # as tokens, they take some 200 MB


@dataclass(frozen=True, eq=False)
class Row:
    """A sampled call. `answer` has its labels, or the names and short values of its calls or JSON. Prose has none."""

    conversation: str
    prompt: Prompt
    answer: frozenset[str]


class PromptSample:
    def __init__(self) -> None:
        self.is_whole = True
        self._rows: dict[int, tuple[Row, int]] = {}  # by rank, with the characters of each
        self._highest: list[int] = []
        self._below = 2**64
        self._characters = 0

    def add(self, call: LoggedCall) -> None:
        messages = call.request["messages"]
        ends = [str(message["content"])[:1000] for message in (messages[0], messages[-1])]
        rank = int(digest(f"{call.conversation} {len(messages)} {ends}")[:16], 16)
        if rank >= self._below or rank in self._rows:
            return
        prompt = Prompt(call.turn)
        size = sum(len(part.text) for part in prompt.instructions) + sum(len(one.text) for one in prompt.said)
        if size > MAX_CHARACTERS:
            return
        self._rows[rank] = Row(call.conversation, prompt, _answer(call.message)), size
        self._characters += size
        heapq.heappush(self._highest, -rank)
        while len(self._rows) > _MAX_CALLS or self._characters > _MAX_CHARACTERS:
            self.is_whole = False
            self._below = -heapq.heappop(self._highest)
            self._characters -= self._rows.pop(self._below)[1]

    def rows(self) -> list[Row]:
        """List the rows. What only one or two of them have in their answers is prose."""
        rows = [row for _, (row, _) in sorted(self._rows.items())]
        given = Counter(label for row in rows for label in row.answer)
        return [replace(row, answer=frozenset(label for label in row.answer if given[label] > 2)) for row in rows]


def _answer(message: dict[str, Any]) -> frozenset[str]:
    reply = read_message(message)
    if reply.calls:
        given = [one for call in reply.calls for one in (call.name, *chosen_values(call.arguments or {}))]
    elif framed := frame.take_apart(reply.text, frame.markers(reply.text)):
        given = chosen_values(framed.values)
    else:
        given = [reply.text] * could_be_label(reply.text)
    return frozenset(map(fold, given))
