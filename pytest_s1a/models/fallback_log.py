"""Fallbacks in the application's log: the first at once, and those that follow as counts."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable

from pytest_s1a.core.text import printable
from pytest_s1a.models.breaker import FAILURES_TO_OPEN

QUIET_SECONDS = 60.0

_log = logging.getLogger("pytest_s1a")


class FallbackLog:
    def __init__(self, model: str, now: Callable[[], float] = time.monotonic) -> None:
        self._model, self._now, self._lock = printable(model, 80), now, threading.Lock()
        self._untold: Counter[str] = Counter()
        self._quiet_until = -math.inf

    def fell_back(self, cause: str) -> None:
        """`cause` holds no words of a server's, which may quote the conversation."""
        with self._lock:
            self._untold[cause] += 1
        self.flush()

    def flush(self) -> None:
        """Call it after good turns too, or the last fallbacks of an outage would never be told."""
        with self._lock:
            if not self._untold or self._now() < self._quiet_until:
                return
            untold, self._untold, self._quiet_until = self._untold, Counter(), self._now() + QUIET_SECONDS
        causes = ", ".join(f"{count} {cause}" for cause, count in untold.most_common())
        advice = f"To see why, run: s1a probe CASES --model {self._model}"
        if untold.keys() == {"busy"}:
            advice = "To decide them too, run more processes."
        _log.warning('"%s" fell back to the chat model: %s. %s', self._model, causes, advice)

    def breaker_changed(self, *, is_open: bool) -> None:
        if is_open:
            _log.warning(
                '"%s" failed on %d turns in a row. The chat model takes its turns until a probe is answered.',
                self._model,
                FAILURES_TO_OPEN,
            )
        else:
            _log.warning('"%s" answered a probe, and decides again.', self._model)
