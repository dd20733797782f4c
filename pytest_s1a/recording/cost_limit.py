"""A limit on what live calls may cost."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from pytest_s1a.core.errors import SetupError

_FIRST_CALL_SECONDS = 10.0  # for so long, other episodes wait to learn what a model's calls cost


class _Reservation(NamedTuple):
    episode: str
    model: str
    usd: float
    since: float
    seconds: float  # after which its worker has died


class CostLimit:
    """A call starts only while what was spent, with what the calls in flight may cost, is under the limit.

    `flag` is the option that set the limit, `advice` ends the refusal, and `tell` shows a warning once.
    """

    def __init__(self, limit: float, *, flag: str, advice: str, tell: Callable[[str], None]) -> None:
        self._limit, self._flag, self._advice, self._tell = limit, flag, advice, tell
        self._lock = threading.Lock()  # each xdist worker's calls come on a thread of their own
        self._spent = 0.0
        self._dearest: dict[str, float] = {}
        self._reserved: dict[int, _Reservation] = {}
        self._numbers = itertools.count(1)

    def reserve(self, episode: str, model: str, estimate: float, seconds: float) -> int | None:
        """The reservation's number, or None while the calls in flight have to end first."""
        with self._lock:
            if self._spent >= self._limit:
                raise SetupError(
                    f"live calls have cost ${self._spent:.4g}, and {self._flag} is ${self._limit:g}. {self._advice}"
                )
            now = time.monotonic()
            flying = [one for one in self._reserved.values() if now < one.since + one.seconds]
            reserved = sum(max(one.usd, self._dearest.get(one.model, 0.0)) for one in flying)
            first_is_out = model not in self._dearest and any(
                one.model == model and one.episode != episode and now < one.since + _FIRST_CALL_SECONDS
                for one in flying
            )
            if first_is_out or self._spent + reserved >= self._limit:
                return None
            self._reserved[number := next(self._numbers)] = _Reservation(episode, model, estimate, now, seconds)
            return number

    def settle(self, number: int, usd: float) -> None:
        with self._lock:
            model = self._reserved.pop(number).model
            self._spent += usd
            self._dearest[model] = max(self._dearest.get(model, 0.0), usd)

    def warn_unpriced(self, model: str) -> None:
        self._tell(
            f'"{model}" has no price, so {self._flag} counts its calls only if the server reports their cost. '
            "Set usd_per_million_input and _output in its settings."
        )

    def warn_uncounted(self, model: str) -> None:
        self._tell(f'"{model}" has answered without its usage or at no listed price, which {self._flag} can\'t count.')
