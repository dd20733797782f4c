"""The ledger of one episode's calls, and the errors that its agent mustn't swallow."""

from __future__ import annotations

from collections import deque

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

    def fail(self, error: Exception) -> None:
        """Keep an error that a framework would swallow, in a tool or a rail. The first of each kind is enough."""
        if type(error) not in map(type, self.faults):
            self.faults.append(error)
