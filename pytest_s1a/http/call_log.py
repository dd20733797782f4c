"""The ledger of one episode's calls, and the errors that its agent mustn't swallow."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pytest_s1a.core.episode import Call


class CallLog:
    def __init__(self, most: int | None = None) -> None:
        self.calls: deque[Call] = deque(maxlen=most)
        self.step = 0  # how many entries the trajectory has
        self.faults: list[Exception] = []
        self.notes: dict[str, None] = {}  # caveats on the calls, each once

    def add(self, call: Call) -> Call:
        self.calls.append(call)
        return call

    def amend(self, call: Call, **changes: Any) -> Call:
        """Change a recent entry."""
        amended = replace(call, **changes)
        back = next(place for place, one in enumerate(reversed(self.calls), 1) if one is call)
        self.calls[-back] = amended
        return amended

    def renumber(self, steps: Iterable[tuple[int, Iterable[Call]]]) -> None:
        """Give each step's calls its number. Those that run side by side begin before it is known."""
        if numbers := {id(call): number for number, calls in steps for call in calls if call.step != number}:
            kept = (replace(call, step=numbers[id(call)]) if id(call) in numbers else call for call in self.calls)
            self.calls = deque(kept, self.calls.maxlen)

    def fail(self, error: Exception) -> None:
        """Keep an error that a framework would swallow, in a tool or a rail. The first of each kind is enough."""
        if type(error) not in map(type, self.faults):
            self.faults.append(error)
