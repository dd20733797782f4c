"""A circuit breaker: it leaves a failing model alone, and lets one turn through now and then to probe it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

# A model that fails one turn in ten gets here about once in 100,000 turns.
FAILURES_TO_OPEN = 5
# The pause before a probe doubles. A restart then costs few decisions, and a long outage delays few turns.
FIRST_PAUSE_SECONDS = 2.0
MAX_PAUSE_SECONDS = 30.0


class Breaker:
    """A turn calls `admit`, and if it gets a ticket, `report` with it. Any number of threads can share one."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.is_open = False
        self._now, self._lock = now, threading.Lock()
        self._ticket = self._failures = 0
        self._pause = self._probe_at = 0.0
        self._is_probing = False

    def admit(self) -> int | None:
        with self._lock:
            if self.is_open:
                if self._is_probing or self._now() < self._probe_at:
                    return None
                self._is_probing = True
                self._ticket += 1
            return self._ticket

    def report(self, ticket: int, answered: bool | None) -> bool:
        """`answered` is None for a turn that was cancelled. Returns whether this opened or closed the breaker."""
        with self._lock:
            if ticket != self._ticket:  # admitted before it opened, which says nothing of the model since
                return False
            was_open, self._is_probing = self.is_open, False
            if answered:
                self.is_open, self._failures = False, 0
            elif answered is not None:
                self._failures += 1
                if self._failures >= FAILURES_TO_OPEN:
                    self._pause = min(2 * self._pause, MAX_PAUSE_SECONDS) if was_open else FIRST_PAUSE_SECONDS
                    self.is_open, self._probe_at = True, self._now() + self._pause
                    self._ticket += 1
            return self.is_open != was_open
