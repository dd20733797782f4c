"""What calls in flight did to the servers. It is read from the responses, so a replay finds the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from statistics import median

from pytest_s1a.core.episode import Role
from pytest_s1a.http.post import Response

_QUEUED_RATIO, _QUEUED_SECONDS = 2, 0.1  # both are beyond what calls of one kind usually differ by
_ADVICE = "for a speed-up, record it with fewer calls in flight"


class Congestion:
    def __init__(self) -> None:
        self._refusals: Counter[Role] = Counter()
        self._seconds: dict[Role, list[tuple[float, float]]] = defaultdict(list)  # as taken, and without a queue

    def add(self, role: Role, response: Response) -> None:
        self._refusals[role] += response.refusals
        if response.ok:
            self._seconds[role].append((response.seconds, response.unqueued or response.seconds))

    def notes(self) -> list[str]:
        """Why the seconds may not be those of one call after another."""
        found = []
        for role, pairs in sorted(self._seconds.items()):
            # A server that takes one call at a time, as local ones do, makes each seem as slow as all together.
            usual, first = map(median, zip(*pairs, strict=True))
            if usual > _QUEUED_RATIO * first + _QUEUED_SECONDS:
                found.append(
                    f"a {role} call took {usual * 1000:,.0f} ms, and {first * 1000:,.0f} ms at first: if the server "
                    f"queues calls, its seconds are too high; {_ADVICE}"
                )
        return found + [
            f"the {role} model's rate limit refused {count:,} calls, which were sent again; those waits aren't in "
            f"the seconds, so {_ADVICE}"
            for role, count in sorted((+self._refusals).items())
        ]
