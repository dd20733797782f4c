"""A limit on what live calls may cost."""

from __future__ import annotations

import threading
from collections.abc import Callable

from pytest_s1a.core.errors import SetupError


class StopFlag:
    _reason: str | None = None

    def set(self, reason: str) -> None:
        self._reason = self._reason or reason

    def reason(self) -> str | None:
        return self._reason


class CostLimit:
    """`flag` is the option that set the limit, `advice` ends the refusal, and `tell` shows a warning."""

    def __init__(
        self, limit: float, *, flag: str, advice: str, tell: Callable[[str], None], stop: StopFlag | None = None
    ) -> None:
        self._limit, self._flag, self._advice, self._tell = limit, flag, advice, tell
        self._lock = threading.Lock()  # each xdist worker's calls come on a thread of their own
        self._spent, self._stop = 0.0, stop or StopFlag()
        self._told: set[str] = set()

    def check(self) -> None:
        if reason := self._stop.reason():
            raise SetupError(reason)
        if self._spent >= self._limit:
            raise SetupError(
                f"live calls have cost ${self._spent:.4g}, and {self._flag} is ${self._limit:g}. {self._advice}"
            )

    def spend(self, usd: float) -> None:
        with self._lock:
            self._spent += usd

    def warn_unpriced(self, model: str) -> None:
        self._warn(
            f'"{model}" has no price, so {self._flag} counts its calls only if the server reports their cost. '
            "Set usd_per_million_input and _output in its settings."
        )

    def warn_uncounted(self, model: str) -> None:
        self._warn(f'"{model}" has answered without its usage, which {self._flag} can\'t count.')

    def _warn(self, message: str) -> None:
        with self._lock:
            if message in self._told:
                return
            self._told.add(message)
        self._tell(message)
