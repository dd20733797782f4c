"""The rethink rail: notices that an episode is going nowhere, and changes the next view. Every arm gets the same."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any

_REPEATS = 3
_STALLS_BEFORE_GIVING_UP = 4
_PLAN_WORDS = 60
_PLANNER = (
    f"An agent is stuck in the task below. Write a new plan for it in at most {_PLAN_WORDS} words. "
    "Reply with the plan alone.\n\n"
)


@dataclass(frozen=True)
class Advice:
    withheld: str | None = None  # a key to leave out of the next view
    plan: str | None = None  # a text for the next view to carry
    give_up: bool = False
    note: str | None = None  # for the trajectory


class Rethink:
    """`write(system, prompt)` asks the chat model, and is None where there is none."""

    def __init__(
        self,
        rules: str,
        stall_after: int,
        write: Callable[[str, str], Awaitable[str]] | None,
        *,
        score: float = 0.0,
        progress: Any = None,
    ) -> None:
        self._rules, self._stall_after, self._write = rules, stall_after, write
        self._score, self._progress = score, _fingerprint(progress)
        self._repeated: list[str] = []
        self._without_score: deque[tuple[str, str]] = deque(maxlen=stall_after)  # a key, and the place that it led to
        self._stalls: Counter[str] = Counter()

    async def after(self, key: str, *, state: Any, score: float, progress: Any, options: Collection[str]) -> Advice:
        """Call it after each act, with what the act led to. `progress`, if given, stands for the state."""
        scored, moved = score != self._score, _fingerprint(progress) != self._progress
        self._score, self._progress = score, _fingerprint(progress)
        place = _fingerprint(state if progress is None else progress)
        if scored or moved:
            self._repeated = []
        else:
            self._repeated = [*self._repeated, key] if key in self._repeated else [key]
        if scored:
            self._without_score.clear()
        else:
            self._without_score.append((key, place))

        def spare(unwanted: str) -> str | None:
            return unwanted if unwanted in options and len(options) > 1 else None

        places = [seen for _, seen in self._without_score]
        if len(places) == self._stall_after and places.count(place) >= 2:
            keys = [used for used, _ in self._without_score]
            self._without_score.clear()
            self._repeated = []
            return await self._stalled(place, state, keys, list(options), spare(Counter(keys).most_common(1)[0][0]))
        if len(self._repeated) >= _REPEATS and spare(key):
            self._repeated = []
            return Advice(withheld=key, note=f"rethink: withheld {key}")
        return Advice()

    async def _stalled(
        self, place: str, state: Any, keys: list[str], options: list[str], withheld: str | None
    ) -> Advice:
        self._stalls[place] += 1
        if self._stalls[place] >= _STALLS_BEFORE_GIVING_UP:
            return Advice(give_up=True, note="rethink: gave up")
        plan = None
        if self._write is not None:
            prompt = json.dumps({"state": state, "options": options, "recent_acts": keys}, ensure_ascii=False)
            plan = " ".join((await self._write(_PLANNER + self._rules, prompt)).split()[:_PLAN_WORDS]) or None
        parts = ["stalled", withheld and f"withheld {withheld}", plan and f"plan: {plan}"]
        return Advice(withheld, plan, note=f"rethink: {'; '.join(filter(None, parts))}")


def _fingerprint(value: Any) -> str:
    return json.dumps(
        value, default=lambda other: sorted(map(repr, other)) if isinstance(other, set | frozenset) else repr(other)
    )
